// One batch through the graph.
#pragma once

#include "backends/onnx/forecast.h"
#include "backends/onnx/signature.h"
#include "model/work.h"
#include "ort/runner.h"

// `forecasts` has one per output. Adds the outputs to the work, and leaves it unfinished.
conch_status conch_onnx_infer(conch_ort_runner *runner, const conch_onnx_signature *signature,
                              conch_onnx_forecast *forecasts, conch_work *work);
