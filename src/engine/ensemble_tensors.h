// How tensors pass between an ensemble and its steps. Their values stay where they were written.
#pragma once

#include "engine/envelope.h"

// Makes the outputs of a step's response outlive it. `values` has a place for each, and gets its
// column with a reference to a buffer; the response goes with the last of those. Takes the
// response, even on failure. The layouts of outputs that stay on a device are copied into `arena`.
conch_status conch_ensemble_take_outputs(conch_response *response, conch_column *const *values,
                                         conch_arena *arena);

// Names a value as a step's input, and adds or drops a batch dimension of 1 if the step needs that.
conch_status conch_ensemble_make_input(const conch_model_config *step, conch_text name,
                                       conch_arena *arena, conch_column *value);

// Adds a value as the ensemble's output number `output`.
conch_status conch_ensemble_add_output(conch_envelope *envelope, size_t output, conch_column value);
