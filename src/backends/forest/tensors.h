// A forest's one input and its outputs: checked where the config declares them, and completed where
// it does not.
#pragma once

#include "backends/forest/answer.h"
#include "backends/forest/forest.h"
#include "backends/forest/parameters.h"
#include "base/status.h"
#include "model/backend.h"
#include "tensor/shape.h"

typedef enum conch_forest_role {
  CONCH_GIVES_ANSWER,
  CONCH_GIVES_LABEL,  // of an ONNX classifier
  CONCH_GIVES_SHAP,
  CONCH_GIVES_LEAVES,
  CONCH_FOREST_ROLES,
} conch_forest_role;

typedef struct conch_forest_output {
  size_t index;  // in the config
  // A response's shape, with the row axis still to fill in. The rank is 0 if there is no such
  // output.
  int64_t shape[CONCH_MAX_RANK];
  size_t rank;
} conch_forest_output;

typedef struct conch_forest_tensors {
  conch_answer answer;
  // False if a request is one row and no more: a config without batches, whose input has one axis.
  bool has_row_axis;
  size_t output_count;
  conch_forest_output outputs[CONCH_FOREST_ROLES];
} conch_forest_tensors;

// `out_tensors` starts zeroed.
conch_status conch_forest_complete_tensors(const conch_forest *forest,
                                           const conch_forest_parameters *parameters,
                                           const conch_model_source *source,
                                           conch_forest_tensors *out_tensors);
