// Where a model's instances run, and how many there are.
#pragma once

#include "engine/loaded_model.h"

// Before the load: names the instance groups, and gives each a count and the kind that it will
// have.
conch_status conch_place_instances(conch_model *model);
// After it: opens them.
conch_status conch_open_instances(conch_model *model);
