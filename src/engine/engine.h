// The engine: the models that are loaded, and the threads that run them. Thread-safe.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/status.h"
#include "device/device.h"
#include "engine/model.h"
#include "model/backend.h"

typedef struct conch_engine conch_engine;

// What may change the models after their first load: see control.h.
typedef enum conch_control_mode {
  CONCH_CONTROL_NONE,
  CONCH_CONTROL_POLL,
  CONCH_CONTROL_EXPLICIT,
} conch_control_mode;

// What these point to must outlive the engine. Zero means the default.
typedef struct conch_engine_options {
  const conch_backend *const *backends;  // ends with NULL
  conch_logger logger;
  size_t threads;  // the cores that the process may use
  // Runs every model there, whatever its instance groups' kinds.
  bool device_chosen;
  conch_device_kind device;
  // Overrides of the `parameters` of every model's config.
  const conch_setting *settings;
  size_t setting_count;
  const char *wanted_outputs;  // see conch_model_source
  // For the models that direct others, which must know them all.
  const conch_text *modifiers;
  size_t modifier_count;
  const char *config_name;  // prefers configs/NAME.pbtxt to config.pbtxt
  bool require_config;      // a model without a config file fails
  conch_control_mode control;
  size_t load_threads;  // models that may load at once: `threads`, but at least 4
  // For models that run on their callers' threads, in conch_model_infer: no request waits for a
  // batch, and each model has this many instances, whatever its config says.
  size_t callers;
  // What --backend-config gives back ends, with keys such as "onnxruntime.library".
  const conch_setting *backend_settings;
  size_t backend_setting_count;
  // Bounds on each model's queue, whatever its config says. An empty queue takes any request.
  size_t max_queued_requests;  // 65,536
  size_t max_queued_bytes;     // 1 GiB of inputs
  bool keeps_latencies;        // for histograms and summaries
  size_t cache_bytes;          // for the response cache; there is none without
} conch_engine_options;

conch_status conch_engine_create(const conch_engine_options *options, conch_engine **out_engine);
// For when no more requests will come: idle sequences give their slots to those in a backlog.
void conch_engine_wind_down(conch_engine *engine);
// Refuses new requests, and cancels those that are queued or running. It does not wait.
void conch_engine_stop(conch_engine *engine);
// Stops, then waits until every model, request and response has been released.
void conch_engine_destroy(conch_engine *engine);

// Ends the engine's threads, which start again on need. No request may be under way.
void conch_engine_rest(conch_engine *engine);

conch_pool *conch_engine_pool(conch_engine *engine);
const conch_logger *conch_engine_logger(const conch_engine *engine);

// Lists the models of a repository, without loading them.
conch_status conch_engine_add_repository(conch_engine *engine, const char *folder);
// Loads the versions that a listed model's policy picks, after the steps of an ensemble. Those that
// fail are logged and indexed as unavailable, the others serve, and the first failure is returned.
// A second call only recalls the outcome.
conch_status conch_engine_load(conch_engine *engine, conch_text name);
// The same for several models, or for all that are listed, in parallel.
conch_status conch_engine_load_each(conch_engine *engine, const conch_text *names, size_t count);
conch_status conch_engine_load_all(conch_engine *engine);
// Loads a model's folder, one of its version folders or a bare model file, and gives the latest
// version, to be released.
conch_status conch_engine_load_path(conch_engine *engine, const char *path,
                                    conch_model **out_model);

// After the loads: a modifier that no model could take is an error.
conch_status conch_engine_check_modifiers(conch_engine *engine);

// A ready version, to be released; version 0 is the highest. Fails with CONCH_NOT_FOUND for an
// unknown model or version, and with CONCH_UNAVAILABLE and the reason for one that is not ready.
conch_status conch_engine_find(conch_engine *engine, conch_text name, int64_t version,
                               conch_model **out_model);

typedef enum conch_model_state {
  CONCH_MODEL_LISTED,  // no load has been tried; its version is 0
  CONCH_MODEL_READY,
  CONCH_MODEL_UNAVAILABLE,  // its version is 0 if it failed before any was picked
  CONCH_MODEL_LOADING,      // a version that is being reloaded stays ready
  CONCH_MODEL_UNLOADING,    // its last requests are finishing
} conch_model_state;

typedef struct conch_index_entry {
  conch_text name;
  int64_t version;
  conch_model_state state;
  conch_text reason;
} conch_index_entry;

// A snapshot in `arena`, by name and rising version; of one model if `name` is not empty. A version
// that it calls ready may be gone by the time that it is looked for.
conch_status conch_engine_index(conch_engine *engine, conch_text name, conch_arena *arena,
                                conch_index_entry **out_entries, size_t *out_count);
// Whether no model is unavailable for having failed to load.
bool conch_engine_all_ready(conch_engine *engine);
