// A forest's one input and one output: checked where the config declares them, and completed where
// it does not.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backends/forest/answer.h"
#include "backends/forest/forest.h"
#include "backends/forest/parameters.h"
#include "base/arena.h"
#include "base/status.h"
#include "model/config.h"
#include "tensor/shape.h"

typedef struct conch_forest_output {
  conch_answer answer;
  // False if a request is one row and no more: a config without batches, whose input has one axis.
  bool has_row_axis;
  // A response's shape, with the row axis still to fill in. As in FIL, other axes of 1 are dropped.
  int64_t shape[CONCH_MAX_RANK];
  size_t rank;
} conch_forest_output;

conch_status conch_forest_complete_tensors(const conch_forest *forest,
                                           const conch_forest_parameters *parameters,
                                           conch_model_config *config, conch_arena *arena,
                                           conch_forest_output *out_output);
