// A decoder's weights and the sizes of its cache: from the model's files, or from a blob.
#pragma once

#include "backends/llm/pipeline.h"
#include "backends/llm/stateful/weights.h"

// Exports a blob too, if the options say so. The caller releases the zeroed `weights`, even after a
// failure.
conch_status conch_weights_load(const conch_llm_setup *setup, conch_cpu_level level,
                                conch_weights *weights, conch_llm_sizes *out_sizes);
