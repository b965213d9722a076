// A model's feature names as a parameter of its completed config, a JSON array. That is how they
// reach a client, so that it can match a table's columns as a local run would.
#pragma once

#include "model/backend.h"

// The names of its categories too, if it has them. Does nothing for a model without either.
conch_status conch_feature_names_publish(const conch_model_traits *traits,
                                         conch_model_config *config, conch_arena *arena);
// The names may point into the config.
conch_status conch_feature_names_recover(const conch_model_config *config, conch_arena *arena,
                                         conch_model_traits *out_traits);
