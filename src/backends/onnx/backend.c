#include "backends/onnx/backend.h"

#include "backends/onnx/complete.h"
#include "backends/onnx/external_data.h"
#include "backends/onnx/infer.h"
#include "backends/onnx/model_file.h"
#include "backends/onnx/providers.h"
#include "base/file.h"
#include "base/memory.h"

// The instances on one device share a session, and so the weights.
typedef struct device_session {
  conch_device device;
  conch_ort_session *session;
  struct device_session *next;
} device_session;

typedef struct onnx_model {
  conch_arena arena;
  const conch_ort *ort;
  const conch_model_config *config;
  conch_onnx_file file;
  conch_onnx_external_data external;
  conch_onnx_settings settings;
  device_session *sessions;
  conch_onnx_signature signature;
  conch_onnx_forecast *forecasts;
} onnx_model;

typedef struct onnx_instance {
  onnx_model *model;
  conch_ort_runner runner;
} onnx_instance;

static bool claims(const char *file) {
  return conch_onnx_is_model_name(conch_path_name(file));
}

static bool finds_cuda(const conch_host *host) {
  const conch_ort *ort;
  conch_status status = conch_ort_open(host, &ort);
  conch_status_free(status);  // the load will say it
  return !status && conch_ort_finds_cuda(ort, host->logger);
}

static conch_status get_session(onnx_model *model, const conch_device *device,
                                conch_ort_session **out_session) {
  if (device->kind == CONCH_DEVICE_OPENCL) {
    return conch_fail(CONCH_UNSUPPORTED, "ONNX models do not run on OpenCL");
  }
  device_session *found = model->sessions;
  while (found && (found->device.kind != device->kind || found->device.index != device->index)) {
    found = found->next;
  }
  if (!found) {
    found = CONCH_ARENA_NEW(&model->arena, device_session, 1);
    if (!found) return conch_out_of_memory();
    *found = (device_session){.device = *device, .next = model->sessions};
    conch_ort_options options;
    CONCH_TRY(conch_onnx_choose_providers(model->config, &model->settings, device, &model->arena,
                                          &options));
    const char *path = model->file.path;
    CONCH_TRY(conch_status_wrap(
        conch_ort_session_create(model->ort, path, &options, &found->session), "%s", path));
    model->sessions = found;
  }
  *out_session = found->session;
  return CONCH_OK;
}

static conch_device first_device(const conch_model_config *config) {
  const conch_config_instance_group *group = config->instance_group;
  if (!group || group->kind != CONCH_KIND_GPU) return (conch_device){CONCH_DEVICE_CPU};
  return (conch_device){CONCH_DEVICE_CUDA, .index = group->gpus_count ? group->gpus[0] : 0};
}

static conch_status fit_config(const conch_model_source *source, const conch_ort_session *session,
                               onnx_model *model) {
  conch_model_config *config = source->config;
  conch_ort_graph graph;
  CONCH_TRY(conch_ort_graph_read(session, source->arena, &graph));
  CONCH_TRY(conch_onnx_complete_config(&graph, &model->settings, source->arena, config));
  CONCH_TRY(conch_onnx_match_signature(config, &graph, &model->arena, &model->signature));
  model->forecasts = CONCH_ARENA_NEW(&model->arena, conch_onnx_forecast, config->output_count);
  if (!model->forecasts) return conch_out_of_memory();
  for (size_t i = 0; i < config->output_count; i++) {
    conch_onnx_forecast_init(&model->forecasts[i], config, &graph, &model->signature, i);
  }
  return CONCH_OK;
}

static conch_status prepare(const conch_model_source *source, const conch_host *host,
                            onnx_model *model) {
  static const char platform[] = "onnxruntime_onnx";
  conch_model_config *config = source->config;
  if (config->platform.size && !conch_text_is(config->platform, platform)) {
    return conch_invalid("platform is '%.*s', but the onnxruntime back end's is '%s'",
                         CONCH_SHOW(config->platform), platform);
  }
  if (conch_config_is_decoupled(config)) {
    return conch_fail(CONCH_UNSUPPORTED, "an ONNX model answers once, so it cannot be decoupled");
  }
  config->platform = conch_text_of(platform);
  model->config = config;
  CONCH_TRY(conch_onnx_find_file(source, &model->file));
  CONCH_TRY(conch_onnx_read_settings(source, host, model->file.bytes, &model->settings));
  CONCH_TRY(conch_ort_open(host, &model->ort));
  CONCH_TRY(conch_onnx_find_external_data(model->file.path, &model->arena, &model->settings.session,
                                          &model->external));
  conch_device device = first_device(config);
  conch_ort_session *session = NULL;
  CONCH_TRY(get_session(model, &device, &session));
  CONCH_LOG(host->logger, VERBOSE, "model '%.*s': ONNX Runtime %s, intra_op_thread_count %d",
            CONCH_SHOW(config->name), model->ort->version,
            model->settings.session.intra_op_threads);
  return conch_status_wrap(fit_config(source, session, model), "%s", model->file.path);
}

static void unload(void *context) {
  onnx_model *model = context;
  for (device_session *each = model->sessions; each; each = each->next) {
    conch_ort_session_destroy(each->session);
  }
  conch_arena_destroy_owner(model);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  onnx_model *model = conch_arena_create_owner(sizeof(*model));
  if (!model) return conch_out_of_memory();
  conch_status status = prepare(source, host, model);
  if (status) {
    unload(model);
    return status;
  }
  out_traits->other_files = model->external.paths;
  out_traits->other_file_count = model->external.count;
  *out_model = model;
  return CONCH_OK;
}

static void describe(const void *context, conch_bytes *out_facts) {
  const onnx_model *model = context;
  const conch_ort_options *options = &model->settings.session;
  conch_bytes_printf(out_facts,
                     "method: ONNX Runtime %s\nthreads within a node: %d\nnodes at a time: %d\n",
                     model->ort->version, options->intra_op_threads,
                     options->parallel ? options->inter_op_threads : 1);
}

static void close_instance(void *context) {
  onnx_instance *instance = context;
  conch_ort_runner_destroy(&instance->runner);
  conch_free(instance);
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  conch_ort_session *session = NULL;
  CONCH_TRY(get_session(model, device, &session));
  onnx_instance *instance = conch_malloc(sizeof(*instance));
  if (!instance) return conch_out_of_memory();
  instance->model = model;
  conch_status status = conch_ort_runner_init(&instance->runner, session);
  if (status) {
    close_instance(instance);
  } else {
    *out_instance = instance;
  }
  return status;
}

static void start(void *context, conch_work *work) {
  onnx_instance *instance = context;
  onnx_model *model = instance->model;
  conch_status status =
      conch_onnx_infer(&instance->runner, &model->signature, model->forecasts, work);
  conch_work_finish(work, CONCH_WHOLE_BATCH, status, NULL);
}

static void interrupt(void *context) {
  onnx_instance *instance = context;
  conch_ort_runner_set_interrupted(&instance->runner, true);
}

const conch_backend conch_onnx_backend = {
    .name = "onnxruntime",
    .instance_per_thread = true,
    .reads_optimization = true,
    .claims = claims,
    .finds_cuda = finds_cuda,
    .load = load,
    .unload = unload,
    .describe = describe,
    .open = open_instance,
    .close = close_instance,
    .start = start,
    .interrupt = interrupt,
};
