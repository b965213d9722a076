// A prediction: prediction.c has its inputs and outputs, and prediction_run.c gets from one to the
// other.
#pragma once

#include <pthread.h>

#include "api/predictor.h"

struct conch_prediction {
  conch_arena arena;
  conch_predictor *predictor;
  unsigned forks_before;

  conch_column *inputs;
  conch_parameter *parameters;
  size_t input_count, parameter_count;

  pthread_mutex_t mutex;
  atomic_bool cancelled;
  conch_list running;  // of requests, for a cancel

  bool ran;
  conch_response *first_response;  // which holds the outputs, if it was the only one
  conch_column *outputs;           // NULL until a run has succeeded
};
