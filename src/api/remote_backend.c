#include "api/remote_backend.h"

#include "api/backends.h"
#include "base/clock.h"
#include "client/relay.h"
#include "model/dependency.h"
#include "model/output_choice.h"
#include "model/trigger_terms.h"

#define USUAL_TIMEOUT (60 * CONCH_SECOND)

typedef struct remote_model {
  const conch_model_config *config;
  conch_relay *relay;
  conch_pool *callers;  // a call blocks, which the engine's own threads must not
} remote_model;

typedef struct call {
  conch_task task;
  const remote_model *model;
  conch_work *work;
} call;

static void pass_warning(void *logger, const char *message) {
  CONCH_LOG(logger, WARNING, "%s", message);
}

static conch_status connect_with(conch_settings *settings, const conch_model_source *source,
                                 conch_relay **out_relay) {
  const conch_dependency_spec *spec = source->remote;
  for (size_t i = 0; i < spec->server_count; i++) {
    const char *url = conch_arena_copy_text(source->arena, spec->servers[i]).data;
    CONCH_TRY(url ? conch_settings_add_server(settings, url, false) : conch_out_of_memory());
  }
  if (source->folder) CONCH_TRY(conch_settings_set_fallback(settings, source->folder));
  settings->version = spec->version;
  settings->timeout = spec->timeout ? spec->timeout : USUAL_TIMEOUT;
  const char *name = conch_arena_copy_text(source->arena, spec->name).data;
  return name ? conch_relay_open(settings, name, out_relay) : conch_out_of_memory();
}

static conch_status check_settings(const conch_model_source *source,
                                   const conch_model_config *theirs) {
  for (size_t i = 0; i < source->remote->setting_count; i++) {
    conch_setting setting = source->remote->settings[i];
    conch_text key = conch_arena_copy_text(source->arena, setting.key), value;
    if (!key.data) return conch_out_of_memory();
    if (conch_config_get_parameter(theirs, key.data, &value) &&
        conch_text_equal(value, setting.value)) {
      continue;
    }
    return conch_invalid("'%s' cannot be set on a server, whose config must say '%.*s' itself",
                         key.data, CONCH_SHOW(setting.value));
  }
  return CONCH_OK;
}

// The tensors as clients see them; reshaping and labelling are the server's business.
static conch_status adopt_tensors(const conch_model_source *source,
                                  const conch_model_config *theirs) {
  conch_model_config *copy, *config = source->config;
  CONCH_TRY(conch_config_copy(theirs, source->arena, &copy));
  config->max_batch_size = copy->max_batch_size;
  config->input = copy->input;
  config->input_count = copy->input_count;
  config->output = copy->output;
  config->output_count = copy->output_count;
  for (size_t i = 0; i < config->input_count; i++) config->input[i].reshape = NULL;
  for (size_t i = 0; i < config->output_count; i++) {
    config->output[i].reshape = NULL;
    config->output[i].label_filename = (conch_text){0};
  }
  conch_text defaults;
  if (!conch_config_get_parameter(copy, CONCH_DEFAULT_OUTPUTS, &defaults)) return CONCH_OK;
  return conch_config_set_parameter(config, source->arena, CONCH_TEXT(CONCH_DEFAULT_OUTPUTS),
                                    defaults);
}

static void unload(void *state) {
  remote_model *model = state;
  conch_pool_destroy(model->callers);
  conch_relay_close(model->relay);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  if (!source->remote) return conch_invalid("only a trigger's menu can name a server");
  remote_model *model = *out_model = CONCH_ARENA_NEW(source->arena, remote_model, 1);
  conch_settings *settings = model ? conch_settings_create(conch_builtin_backends) : NULL;
  if (!settings) return conch_out_of_memory();
  settings->warn = pass_warning;
  settings->warn_context = (void *)host->logger;
  conch_status status = connect_with(settings, source, &model->relay);
  conch_settings_destroy(settings);
  if (!status) status = check_settings(source, conch_relay_get_config(model->relay));
  if (!status) status = adopt_tensors(source, conch_relay_get_config(model->relay));
  out_traits->works_in_flight = conch_pool_size(host->pool);
  if (!status) status = conch_pool_create(out_traits->works_in_flight, &model->callers);
  if (status) unload(model);
  model->config = source->config;
  return status;
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  (void)device;
  *out_instance = model;
  return CONCH_OK;
}

static void close_instance(void *instance) {
  (void)instance;
}

static conch_status fill_request(const call *self, conch_request *request) {
  const conch_model_config *config = self->model->config;
  request->inputs = CONCH_ARENA_NEW(&request->arena, conch_column, config->input_count);
  request->outputs = CONCH_ARENA_NEW(&request->arena, conch_wanted_output, config->output_count);
  if (!request->inputs || !request->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < config->input_count; i++) {
    if (self->work->inputs[i].type) request->inputs[request->input_count++] = self->work->inputs[i];
  }
  for (size_t i = 0; i < config->output_count; i++) {
    if (conch_work_wants(self->work, i))
      request->outputs[request->output_count++].name = config->output[i].name;
  }
  return CONCH_OK;
}

static void note_place(conch_work *work, const conch_origin *origin) {
  conch_status unknown = conch_device_kind_parse(conch_text_of(origin->device), &work->ran_on);
  if (origin->server)
    work->ran_elsewhere =
        conch_place_names[unknown ? CONCH_PLACE_REMOTE : CONCH_PLACE_REMOTE_CPU + work->ran_on];
  conch_status_free(unknown);
}

static conch_status pass_on(const call *self, const conch_response *response) {
  const conch_model_config *config = self->model->config;
  note_place(self->work, &response->origin);
  for (size_t i = 0; i < response->output_count; i++) {
    conch_column output = response->outputs[i];
    size_t index = (size_t)(conch_config_find_output(config, output.name) - config->output);
    CONCH_TRY(conch_work_output(self->work, CONCH_WHOLE_BATCH, index, &output));
    if (output.size) memcpy(output.data, response->outputs[i].data, output.size);
  }
  return CONCH_OK;
}

static void make_call(conch_task *task) {
  const call *self = CONCH_CONTAINER_OF(task, call, task);
  conch_request *request = conch_request_create();
  conch_response *response = NULL;
  conch_status status = request ? fill_request(self, request) : conch_out_of_memory();
  if (!status) status = conch_relay_infer(self->model->relay, request, &response);
  if (response) status = pass_on(self, response);
  conch_response_free(response);
  conch_request_release(request);
  conch_work_finish(self->work, CONCH_WHOLE_BATCH, status, NULL);
}

static void start(void *instance, conch_work *work) {
  call *self = CONCH_ARENA_NEW(&work->arena, call, 1);
  if (!self) {
    conch_work_finish(work, CONCH_WHOLE_BATCH, conch_out_of_memory(), NULL);
    return;
  }
  *self = (call){{make_call}, instance, work};
  conch_pool_submit(self->model->callers, &self->task);
}

const conch_backend conch_remote_backend = {
    .name = CONCH_REMOTE_BACKEND,
    .load = load,
    .unload = unload,
    .open = open_instance,
    .close = close_instance,
    .start = start,
};
