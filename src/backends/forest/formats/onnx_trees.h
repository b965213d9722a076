// The nodes and leaves of an ONNX tree ensemble, in either of their layouts.
#pragma once

#include "backends/forest/formats/builder.h"
#include "backends/forest/formats/onnx_graph.h"

// The forest has its shape already. If a classifier has one output, every weight adds to that.
conch_status conch_onnx_add_trees(const conch_ensemble_graph *graph, conch_forest_builder *builder);
