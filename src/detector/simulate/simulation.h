// Simulated events with their truth. An event depends on the settings and its number alone.
#pragma once

#include "detector/simulate/settings.h"
#include "files/spec.h"

// It never changes, so threads may share it.
typedef struct conch_simulation conch_simulation;

// The result lives in `arena`.
conch_status conch_simulation_create(const conch_simulation_settings *settings, conch_arena *arena,
                                     const conch_simulation **out_simulation);
const conch_tensor_spec *conch_simulation_tensors(const conch_simulation *simulation,
                                                  size_t *out_count);
// Gives a column of one entry for each tensor, in `arena`. Numbers count from 1.
conch_status conch_simulate(const conch_simulation *simulation, uint64_t number, conch_arena *arena,
                            conch_column **out_columns);
