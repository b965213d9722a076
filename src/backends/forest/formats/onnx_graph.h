// An ONNX graph that is one tree ensemble and no more: its tensors, and the operator's attributes.
#pragma once

#include "backends/forest/formats/numbers.h"
#include "base/text.h"

typedef enum conch_ensemble_operator {
  CONCH_TREE_REGRESSOR,
  CONCH_TREE_CLASSIFIER,
  CONCH_TREE_ENSEMBLE,  // of opset 5
} conch_ensemble_operator;

// The operators' attributes, whichever way they are spelt and stored. A string is held as the
// number that opset 5 has for it.
typedef enum conch_ensemble_attribute {
  CONCH_ONNX_NODE_TREES,
  CONCH_ONNX_NODE_IDS,
  CONCH_ONNX_FEATURES,
  CONCH_ONNX_MODES,
  CONCH_ONNX_LIMITS,
  CONCH_ONNX_TRUE_IDS,
  CONCH_ONNX_FALSE_IDS,
  CONCH_ONNX_TRUE_IS_LEAF,
  CONCH_ONNX_FALSE_IS_LEAF,
  CONCH_ONNX_MISSING_IS_TRUE,
  CONCH_ONNX_MEMBERS,
  CONCH_ONNX_ROOTS,
  CONCH_ONNX_WEIGHT_TREES,
  CONCH_ONNX_WEIGHT_NODES,
  CONCH_ONNX_WEIGHT_OUTPUTS,
  CONCH_ONNX_WEIGHTS,
  CONCH_ONNX_BASE_VALUES,
  CONCH_ONNX_TARGETS,
  CONCH_ONNX_LABELS,
  CONCH_ONNX_AGGREGATE,
  CONCH_ONNX_TRANSFORM,
  CONCH_ONNX_ATTRIBUTE_COUNT,
} conch_ensemble_attribute;

// clang-format off
enum { CONCH_ONNX_LEQ, CONCH_ONNX_LT, CONCH_ONNX_GTE, CONCH_ONNX_GT, CONCH_ONNX_EQ, CONCH_ONNX_NEQ,
       CONCH_ONNX_MEMBER, CONCH_ONNX_LEAF };
// clang-format on
enum { CONCH_ONNX_AVERAGE, CONCH_ONNX_SUM };
enum { CONCH_ONNX_NO_TRANSFORM, CONCH_ONNX_SOFTMAX, CONCH_ONNX_LOGISTIC };

// Its texts point into the file.
typedef struct conch_ensemble_graph {
  conch_ensemble_operator op;
  conch_numbers attributes[CONCH_ONNX_ATTRIBUTE_COUNT];
  conch_text *label_strings;
  size_t label_string_count, label_string_capacity;

  conch_text input, scores, label;  // the graph's names; it need not give both of the last two
  bool input_is_float64, scores_are_maps, takes_any_rows;
  int64_t width;  // of the input
} conch_ensemble_graph;

// `graph` starts zeroed. Clear it even after a failure.
conch_status conch_ensemble_graph_read(conch_text file, conch_ensemble_graph *graph);
void conch_ensemble_graph_clear(conch_ensemble_graph *graph);

const char *conch_ensemble_attribute_name(conch_ensemble_operator op,
                                          conch_ensemble_attribute attribute);

// For what ONNX allows and a forest cannot be.
#define CONCH_LEFT_TO_ONNX_RUNTIME(format, ...) \
  conch_fail(CONCH_UNSUPPORTED, format "; serve it with the back end onnxruntime", __VA_ARGS__)
