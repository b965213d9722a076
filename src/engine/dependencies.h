// Finds and loads the models that a loading model needs.
#pragma once

#include "model/dependency.h"

// A conch_model_source's `require`.
conch_status conch_load_dependency(const conch_model_source *source,
                                   const conch_dependency_spec *spec,
                                   const conch_dependency **out_dependency);
