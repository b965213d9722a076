// The back-end contract: three lifetimes (back end, model, instance) and one unit of work.
//
// An instance is called by one thread at a time, in the default floating-point mode, so it needs no
// locks. It answers only through work.h. Back ends never print, and never wait.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/status.h"
#include "device/device.h"
#include "model/config.h"
#include "model/work.h"

typedef struct conch_setting {
  conch_text key, value;
} conch_setting;

// What the engine lends a model. It outlives the model.
typedef struct conch_host {
  conch_pool *pool;
  const conch_logger *logger;
  const conch_setting *settings;  // for back ends as a whole; keys are "BACKEND.KEY"
  size_t setting_count;
  bool on_callers_threads;  // a model should start no threads of its own unless its config asks
} conch_host;

#define CONCH_REMOTE_BACKEND "remote producer"
struct conch_dependency_spec;

// One version of a model, about to be loaded.
typedef struct conch_model_source {
  // This version's own copy, with the user's overrides applied. The back end completes it, in
  // `arena`, and may keep pointers into it. It is validated after the load.
  conch_model_config *config;
  conch_arena *arena;
  bool has_config_file;
  int64_t version;
  const char *folder;  // the version's
  const char *file;    // for a bare model file, which has no folder of its own; else NULL

  // The outputs that the user will ask for, between commas. A back end may add those that it offers
  // only on demand.
  conch_text wanted_outputs;
  // The user's --modifier names, and whether the user chose a device.
  const conch_text *modifiers;
  size_t modifier_count;
  bool device_chosen;
  conch_device_kind device;
  // See dependency.h. For the back end named CONCH_REMOTE_BACKEND, `remote` says what to reach, and
  // `folder` is the fallback's, or NULL.
  conch_status (*require)(const struct conch_model_source *source,
                          const struct conch_dependency_spec *spec,
                          const conch_dependency **out_dependency);
  const struct conch_dependency_spec *remote;
  struct conch_model *model;
} conch_model_source;

// What a back end knows of a model that a config cannot say. Zeroed before the load.
typedef struct conch_model_traits {
  // For a model whose one input is a table: its columns' names, if it has them.
  const conch_text *feature_names;
  size_t feature_name_count;
  conch_text category_names;  // if its trainer recoded a data frame's; JSON, as in forest.h
  // A bit per conch_dtype that the model's inputs may have besides the configured one. It holds for
  // requests with `any_native_type`, and for all if the model has no config file.
  uint32_t native_types;
  // What decimal text should be read as, to get the trainer's result; 0 for the configured type.
  conch_dtype text_type;
  // The paths of what a bare file refers to. They count in the model's hash.
  const char *const *other_files;
  size_t other_file_count;
  // Works that one instance may hold unfinished; 0 means 1.
  size_t works_in_flight;
  // An instance keeps something between requests, so a failed batch is not run again.
  bool stateful;
  // For a lone request, this many of the first inputs may stay in the memory of the instance's
  // device: see device_work.h.
  size_t device_input_count;
} conch_model_traits;

typedef struct conch_backend {
  const char *name;  // as in a config's `backend`
  // Instances are so cheap that, unless the config gives a count, there is one per thread.
  bool instance_per_thread;
  // It honours `optimization` and `model_operations`, or itself warns of what it does not.
  bool reads_optimization;
  // It stays on the CPU and directs its dependencies, which a chosen device and modifiers are for.
  bool directs;
  bool cpu_only;  // being asked for another device is a warning

  // Optional. Whether this back end should get a file that no config describes.
  bool (*claims)(const char *file);
  // Optional, for a back end with a runtime of its own: whether that reaches CUDA devices.
  bool (*finds_cuda)(const conch_host *host);

  conch_status (*load)(const conch_model_source *source, const conch_host *host,
                       conch_model_traits *out_traits, void **out_model);
  void (*unload)(void *model);
  // Optional. Appends lines of "NAME: VALUE" on what the config does not say, such as the method.
  void (*describe)(const void *model, conch_bytes *out_facts);
  conch_status (*open)(void *model, const conch_device *device, void **out_instance);
  // Every work has finished by then.
  void (*close)(void *instance);

  // Takes the work, and finishes each of its requests now or later.
  void (*start)(void *instance, conch_work *work);
  // Optional. Runs one round for the works that the instance holds, and says whether another is
  // due. New work starts between rounds. Rounds resume after a start or a change of flow.
  bool (*step)(void *instance);
  // Optional, for a start() that computes for long. Called while it runs, from another thread, once
  // the flow of all its requests is cancelled. It only raises a flag, and may not call work.h. The
  // flag may be stale, so start() lowers it first and then looks at the flows.
  void (*interrupt)(void *instance);
} conch_backend;
