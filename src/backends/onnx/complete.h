// Triton's auto-completion of a config from its graph.
#pragma once

#include "backends/onnx/settings.h"
#include "ort/graph.h"

// Fills in the inputs or the outputs if there are none, and turns on batching if the graph allows.
conch_status conch_onnx_complete_config(const conch_ort_graph *graph,
                                        const conch_onnx_settings *settings, conch_arena *arena,
                                        conch_model_config *config);
