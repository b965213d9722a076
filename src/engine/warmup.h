// Runs the config's `model_warmup` samples.
#pragma once

#include "engine/loaded_model.h"

// At the end of the load, on each instance in turn. It waits for the engine's pool.
conch_status conch_warm_up(conch_model *model);
