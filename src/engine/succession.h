// Lets the sequences of a model that has been reloaded finish on the copy that began them.
#pragma once

#include "engine/loaded_model.h"

// At a reload: the sequences that `old` has begun go on there, though they now ask `successor`.
void conch_model_succeed(conch_model *old, conch_model *successor);
// The model that a request for `model` should go to, retained; NULL for `model` itself.
conch_model *conch_succession_route(conch_model *model, conch_request *request);
// Closes the sequence in whichever copy of the model has it, if any.
void conch_succession_close(conch_model *model, conch_table_key key);
// Before the model is freed. If it has no successor, nothing can reach the older copies any more.
void conch_succession_leave(conch_model *model);
