// The life of one version of a model: load, open its instances, serve, retire.
#include "base/clock.h"
#include "base/float_mode.h"
#include "engine/agents.h"
#include "engine/backend_choice.h"
#include "engine/config_defaults.h"
#include "engine/dependencies.h"
#include "engine/loaded_model.h"
#include "engine/placement.h"
#include "model/feature_names.h"
#include "model/output_choice.h"

conch_model *conch_model_retain(conch_model *model) {
  atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
  return model;
}

void conch_model_release(conch_model *model) {
  if (!model || atomic_fetch_sub(&model->references, 1) != 1) return;
  conch_runtime *runtime = model->runtime;
  pthread_mutex_lock(&runtime->release_mutex);
  model->released = true;
  pthread_cond_broadcast(&runtime->model_released);
  pthread_mutex_unlock(&runtime->release_mutex);
}

const conch_model_config *conch_model_get_config(const conch_model *model) {
  return model->config;
}

const conch_model_traits *conch_model_get_traits(const conch_model *model) {
  return &model->traits;
}

const conch_origin *conch_model_get_origin(const conch_model *model) {
  return &model->origin;
}

conch_text conch_model_get_label(const conch_model *model, size_t output, size_t index) {
  const conch_labels *labels = &model->labels[output];
  return index < labels->count ? labels->lines[index] : (conch_text){0};
}

conch_status conch_model_get_statistics(conch_model *model, conch_arena *arena,
                                        conch_statistics *out_statistics) {
  conch_scheduler *scheduler = &model->scheduler;
  pthread_mutex_lock(&scheduler->mutex);
  conch_status status = conch_tally_read(&scheduler->tally, arena, out_statistics);
  out_statistics->pending = scheduler->queue.count;
  pthread_mutex_unlock(&scheduler->mutex);
  return status;
}

void conch_model_count_refusal(conch_model *model) {
  int64_t now = conch_now();
  pthread_mutex_lock(&model->scheduler.mutex);
  conch_tally_failure(&model->scheduler.tally, CONCH_FAILED_OTHER, now, now);
  pthread_mutex_unlock(&model->scheduler.mutex);
}

static conch_status read_labels(conch_model *model, const conch_model_files *files) {
  const conch_model_config *config = model->config;
  model->labels = CONCH_ARENA_NEW(&model->arena, conch_labels, config->output_count);
  if (!model->labels) return conch_out_of_memory();
  for (size_t i = 0; i < config->output_count; i++) {
    if (!config->output[i].label_filename.size) continue;
    const char *path;
    CONCH_TRY(
        conch_repository_locate(files, config->output[i].label_filename, &model->arena, &path));
    CONCH_TRY(conch_labels_read(path, &model->arena, &model->labels[i]));
  }
  return CONCH_OK;
}

// Everything that can be settled without reading the model itself, so that mistakes fail quickly.
static conch_status prepare(conch_model *model, const conch_model_source *source) {
  const conch_engine_options *options = &model->runtime->options;
  const conch_dependency_spec *spec = model->demand.spec;
  const conch_setting *settings = spec ? spec->settings : options->settings;
  for (size_t i = 0; i < (spec ? spec->setting_count : options->setting_count); i++) {
    CONCH_TRY(conch_config_set_parameter(model->config, &model->arena, settings[i].key,
                                         settings[i].value));
  }
  // An ensemble has no back end, so its refusal has to come from its fields.
  if (!model->config->ensemble_scheduling) {
    CONCH_TRY(conch_choose_backend(options->backends, source, &model->backend));
  }
  if (model->backend && model->backend->directs) atomic_store(&model->runtime->has_director, true);
  CONCH_TRY(conch_config_check_support(model->config, model->backend, model->runtime->host.logger));
  return conch_place_instances(model);
}

static conch_model_source describe_source(conch_model *model, const conch_version_files *version) {
  const conch_engine_options *options = &model->runtime->options;
  const conch_dependency_spec *spec = model->demand.spec;
  return (conch_model_source){model->config,
                              &model->arena,
                              model->has_config_file,
                              version->number,
                              version->folder,
                              version->file,
                              .modifiers = options->modifiers,
                              .modifier_count = spec ? 0 : options->modifier_count,
                              .device_chosen = options->device_chosen,
                              .device = options->device,
                              .require = conch_load_dependency,
                              .remote = spec && spec->server_count ? spec : NULL,
                              .model = model};
}

