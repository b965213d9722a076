// Cuts a prediction's entries into the requests that the model takes, runs those on several
// threads, and joins the answers.
#include <inttypes.h>

#include "api/prediction.h"

// So that a cancel need not wait for a huge batch.
enum { MOST_ENTRIES = 1 << 16, WHOLE = -1 };

typedef struct part {
  int64_t first, count;
  conch_column *outputs;
  conch_status status;
} part;

typedef struct run_in_parts {
  conch_prediction *prediction;
  part *parts;
  size_t part_count;
  conch_arena *arenas;  // one for each thread's parts
  atomic_bool failed;
} run_in_parts;

typedef struct running_request {
  conch_link link;
  conch_request *request;
} running_request;

void conch_prediction_cancel(conch_prediction *prediction) {
  if (prediction->forks_before != conch_fork_count()) return;
  pthread_mutex_lock(&prediction->mutex);
  prediction->cancelled = true;
  for (conch_link *link = prediction->running.first; link; link = link->next)
    conch_request_cancel(CONCH_CONTAINER_OF(link, running_request, link)->request);
  pthread_mutex_unlock(&prediction->mutex);
}

static conch_status fill_request(const conch_prediction *self, int64_t first, int64_t count,
                                 conch_request *request) {
  request->any_native_type = true;
  request->outputs = self->predictor->wanted;
  request->output_count = self->predictor->output_count;
  request->parameters = self->parameters;
  request->parameter_count = self->parameter_count;
  request->inputs = self->inputs;
  request->input_count = self->input_count;
  if (count == WHOLE) return CONCH_OK;
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, self->input_count);
  if (!request->inputs) return conch_out_of_memory();
  for (size_t i = 0; i < self->input_count; i++) {
    CONCH_TRY(
        conch_column_slice(&self->inputs[i], first, count, &request->arena, &request->inputs[i]));
  }
  return CONCH_OK;
}

static conch_status infer_cancellably(conch_prediction *self, conch_request *request,
                                      conch_response **out_response) {
  const conch_predictor *predictor = self->predictor;
  running_request running = {.request = request};
  pthread_mutex_lock(&self->mutex);
  conch_list_append(&self->running, &running.link);
  pthread_mutex_unlock(&self->mutex);
  conch_status status = self->cancelled ? conch_cancelled()
                        : predictor->relay
                            ? conch_relay_infer(predictor->relay, request, out_response)
                            : conch_model_infer(predictor->model, request, out_response);
  pthread_mutex_lock(&self->mutex);
  conch_list_remove(&self->running, &running.link);
  pthread_mutex_unlock(&self->mutex);
  return status;
}

static conch_status infer(conch_prediction *self, int64_t first, int64_t count,
                          conch_response **out_response) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_status status = fill_request(self, first, count, request);
  if (!status) status = infer_cancellably(self, request, out_response);
  conch_request_release(request);
  if (status || (*out_response && (*out_response)->output_count == self->predictor->output_count))
    return status;
  if (*out_response) conch_response_free(*out_response);
  *out_response = NULL;
  return conch_fail(CONCH_INTERNAL, "the model gave only some of its outputs");
}

static bool lies_in_an_input(const conch_prediction *self, const conch_column *output) {
  for (size_t i = 0; i < self->input_count; i++) {
    if ((uintptr_t)output->data - (uintptr_t)self->inputs[i].data < self->inputs[i].size)
      return true;
  }
  return false;
}

static conch_status run_whole(conch_prediction *self) {
  CONCH_TRY(infer(self, 0, WHOLE, &self->first_response));
  conch_column *outputs = self->first_response->outputs;
  for (size_t i = 0; i < self->predictor->output_count; i++) {
    if (!lies_in_an_input(self, &outputs[i])) continue;
    outputs[i].data = conch_arena_copy(&self->arena, outputs[i].data, outputs[i].size);
    if (!outputs[i].data) return conch_out_of_memory();
  }
  self->outputs = outputs;
  return CONCH_OK;
}

// The copies let the response go, which for a few entries is many times their size.
static conch_status infer_part(conch_prediction *self, part *piece, conch_arena *arena) {
  conch_response *response = NULL;
  CONCH_TRY(infer(self, piece->first, piece->count, &response));
  piece->outputs = CONCH_ARENA_NEW(arena, conch_column, response->output_count);
  conch_status status = piece->outputs ? CONCH_OK : conch_out_of_memory();
  for (size_t i = 0; !status && i < response->output_count; i++) {
    const conch_column *output = &response->outputs[i];
    status = conch_column_join(&output, 1, arena, &piece->outputs[i]);
    piece->outputs[i].name = self->predictor->wanted[i].name;
  }
  if (piece->first) {
    conch_response_free(response);
  } else {
    self->first_response = response;
  }
  return status;
}

static void run_part(void *context, size_t index, size_t worker) {
  run_in_parts *run = context;
  part *piece = &run->parts[index];
  if (run->failed) return;
  piece->status = infer_part(run->prediction, piece, &run->arenas[worker]);
  if (piece->status) run->failed = true;
}

static bool takes_ragged(const conch_model_config *config, conch_text name) {
  for (size_t i = 0; i < config->input_count; i++) {
    if (conch_text_equal(config->input[i].name, name)) return config->input[i].allow_ragged_batch;
  }
  return false;
}

