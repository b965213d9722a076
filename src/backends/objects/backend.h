// What a trigger's filters look at, made from the calorimeters' hits.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_clusters_backend, conch_towers_backend, conch_jets_backend;
