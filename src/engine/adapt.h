// Between the tensors that clients see and those that a model sees: `reshape`, `batch_input` and
// `batch_output`. New shapes and values go into the work's arena.
#pragma once

#include "model/config.h"
#include "model/work.h"

// The config's inputs, and one more per target of a batch input.
size_t conch_count_model_inputs(const conch_model_config *config);

// `inputs` has room for that many, and starts with the config's, joined.
conch_status conch_adapt_inputs(const conch_model_config *config, conch_work *work,
                                conch_column *inputs);

// Gives a model's output the layout that the config promises. Its values stay as they lie.
conch_status conch_adapt_output(const conch_model_config *config, conch_work *work, size_t output,
                                conch_column *column);

// Only the `reshape` of the two above, for an ensemble.
conch_status conch_reshape_input(const conch_model_config *config, size_t input, conch_arena *arena,
                                 conch_column *column);
conch_status conch_reshape_output(const conch_model_config *config, size_t output,
                                  conch_arena *arena, conch_column *column);