static int64_t entries_from(const conch_prediction *self, int64_t first) {
  const conch_model_config *config = self->predictor->config;
  int64_t count = CONCH_MIN(self->inputs->shape[0] - first,
                            (int64_t)CONCH_MIN(config->max_batch_size, MOST_ENTRIES));
  for (const conch_column *input = self->inputs; input < self->inputs + self->input_count;
       input++) {
    if (conch_column_is_ragged(input) && !takes_ragged(config, input->name))
      count = conch_column_count_alike(input, first, count);
  }
  return count;
}

static conch_status plan_parts(run_in_parts *run, conch_arena *scratch) {
  const conch_prediction *self = run->prediction;
  for (int64_t first = 0; first < self->inputs->shape[0];) {
    run->parts = conch_arena_extend(scratch, run->parts, run->part_count, sizeof(part));
    if (!run->parts) return conch_out_of_memory();
    run->parts[run->part_count] = (part){first, entries_from(self, first)};
    first += run->parts[run->part_count++].count;
  }
  return CONCH_OK;
}

static conch_status first_failure(run_in_parts *run) {
  conch_status first = CONCH_OK;
  for (part *piece = run->parts; piece < run->parts + run->part_count; piece++) {
    if (first) {
      conch_status_free(piece->status);
    } else if (piece->status) {
      first = conch_status_wrap(piece->status, "entries %" PRId64 " to %" PRId64, piece->first,
                                piece->first + piece->count - 1);
    }
  }
  return first;
}

static conch_status join_parts(const run_in_parts *run, conch_arena *scratch) {
  conch_prediction *self = run->prediction;
  size_t count = self->predictor->output_count;
  const conch_column **pieces = CONCH_ARENA_NEW(scratch, const conch_column *, run->part_count);
  conch_column *outputs = CONCH_ARENA_NEW(&self->arena, conch_column, count);
  if (!pieces || !outputs) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    for (size_t k = 0; k < run->part_count; k++) pieces[k] = &run->parts[k].outputs[i];
    CONCH_TRY(conch_column_join(pieces, run->part_count, &self->arena, &outputs[i]));
  }
  self->outputs = outputs;
  return CONCH_OK;
}

static conch_status run_parts(conch_prediction *self, conch_arena *scratch) {
  const conch_predictor *predictor = self->predictor;
  bool keeps_state = predictor->model && conch_model_get_traits(predictor->model)->stateful;
  size_t threads = keeps_state ? 1 : conch_pool_size(predictor->gated.pool);
  run_in_parts run = {self, .arenas = CONCH_ARENA_NEW(scratch, conch_arena, threads)};
  if (!run.arenas) return conch_out_of_memory();
  CONCH_TRY(plan_parts(&run, scratch));
  conch_pool_for(predictor->gated.pool, run.part_count, threads, run_part, &run);
  conch_status status = first_failure(&run);
  if (!status) status = join_parts(&run, scratch);
  for (size_t i = 0; i < threads; i++) conch_arena_clear(&run.arenas[i]);
  return status;
}

// A model refuses a batch of none.
static conch_status answer_no_entries(conch_prediction *self) {
  const conch_predictor *predictor = self->predictor;
  conch_column *outputs = CONCH_ARENA_NEW(&self->arena, conch_column, predictor->output_count);
  if (!outputs) return conch_out_of_memory();
  for (size_t i = 0; i < predictor->output_count; i++) {
    const conch_config_output *output = predictor->outputs[i];
    int64_t *shape = CONCH_ARENA_NEW(&self->arena, int64_t, output->dims_count + 1);
    if (!shape) return conch_out_of_memory();
    for (size_t k = 0; k < output->dims_count; k++) shape[k + 1] = CONCH_MAX(output->dims[k], 0);
    outputs[i] = (conch_column){output->name, output->data_type, output->dims_count + 1, shape,
                                .data = shape};
  }
  self->outputs = outputs;
  return CONCH_OK;
}

static conch_status check_entries(const conch_prediction *self) {
  for (const conch_column *input = self->inputs; input < self->inputs + self->input_count;
       input++) {
    if (!input->rank)
      return conch_invalid("input '%s' lacks the axis of entries", input->name.data);
    if (input->shape[0] == self->inputs->shape[0]) continue;
    return conch_invalid("input '%s' has %" PRId64 " entries, and '%s' has %" PRId64,
                         self->inputs->name.data, self->inputs->shape[0], input->name.data,
                         input->shape[0]);
  }
  return CONCH_OK;
}

static conch_status run_all(conch_prediction *self) {
  const conch_model_config *config = self->predictor->config;
  if (!config->max_batch_size || !self->input_count || config->sequence_batching)
    return run_whole(self);
  CONCH_TRY(check_entries(self));
  if (!self->inputs->shape[0]) return answer_no_entries(self);
  if (entries_from(self, 0) == self->inputs->shape[0]) return run_whole(self);
  conch_arena scratch = {0};
  conch_status status = run_parts(self, &scratch);
  conch_arena_clear(&scratch);
  return status;
}

static bool survives_fork(const conch_predictor *predictor) {
  const char *device = predictor->model ? conch_model_get_origin(predictor->model)->device : NULL;
  return predictor->model && (!device || !strcmp(device, "cpu"));
}

conch_error *conch_prediction_run(conch_prediction *prediction) {
  const conch_predictor *predictor = prediction->predictor;
  if (prediction->ran) return conch_invalid("a prediction runs only once");
  prediction->ran = true;
  if (predictor->forks_before != conch_fork_count() && !survives_fork(predictor))
    return conch_fork_refuse(predictor->relay ? "a client" : "a model on a device");
  conch_predictor_enter(predictor);
  conch_status status = run_all(prediction);
  conch_predictor_leave(predictor);
  return status;
}
