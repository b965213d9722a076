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
  // For the models that direct others, which must know them all.
  const conch_text *modifiers;
  size_t modifier_count;
  const char *config_name;  // prefers configs/NAME.pbtxt to config.pbtxt
  bool require_config;      // a model without a config file fails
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
} conch_engine_options;

conch_status conch_engine_create(const conch_engine_options *options, conch_engine **out_engine);
// Refuses new requests, and cancels those that are queued or running. It does not wait.
void conch_engine_stop(conch_engine *engine);
// Stops, then waits until every model, request and response has been released.
void conch_engine_destroy(conch_engine *engine);

conch_pool *conch_engine_pool(conch_engine *engine);
const conch_logger *conch_engine_logger(const conch_engine *engine);

// Lists the models of a repository, without loading them.
conch_status conch_engine_add_repository(conch_engine *engine, const char *folder);
// Loads the versions that a listed model's policy picks. Those that fail are logged and indexed
// as unavailable, the others serve, and the first failure is returned.
conch_status conch_engine_load(conch_engine *engine, conch_text name);
// The same for every listed model, in parallel.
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
} conch_model_state;

typedef struct conch_index_entry {
  conch_text name;
  int64_t version;
  conch_model_state state;
  conch_text reason;
} conch_index_entry;

// A snapshot in `arena`, by name and rising version; of one model if `name` is not empty.
conch_status conch_engine_index(conch_engine *engine, conch_text name, conch_arena *arena,
                                conch_index_entry **out_entries, size_t *out_count);
// Whether no model is unavailable.
bool conch_engine_all_ready(conch_engine *engine);
