// How a config's tensors meet the graph's: checked once, at the load.
#pragma once

#include "model/config.h"
#include "ort/graph.h"

#define CONCH_ONNX_NOT_A_TENSOR "it is a sequence or a map, or its type is not one of Triton's"

typedef struct conch_onnx_dims {
  const int64_t *dims;
  size_t rank;
} conch_onnx_dims;

// Those of a config's input or output as the model sees them, without the batch.
#define CONCH_ONNX_DIMS(tensor)                                                                    \
  ((tensor)->reshape ? (conch_onnx_dims){(tensor)->reshape->shape, (tensor)->reshape->shape_count} \
                     : (conch_onnx_dims){(tensor)->dims, (tensor)->dims_count})

typedef struct conch_onnx_input {
  const conch_ort_port *port;
  bool flat;    // its entries go end to end in one dimension
  bool scalar;  // the config says [1], as it cannot say []
} conch_onnx_input;

typedef struct conch_onnx_output {
  const conch_ort_port *port;
  const conch_config_input *scattered_like;  // for a batch output; else NULL
} conch_onnx_output;

typedef struct conch_onnx_signature {
  conch_onnx_input *inputs;  // as a work's
  size_t input_count;
  conch_onnx_output *outputs;  // as the config's
  size_t output_count;
} conch_onnx_signature;

// The config need not have been validated.
conch_status conch_onnx_match_signature(const conch_model_config *config,
                                        const conch_ort_graph *graph, conch_arena *arena,
                                        conch_onnx_signature *out_signature);
