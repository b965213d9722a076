// A model that another needs, such as a trigger's producer. The one that needs it gets a copy of
// its own while it loads, so it can choose the copy's parameters and device, check its tensors at
// once, and rely on it for life.
#pragma once

#include "model/backend.h"

typedef struct conch_dependency_spec {
  conch_text name;                // in a repository, or of a folder beside the dependent model's
  int64_t version;                // 0: the latest
  const conch_setting *settings;  // over its config's parameters
  size_t setting_count;
  // Runs on the device that the user chose, else on a GPU if one is usable. Otherwise on the CPU.
  bool offload;
  // If there are any, it runs on the first of these servers that answers.
  const conch_text *servers;
  size_t server_count;
  bool falls_back;  // to the local model of that name, when none does
  int64_t timeout;  // of each attempt, in nanoseconds; 0 is the default
} conch_dependency_spec;

struct conch_dependency {
  const conch_model_config *config;
  const conch_model_traits *traits;
  const conch_origin *origin;
  conch_device device;  // of its first instance
  struct conch_model *model;
};

// Only within a load. Nothing in `spec` is kept.
static inline conch_status conch_require(const conch_model_source *source,
                                         const conch_dependency_spec *spec,
                                         const conch_dependency **out_dependency) {
  return source->require(source, spec, out_dependency);
}

// Submits for the whole batch, which must have an unfinished request. The sub-request ends when
// none wants it any more. On failure it gets no response.
static inline conch_status conch_work_ask(conch_work *work, const conch_dependency *dependency,
                                          conch_request *subrequest) {
  return work->ops->ask(work, dependency, subrequest);
}
