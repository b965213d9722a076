#include "engine/config_defaults.h"

static bool limits_rates(const conch_model_config *config) {
  for (size_t i = 0; i < config->instance_group_count; i++) {
    if (config->instance_group[i].rate_limiter) return true;
  }
  return false;
}

conch_status conch_config_check_support(const conch_model_config *config,
                                        const conch_backend *backend, const conch_logger *logger) {
  bool tuned = backend && backend->reads_optimization;
  const struct {
    const char *name;
    bool present, essential;
  } fields[] = {
      {"ensemble_scheduling", config->ensemble_scheduling, true},
      {"sequence_batching", config->sequence_batching, true},
      {"rate_limiter", limits_rates(config)},
      {"preserve_ordering",
       config->dynamic_batching && config->dynamic_batching->preserve_ordering},
      {"optimization", config->optimization && !tuned},
      {"cc_model_filenames", config->cc_model_filenames_count},
      {"model_warmup", config->model_warmup_count},
      {"model_operations", config->model_operations && !tuned},
      {"response_cache", config->response_cache && config->response_cache->enable},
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