// A dependency refuses nothing, since its dependent has admitted the work, and one batch of that
// may make any number of requests.
static void init_queue(conch_model *model) {
  const conch_engine_options *options = &model->runtime->options;
  conch_config_dynamic_batching *batching = model->config->dynamic_batching;
  bool bounded = !model->demand.spec;
  if (batching && !bounded) {
    batching->default_queue_policy = NULL;
    batching->priority_queue_policy_count = 0;
  }
  conch_queue_init(&model->scheduler.queue, model->config,
                   bounded ? options->max_queued_requests : SIZE_MAX,
                   bounded ? options->max_queued_bytes : SIZE_MAX);
}

static conch_status load(conch_model *model, const conch_model_files *files,
                         const conch_version_files *version) {
  conch_runtime *runtime = model->runtime;
  bool remote = model->demand.spec && model->demand.spec->server_count;
  if (!version->folder && !remote) {
    return conch_fail(CONCH_NOT_FOUND, "%s: version_policy names a version that has no folder",
                      files->config_path);
  }
  CONCH_TRY(conch_config_copy(files->config, &model->arena, &model->config));
  model->has_config_file = files->config_path != NULL;
  conch_model_source source = describe_source(model, version);
  CONCH_TRY(prepare(model, &source));
  CONCH_TRY(conch_run_repository_agents(files, &model->arena));
  CONCH_TRY(model->backend->load(&source, &runtime->host, &model->traits, &model->state));
  model->loaded = true;
  if (!model->traits.works_in_flight) model->traits.works_in_flight = 1;

  CONCH_TRY(conch_feature_names_publish(&model->traits, model->config, &model->arena));
  CONCH_TRY(conch_config_fill_defaults(model->config, &model->arena));
  conch_status status = conch_config_validate(model->config);
  if (status)
    return files->config_path ? conch_status_wrap(status, "%s", files->config_path) : status;
  CONCH_TRY(conch_outputs_choose(model->config, NULL, &model->arena, &model->default_outputs,
                                 &model->default_output_count));
  model->decoupled = conch_config_is_decoupled(model->config);
  if (runtime->options.callers) model->config->dynamic_batching = NULL;
  CONCH_TRY(conch_status_wrap(read_labels(model, files), "label_filename"));

  const char *paths[] = {version->file ? version->file : version->folder, files->config_path};
  if (!remote) CONCH_TRY(conch_hash_paths(paths, files->config_path ? 2 : 1, &model->hash));
  model->origin = (conch_origin){model->config->name, version->number, model->hash.hex};
  init_queue(model);
  return conch_open_instances(model);
}

conch_status conch_model_load(conch_runtime *runtime, const conch_model_files *files,
                              const conch_version_files *version, conch_demand demand,
                              conch_model **out_model) {
  int64_t start = conch_now();
  conch_model *model = conch_arena_create_owner(sizeof(*model));
  if (!model) return conch_out_of_memory();
  model->runtime = runtime;
  model->demand = demand;
  model->files = files;
  atomic_init(&model->references, 1);
  conch_scheduler_init(model);
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = load(model, files, version);
  conch_float_mode_leave(mode);
  if (!status) {
    status = conch_tally_open(&model->scheduler.tally, model->config,
                              runtime->options.keeps_latencies, start);
  }
  model->demand = (conch_demand){0};
  model->files = NULL;
  if (status) {
    conch_model_retire(model);
    return status;
  }
  *out_model = model;
  return CONCH_OK;
}

void conch_model_stop(conch_model *model) {
  conch_scheduler_stop(model);
  for (conch_model *each = model->newest_dependency; each; each = each->older_sibling)
    conch_model_stop(each);
}

void conch_model_retire(conch_model *model) {
  conch_runtime *runtime = model->runtime;
  conch_model_release(model);
  pthread_mutex_lock(&runtime->release_mutex);
  while (!model->released) pthread_cond_wait(&runtime->model_released, &runtime->release_mutex);
  pthread_mutex_unlock(&runtime->release_mutex);

  conch_scheduler_destroy(model);
  for (size_t i = 0; i < model->instance_count; i++)
    model->backend->close(model->instances[i].state);
  if (model->loaded) model->backend->unload(model->state);
  for (conch_model *each; (each = model->newest_dependency);) {
    model->newest_dependency = each->older_sibling;
    conch_model_retire(each);
  }
  conch_arena_destroy_owner(model);
}
