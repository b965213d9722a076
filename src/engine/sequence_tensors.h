// The tensors of a sequence model that the engine supplies: control inputs, and implicit state.
//
// They are added to the config that the back end sees, so to it they are inputs and outputs like
// any other, and they are batched as such. Clients are shown a config without them.
#pragma once

#include "engine/sequence_step.h"

typedef struct conch_control_tensor {
  size_t input;
  conch_config_control_kind kind;
  conch_column values[2];  // false and true
} conch_control_tensor;

typedef struct conch_state_tensor {
  const conch_config_state *declared;
  size_t input, output;
  conch_column initial;
} conch_state_tensor;

typedef struct conch_sequence_tensors {
  size_t own_output_count;  // that the config itself lists
  conch_control_tensor *controls;
  size_t control_count;
  conch_state_tensor *states;
  size_t state_count;
} conch_sequence_tensors;

// Before the back end's load, and after it. The second sets the model's `shown_config`.
conch_status conch_sequence_tensors_declare(conch_model *model);
conch_status conch_sequence_tensors_bind(conch_model *model);

// Gives an admitted step its control inputs, and makes it want the states' outputs.
conch_status conch_sequence_tensors_admit(conch_sequence_step *step);
// One row for a slot that has no request: zeros in the shape of `like`, or a control's false.
conch_status conch_sequence_tensors_fill(const conch_model *model, size_t input,
                                         const conch_column *like, conch_arena *arena,
                                         const conch_column **out_row);
// Moves the states from a sealed response, whose outputs are on the host, to `next_states`.
conch_status conch_sequence_tensors_keep(conch_sequence_step *step, conch_response *response);
