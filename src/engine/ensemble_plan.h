// An ensemble's graph, checked against its steps' models when it loads.
//
// Each response of a decoupled step opens a *scope*, in which the steps that depend on it run once.
// Scope 0 is the request's own, and scope N + 1 is that of step N's responses. All inputs of a step
// come from one scope, and so do all the ensemble's outputs.
#pragma once

#include "engine/loaded_model.h"

enum { CONCH_DEEPEST_ENSEMBLE = 16 };

static inline conch_status conch_ensemble_too_deep(void) {
  return conch_invalid("ensembles may include each other at most %d deep", CONCH_DEEPEST_ENSEMBLE);
}

// A tensor as a step's model names it.
typedef struct conch_ensemble_port {
  conch_text name;
  size_t tensor;
} conch_ensemble_port;

typedef struct conch_ensemble_step {
  conch_text model;
  int64_t version;  // 0: the latest
  conch_ensemble_port *inputs, *outputs;
  size_t input_count, output_count;
  size_t scope;
  bool decoupled;
  const conch_memory_ops *memory;  // of its device; NULL for the host's
} conch_ensemble_step;

typedef struct conch_ensemble_tensor {
  conch_text name;
  size_t *readers;  // steps, once for each input that takes it
  size_t reader_count;
  bool on_host;  // it cannot stay on the device that made it
} conch_ensemble_tensor;

typedef struct conch_ensemble_plan {
  conch_ensemble_step *steps;  // in the config's order
  size_t *order;               // of the steps: each comes after those that it needs
  size_t step_count;
  conch_ensemble_tensor *tensors;  // the ensemble's inputs come first
  size_t tensor_count;
  size_t *outputs;  // the tensor of each of the config's
  size_t output_scope;
} conch_ensemble_plan;

// For a validated config, whose steps are loaded. It sets the config's transaction policy, and the
// model's hash, labels, depth, `stateful` and `takes_sequences`, to what the steps make them.
conch_status conch_ensemble_plan_make(conch_model *model, conch_ensemble_plan *out_plan);
