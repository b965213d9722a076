// The inside of a conch_model, for the engine's own files.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/timer.h"
#include "engine/engine.h"
#include "engine/labels.h"
#include "engine/repository.h"
#include "engine/scheduler.h"

// What the engine shares with all its models.
typedef struct conch_runtime {
  conch_engine *engine;
  conch_engine_options options;  // with the defaults filled in
  conch_host host;
  conch_timers *timers;
  pthread_mutex_t release_mutex;
  pthread_cond_t model_released;
} conch_runtime;

struct conch_model {
  conch_arena arena;
  conch_runtime *runtime;
  const conch_backend *backend;
  void *state;  // the back end's
  bool loaded;
  conch_model_config *config;
  conch_model_traits traits;
  bool has_config_file, decoupled;
  conch_hash hash;
  conch_origin origin;
  conch_labels *labels;                           // per output
  size_t *default_outputs, default_output_count;  // for a request that names none
  conch_device *group_devices;                    // the first of each instance group
  conch_instance *instances;
  size_t instance_count;

  atomic_int references;
  bool released;  // by all; guarded by the runtime's mutex
  conch_scheduler scheduler;
};

// Loads one version. The reference that it gives is the engine's own.
conch_status conch_model_load(conch_runtime *runtime, const conch_model_files *files,
                              const conch_version_files *version, conch_model **out_model);
// Takes the engine's reference, waits for all others to be released, and frees the model. So a back
// end is never unloaded by an I/O thread, or from within one of its own calls.
void conch_model_retire(conch_model *model);
