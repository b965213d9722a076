// From a model's version to the forest that it serves.
#pragma once

#include "backends/forest/forest.h"
#include "backends/forest/parameters.h"
#include "base/log.h"
#include "base/status.h"
#include "model/backend.h"

// Finds the file, reads it, keeps the rounds asked for, and warns of what may surprise the user.
conch_status conch_forest_load(const conch_model_source *source,
                               const conch_forest_parameters *parameters,
                               const conch_logger *logger, conch_forest **out_forest);
