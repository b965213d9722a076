// The life of one version of a model: load, open its instances, serve, retire.
#include "base/clock.h"
#include "base/file.h"
#include "base/float_mode.h"
#include "engine/agents.h"
#include "engine/backend_choice.h"
#include "engine/cache.h"
#include "engine/config_defaults.h"
#include "engine/dependencies.h"
#include "engine/ensemble.h"
#include "engine/loaded_model.h"
#include "engine/placement.h"
#include "engine/sequence_tensors.h"
#include "engine/sequences.h"
#include "engine/succession.h"
#include "engine/warmup.h"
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
  return model->shown_config;
}

const conch_model_traits *conch_model_get_traits(const conch_model *model) {
  return &model->traits;
}

const conch_origin *conch_model_get_origin(const conch_model *model) {
  return &model->origin;
}

bool conch_model_keeps_order(const conch_model *model) {
  return model->ordered || model->takes_sequences;
}

const conch_model *conch_model_of_response(const conch_response *response) {
  return response->request->ticket->model;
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
  if (!model->config->ensemble_scheduling) {
    CONCH_TRY(conch_choose_backend(options->backends, source, &model->backend));
  }
  if (model->backend && model->backend->directs) atomic_store(&model->runtime->has_director, true);
  conch_config_warn_of_unsupported(model->config, model->backend, model->runtime->host.logger);
  if (!model->backend) return CONCH_OK;
  if (model->config->sequence_batching) CONCH_TRY(conch_sequence_tensors_declare(model));
  return conch_place_instances(model);
}

static conch_model_source describe_source(conch_model *model, const conch_version_files *version) {
  const conch_engine_options *options = &model->runtime->options;
  const conch_dependency_spec *spec = model->demand.spec;
  return (conch_model_source){
      model->config,
      &model->arena,
      model->has_config_file,
      version->number,
      version->folder,
      version->file,
      .wanted_outputs = conch_text_of(spec ? NULL : options->wanted_outputs),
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

static conch_status choose_default_outputs(conch_model *model) {
  size_t count;
  CONCH_TRY(
      conch_outputs_choose(model->config, NULL, &model->arena, &model->default_outputs, &count));
  for (size_t i = 0; i < count; i++) {
    size_t output = model->default_outputs[i];
    if (model->hidden_outputs && model->hidden_outputs[output]) continue;
    model->default_outputs[model->default_output_count++] = output;
  }
  return CONCH_OK;
}

static conch_status complete_config(conch_model *model) {
  conch_model_config *config = model->config;
  CONCH_TRY(conch_feature_names_publish(&model->traits, config, &model->arena));
  CONCH_TRY(conch_config_fill_defaults(config, &model->arena));
  conch_status status = conch_config_validate(config);
  if (!status && config->sequence_batching)
    status = conch_status_wrap(conch_sequence_tensors_bind(model), "sequence_batching");
  const char *path = model->files->config_path;
  if (status) return path ? conch_status_wrap(status, "%s", path) : status;
  if (model->runtime->options.callers) config->dynamic_batching = NULL;
  return choose_default_outputs(model);
}

static bool preserves_ordering(const conch_model_config *config) {
  const conch_config_sequence_batching *sequences = config->sequence_batching;
  if (sequences) return sequences->oldest && sequences->oldest->preserve_ordering;
  return config->dynamic_batching && config->dynamic_batching->preserve_ordering;
}

static conch_status open_for_requests(conch_model *model) {
  const conch_model_config *config = model->config;
  conch_runtime *runtime = model->runtime;
  init_queue(model);
  if (config->ensemble_scheduling) {
    model->origin.device = conch_device_kind_name(CONCH_DEVICE_CPU);
    CONCH_TRY(conch_status_wrap(conch_ensemble_load(model), "ensemble_scheduling"));
  } else {
    CONCH_TRY(conch_open_instances(model));
  }
  if (config->sequence_batching) CONCH_TRY(conch_sequences_create(model));
  model->takes_sequences |= model->sequences != NULL;
  model->decoupled = conch_config_is_decoupled(config);
  model->ordered = preserves_ordering(config);
  model->cached = conch_config_is_cached(config) && runtime->cache;
  if (conch_config_is_cached(config) && !runtime->cache) {
    CONCH_LOG(runtime->host.logger, WARNING,
              "model '%.*s': response_cache has no effect without --cache-config local,size=BYTES",
              CONCH_SHOW(config->name));
  }
  return conch_warm_up(model);
}

static conch_status hash_files(conch_model *model, const conch_model_files *files,
                               const conch_version_files *version) {
  size_t others = version->file ? model->traits.other_file_count : 0, count = 0;
  const char **paths = CONCH_ARENA_NEW(&model->arena, const char *, others + 2);
  if (!paths) return conch_out_of_memory();
  paths[count++] = version->file ? version->file : version->folder;
  for (size_t i = 0; i < others; i++) {
    const char *other = model->traits.other_files[i];
    if (conch_path_exists(other)) paths[count++] = other;  // else the load did without it
  }
  if (files->config_path && !files->overridden) paths[count++] = files->config_path;
  return conch_hash_paths(paths, count, &model->hash);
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
  model->shown_config = model->config;
  model->has_config_file = files->config_path != NULL;
  conch_model_source source = describe_source(model, version);
  CONCH_TRY(prepare(model, &source));
  CONCH_TRY(conch_run_repository_agents(files, &model->arena));
  if (model->backend) {
    CONCH_TRY(model->backend->load(&source, &runtime->host, &model->traits, &model->state));
    model->loaded = true;
  }
  if (!model->traits.works_in_flight) model->traits.works_in_flight = 1;
  CONCH_TRY(complete_config(model));
  CONCH_TRY(conch_status_wrap(read_labels(model, files), "label_filename"));

  if (!remote) CONCH_TRY(hash_files(model, files, version));
  model->origin = (conch_origin){model->config->name, version->number, model->hash.hex};
  return open_for_requests(model);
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
    pthread_mutex_lock(&model->scheduler.mutex);
    status = conch_tally_open(&model->scheduler.tally, model->config,
                              runtime->options.keeps_latencies, start);
    pthread_mutex_unlock(&model->scheduler.mutex);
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
  conch_model_drain(model);
  conch_model_free(model);
}

void conch_model_drain(conch_model *model) {
  conch_runtime *runtime = model->runtime;
  conch_scheduler_wind_down(model);
  conch_model_release(model);
  pthread_mutex_lock(&runtime->release_mutex);
  while (!model->released) pthread_cond_wait(&runtime->model_released, &runtime->release_mutex);
  pthread_mutex_unlock(&runtime->release_mutex);
}

void conch_model_free(conch_model *model) {
  conch_succession_leave(model);
  conch_scheduler_destroy(model);
  if (model->cached) conch_cache_forget(model->runtime->cache, model);
  for (size_t i = 0; i < model->instance_count; i++)
    model->backend->close(model->instances[i].state);
  if (model->loaded) model->backend->unload(model->state);
  for (conch_model *each; (each = model->newest_dependency);) {
    model->newest_dependency = each->older_sibling;
    conch_model_retire(each);
  }
  conch_arena_destroy_owner(model);
}
