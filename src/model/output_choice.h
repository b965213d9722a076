// Choosing some of a model's outputs by a list such as "Track_*, Vertex_z". A final `*` stands for
// any ending.
#pragma once

#include "model/config.h"

// The config's parameter that holds such a list, for requests that name no output.
#define CONCH_DEFAULT_OUTPUTS "default_outputs"

// Whether `name` is what one item of such a list stands for.
bool conch_name_fits(conch_text name, conch_text pattern);

// Gives the outputs' numbers, in the config's order. Without a `list` (NULL) they are the config's
// default ones, or else all. An item of the list that matches nothing is an error.
conch_status conch_outputs_choose(const conch_model_config *config, const char *list,
                                  conch_arena *arena, size_t **out_chosen, size_t *out_count);
// The same, but a trigger's products come besides its decisions, and without its modules' records.
conch_status conch_outputs_choose_for_user(const conch_model_config *config, const char *list,
                                           conch_arena *arena, size_t **out_chosen,
                                           size_t *out_count);
