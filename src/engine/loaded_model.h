// The inside of a conch_model, for the engine's own files.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/timer.h"
#include "engine/engine.h"
#include "engine/labels.h"
#include "engine/lanes.h"
#include "engine/needs.h"
#include "engine/repository.h"
#include "engine/scheduler.h"
#include "model/dependency.h"

// What the engine shares with all its models.
typedef struct conch_runtime {
  conch_engine *engine;
  conch_engine_options options;  // with the defaults filled in
  conch_host host;
  conch_timers *timers;
  struct conch_cache *cache;  // NULL if there is none
  conch_lanes lanes;
  atomic_bool has_director, winds_down, stops;
  pthread_mutex_t release_mutex;
  pthread_cond_t model_released;
} conch_runtime;

// Who wants a model loaded, if not the user. It lasts through the load.
typedef struct conch_demand {
  conch_model *dependent;
  const conch_dependency_spec *spec;
  conch_needs *needs;  // for its dependencies to be noted in; or NULL
} conch_demand;

struct conch_model {
  conch_arena arena;
  conch_runtime *runtime;
  // During the load.
  conch_demand demand;
  const conch_model_files *files;

  conch_dependency as_dependency;
  conch_model *newest_dependency, *older_sibling;  // it owns them
  const conch_backend *backend;
  void *state;  // the back end's
  bool loaded;
  conch_model_config *config;
  const conch_model_config *shown_config;  // to clients: without the hidden tensors below
  conch_model_traits traits;
  bool has_config_file, decoupled, cached, ordered;
  bool takes_sequences;  // itself, or in a step
  conch_hash hash;
  conch_origin origin;
  conch_labels *labels;                           // per output
  size_t *default_outputs, default_output_count;  // for a request that names none
  conch_device *group_devices;                    // the first of each instance group
  conch_instance *instances;
  size_t instance_count;

  struct conch_ensemble *ensemble;  // then there is no back end, and no instance
  int ensemble_depth;               // the ensembles on its longest chain of steps, itself included
  struct conch_sequences *sequences;
  struct conch_sequence_tensors *sequence_tensors;
  bool *hidden_inputs, *hidden_outputs;  // those that the engine supplies and takes; or NULL
  // See succession.h.
  _Atomic(conch_model *) predecessor;
  conch_model *successor;

  atomic_int references;
  bool released;  // by all; guarded by the runtime's mutex
  conch_scheduler scheduler;
};

// Loads one version. The reference that it gives is the engine's own.
conch_status conch_model_load(conch_runtime *runtime, const conch_model_files *files,
                              const conch_version_files *version, conch_demand demand,
                              conch_model **out_model);
// Refuses new requests, and ends those that are queued or running, in its dependencies too.
void conch_model_stop(conch_model *model);
// Takes the engine's reference, waits for all others to be released, and frees the model. So a back
// end is never unloaded by an I/O thread, or from within one of its own calls.
void conch_model_retire(conch_model *model);
// Its two halves: the wait, and the freeing.
void conch_model_drain(conch_model *model);
void conch_model_free(conch_model *model);
