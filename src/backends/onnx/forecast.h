// An output's shape, told before the run, so that ONNX Runtime can write where the values are
// going. It rests on what the graph and the config declare, which may be false: the run then fails,
// and is repeated with an output of ONNX Runtime's own making.
#pragma once

#include <stdatomic.h>

#include "backends/onnx/signature.h"
#include "tensor/column.h"

typedef struct conch_onnx_extent {
  enum { CONCH_EXTENT_FIXED, CONCH_EXTENT_ENTRIES, CONCH_EXTENT_OF_INPUT } kind;
  int64_t fixed;
  size_t input, axis;
} conch_onnx_extent;

typedef struct conch_onnx_forecast {
  atomic_bool usable;  // until it proves wrong
  size_t rank;
  conch_onnx_extent extents[CONCH_MAX_RANK];
} conch_onnx_forecast;

void conch_onnx_forecast_init(conch_onnx_forecast *forecast, const conch_model_config *config,
                              const conch_ort_graph *graph, const conch_onnx_signature *signature,
                              size_t output);

// `inputs` are a work's, in the shapes that the graph gets. False if the shape cannot be told.
bool conch_onnx_forecast_shape(const conch_onnx_forecast *forecast, const conch_column *inputs,
                               int64_t entries, int64_t out_shape[CONCH_MAX_RANK]);
