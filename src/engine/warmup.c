#include "engine/warmup.h"

#include "engine/admission.h"
#include "engine/sample.h"

typedef struct trial {
  pthread_mutex_t mutex;
  pthread_cond_t ended;
  bool done;
  conch_status status;
} trial;

static void note_response(conch_response *response) {
  trial *self = response->request->context;
  bool final = response->final;
  conch_status status = conch_status_copy(response->status);
  conch_response_free(response);
  if (!final) return;
  pthread_mutex_lock(&self->mutex);
  self->status = status;
  self->done = true;
  pthread_cond_signal(&self->ended);
  pthread_mutex_unlock(&self->mutex);
}

static conch_status see_through(conch_instance *instance, conch_ticket *ticket) {
  trial self = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
  ticket->request->context = &self;
  ticket->warms_up = true;
  conch_status admission = conch_admit(ticket);
  if (admission) {
    conch_scheduler_submit(ticket, admission);
  } else {
    conch_scheduler_try_out(instance, ticket);
  }
  pthread_mutex_lock(&self.mutex);
  while (!self.done) pthread_cond_wait(&self.ended, &self.mutex);
  pthread_mutex_unlock(&self.mutex);
  ticket->request->context = NULL;
  return self.status;
}

static conch_status run_once(conch_instance *instance, conch_column *inputs, size_t count) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  request->inputs = inputs;
  request->input_count = count;
  request->takes_streams = true;
  request->respond = note_response;
  conch_status status = conch_ticket_issue(instance->model, request);
  if (!status) status = see_through(instance, request->ticket);
  conch_request_release(request);
  return status;
}

static conch_status describe(const conch_config_warmup_data *data, conch_sample *sample) {
  if (data->data_type == CONCH_TYPE_INVALID || data->data_type >= CONCH_TYPE_COUNT) {
    return conch_invalid("data_type must be given");
  }
  bool fixed = data->dims_count < CONCH_MAX_RANK;
  for (size_t i = 0; i < data->dims_count; i++) fixed &= data->dims[i] >= 0;
  if (!fixed) return conch_invalid("dims must be fixed, and fewer than %d", CONCH_MAX_RANK);
  sample->type = data->data_type;
  sample->dims = data->dims;
  sample->rank = data->dims_count;
  sample->random = data->input_data_type == CONCH_WARMUP_RANDOM_DATA;
  bool has_file = data->input_data_type == CONCH_WARMUP_DATA_FILE;
  if (has_file) sample->file = data->input_data_file;
  if (data->input_data_type && (!has_file || sample->file.size)) return CONCH_OK;
  return conch_invalid("needs zero_data, random_data or input_data_file");
}

// Triton wants a sample to list these, but here the engine makes them as for any batch.
static bool is_batch_input(const conch_model_config *config, conch_text name) {
  for (size_t i = 0; i < config->batch_input_count; i++) {
    for (size_t k = 0; k < config->batch_input[i].target_name_count; k++) {
      if (conch_text_equal(config->batch_input[i].target_name[k], name)) return true;
    }
  }
  return false;
}

static bool lists(const conch_config_warmup *warmup, conch_text name) {
  for (size_t i = 0; i < warmup->inputs_count; i++) {
    if (conch_text_equal(warmup->inputs[i].key, name)) return true;
  }
  return false;
}

static conch_status make_inputs(const conch_model *model, const conch_config_warmup *warmup,
                                conch_arena *arena, conch_column *inputs, size_t *count) {
  const conch_model_config *config = model->config;
  if (config->max_batch_size && warmup->batch_size > (uint32_t)config->max_batch_size)
    return conch_invalid("batch_size is above the max_batch_size of %d", config->max_batch_size);
  int64_t entries = config->max_batch_size ? warmup->batch_size : 0;
  for (size_t i = 0; i < warmup->inputs_count; i++) {
    conch_text name = warmup->inputs[i].key;
    if (is_batch_input(config, name)) continue;
    conch_sample sample = {.entries = entries, .folder = "warmup", .files = model->files};
    conch_status status = describe(warmup->inputs[i].value, &sample);
    if (!status) status = conch_sample_make(&sample, arena, &inputs[*count]);
    CONCH_TRY(conch_status_wrap(status, "input '%.*s'", CONCH_SHOW(name)));
    inputs[(*count)++].name = name;
  }
  // A sequence's controls and states are zeros unless the sample gives them.
  for (size_t i = 0; model->hidden_inputs && i < config->input_count; i++) {
    const conch_config_input *input = &config->input[i];
    if (!model->hidden_inputs[i] || lists(warmup, input->name)) continue;
    conch_sample zeros = {input->data_type, input->dims, input->dims_count, entries};
    CONCH_TRY(conch_sample_make(&zeros, arena, &inputs[*count]));
    inputs[(*count)++].name = input->name;
  }
  return CONCH_OK;
}

static conch_status run_sample(conch_model *model, const conch_config_warmup *warmup,
                               conch_arena *arena) {
  if (!warmup->batch_size) {
    CONCH_LOG(model->runtime->host.logger, WARNING,
              "model '%.*s': model_warmup '%.*s' is skipped, since it has no batch_size",
              CONCH_SHOW(model->config->name), CONCH_SHOW(warmup->name));
    return CONCH_OK;
  }
  size_t count = 0;
  conch_column *inputs =
      CONCH_ARENA_NEW(arena, conch_column, warmup->inputs_count + model->config->input_count);
  if (!inputs) return conch_out_of_memory();
  CONCH_TRY(make_inputs(model, warmup, arena, inputs, &count));
  for (size_t i = 0; i < model->instance_count; i++) {
    for (uint32_t run = 0; run < CONCH_MAX(warmup->count, 1); run++) {
      CONCH_TRY(run_once(&model->instances[i], inputs, count));
    }
  }
  return CONCH_OK;
}

conch_status conch_warm_up(conch_model *model) {
  for (size_t i = 0; i < model->config->model_warmup_count; i++) {
    const conch_config_warmup *warmup = &model->config->model_warmup[i];
    conch_arena arena = {0};
    conch_status status = run_sample(model, warmup, &arena);
    conch_arena_clear(&arena);
    CONCH_TRY(conch_status_wrap(status, "model_warmup '%.*s'", CONCH_SHOW(warmup->name)));
  }
  return CONCH_OK;
}
