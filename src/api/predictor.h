// What a prediction needs of its predictor.
#pragma once

#include <stdatomic.h>

#include "api/fork_gate.h"
#include "api/load_warnings.h"
#include "client/relay.h"
#include "conch/predict.h"

struct conch_predictor {
  conch_arena arena;
  atomic_size_t references;
  unsigned forks_before;  // conch_fork_count() at its making

  conch_gated_engine gated;  // for a model on servers, only the pool
  conch_model *model;
  conch_relay *relay;  // in place of the model

  const conch_model_config *config;
  const conch_config_output **outputs;  // those chosen
  conch_wanted_output *wanted;          // the same, for requests
  size_t output_count;

  const char *config_json, *description_json;
  conch_load_warnings warnings;
};

// Around any use of the model.
static inline void conch_predictor_enter(const conch_predictor *predictor) {
  if (!predictor->relay) conch_fork_gate_enter();
}

static inline void conch_predictor_leave(const conch_predictor *predictor) {
  if (!predictor->relay) conch_fork_gate_leave();
}
