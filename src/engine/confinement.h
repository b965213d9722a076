// What a client's config or uploaded files may not ask for, though an operator's may: native code,
// paths outside the model's folder, and other servers. Files that a config names by a field of
// their own are confined for everyone, where they are opened.
#pragma once

#include "model/config.h"
#include "model/dependency.h"

// Whatever `operators`, the repository's config of that model, says too is allowed. It may be NULL.
conch_status conch_confine_config(const conch_model_config *config,
                                  const conch_model_config *operators);
// For a model that an uploaded one needs.
conch_status conch_confine_dependency(const conch_dependency_spec *spec);
