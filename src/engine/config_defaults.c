#include "engine/config_defaults.h"

enum { USUAL_IDLE_MICROSECONDS = 1000000 };

static bool limits_rates(const conch_model_config *config) {
  for (size_t i = 0; i < config->instance_group_count; i++) {
    if (config->instance_group[i].rate_limiter) return true;
  }
  return false;
}

void conch_config_warn_of_unsupported(const conch_model_config *config,
                                      const conch_backend *backend, const conch_logger *logger) {
  bool tuned = backend && backend->reads_optimization;
  const struct {
    const char *name;
    bool present;
  } fields[] = {
      {"rate_limiter", limits_rates(config)},
      {"optimization", config->optimization && !tuned},
      {"cc_model_filenames", config->cc_model_filenames_count},
      {"model_operations", config->model_operations && !tuned},
      {"runtime", config->runtime.size},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(fields); i++) {
    if (!fields[i].present) continue;
    CONCH_LOG(logger, WARNING, "model '%.*s': %s is not supported, and has no effect",
              CONCH_SHOW(config->name), fields[i].name);
  }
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
  conch_config_sequence_batching *sequences = config->sequence_batching;
  if (sequences && !sequences->max_sequence_idle_microseconds)
    sequences->max_sequence_idle_microseconds = USUAL_IDLE_MICROSECONDS;
  conch_config_dynamic_batching *batching = config->dynamic_batching;
  if (batching && !batching->preferred_batch_size_count && config->max_batch_size > 0) {
    batching->preferred_batch_size =
        conch_arena_copy(arena, &config->max_batch_size, sizeof(int32_t));
    if (!batching->preferred_batch_size) return conch_out_of_memory();
    batching->preferred_batch_size_count = 1;
  }
  return CONCH_OK;
}
