#include "engine/config_defaults.h"

enum { MOST_INSTANCES = 4096 };

static bool reshapes_any(const conch_model_config *config) {
  bool found = false;
  for (size_t i = 0; i < config->input_count; i++) found |= config->input[i].reshape != NULL;
  for (size_t i = 0; i < config->output_count; i++) found |= config->output[i].reshape != NULL;
  return found;
}

static bool limits_rates(const conch_model_config *config) {
  for (size_t i = 0; i < config->instance_group_count; i++) {
    if (config->instance_group[i].rate_limiter) return true;
  }
  return false;
}

conch_status conch_config_check_support(const conch_model_config *config,
                                        const conch_logger *logger) {
  const struct {
    const char *name;
    bool present, essential;
  } fields[] = {
      {"ensemble_scheduling", config->ensemble_scheduling, true},
      {"sequence_batching", config->sequence_batching, true},
      {"batch_input", config->batch_input_count, true},
      {"batch_output", config->batch_output_count, true},
      {"reshape", reshapes_any(config)},
      {"rate_limiter", limits_rates(config)},
      {"preserve_ordering",
       config->dynamic_batching && config->dynamic_batching->preserve_ordering},
      {"optimization", config->optimization},
      {"cc_model_filenames", config->cc_model_filenames_count},
      {"model_warmup", config->model_warmup_count},
      {"model_operations", config->model_operations},
      {"model_repository_agents", config->model_repository_agents},
      {"response_cache", config->response_cache && config->response_cache->enable},
      {"model_metrics", config->model_metrics},
      {"runtime", config->runtime.size},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(fields); i++) {
    if (!fields[i].present) continue;
    if (fields[i].essential) {
      return conch_fail(CONCH_UNSUPPORTED, "conch does not support %s", fields[i].name);
    }
    CONCH_LOG(logger, WARNING, "model '%.*s': %s is not supported, and has no effect",
              CONCH_SHOW(config->name), fields[i].name);
  }
  return CONCH_OK;
}

conch_status conch_config_open_device(const conch_config_instance_group *group,
                                      const conch_engine_options *options,
                                      conch_device *out_device) {
  if (options->device_chosen) return conch_device_open(options->device, out_device);
  if (group->kind != CONCH_KIND_GPU) return conch_device_open(CONCH_DEVICE_CPU, out_device);
  return conch_status_wrap(conch_device_open(CONCH_DEVICE_CUDA, out_device),
                           "instance_group '%.*s' has KIND_GPU (--device cpu overrides that)",
                           CONCH_SHOW(group->name));
}

static conch_status place_group(conch_config_instance_group *group,
                                const conch_engine_options *options, const conch_backend *backend) {
  conch_device device;
  CONCH_TRY(conch_config_open_device(group, options, &device));
  if (device.kind != CONCH_DEVICE_CPU) {
    group->kind = CONCH_KIND_GPU;
  } else if (group->kind != CONCH_KIND_CPU) {
    group->kind = CONCH_KIND_CPU;
    group->gpus_count = 0;
  }
  if (group->count == 0) {
    group->count =
        backend->instance_per_thread ? (int32_t)CONCH_MIN(options->threads, MOST_INSTANCES) : 1;
  }
  if (group->count > 0 && group->count <= MOST_INSTANCES) return CONCH_OK;
  return conch_invalid("instance_group '%.*s': count is %d, but must be from 1 to %d",
                       CONCH_SHOW(group->name), group->count, MOST_INSTANCES);
}

conch_status conch_config_place_instances(conch_model_config *config, conch_arena *arena,
                                          const conch_engine_options *options,
                                          const conch_backend *backend) {
  if (!config->instance_group_count) {
    config->instance_group = CONCH_ARENA_NEW(arena, conch_config_instance_group, 1);
    if (!config->instance_group) return conch_out_of_memory();
    config->instance_group->name = config->name;
    config->instance_group_count = 1;
  }
  bool any_active = false;
  for (size_t i = 0; i < config->instance_group_count; i++) {
    conch_config_instance_group *group = &config->instance_group[i];
    if (!group->name.size) {
      group->name =
          conch_text_of(conch_arena_printf(arena, "%.*s_%zu", CONCH_SHOW(config->name), i));
      if (!group->name.data) return conch_out_of_memory();
    }
    CONCH_TRY(place_group(group, options, backend));
    any_active |= !group->passive;
  }
  if (any_active) return CONCH_OK;
  return conch_invalid("instance_group: every group is passive, so no request could run");
}

conch_status conch_config_fill_defaults(conch_model_config *config, conch_arena *arena) {
  if (!config->version_policy) {
    config->version_policy = CONCH_ARENA_NEW(arena, conch_config_version_policy, 1);
  }
  conch_config_version_policy *policy = config->version_policy;
  if (!policy) return conch_out_of_memory();
  if (!policy->latest && !policy->all && !policy->specific) {
    policy->latest = CONCH_ARENA_NEW(arena, conch_config_latest_versions, 1);
    if (!policy->latest) return conch_out_of_memory();
    policy->latest->num_versions = 1;
  }
  conch_config_dynamic_batching *batching = config->dynamic_batching;
  if (batching && !batching->preferred_batch_size_count && config->max_batch_size > 0) {
    batching->preferred_batch_size =
        conch_arena_copy(arena, &config->max_batch_size, sizeof(int32_t));
    if (!batching->preferred_batch_size) return conch_out_of_memory();
    batching->preferred_batch_size_count = 1;
  }
  return CONCH_OK;
}
