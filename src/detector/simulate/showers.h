// Where an event's particles leave their energy in the two calorimeters.
#pragma once

#include "detector/ecal_constants.h"
#include "detector/hcal_id.h"
#include "detector/simulate/particles.h"

// In GeV, by crystal and by channel.
typedef struct conch_showers {
  float ecal[CONCH_ECAL_CRYSTALS + 1];  // the last takes what misses the crystals
  float hcal[CONCH_HCAL_CHANNELS];
} conch_showers;

// Geometry and shower shapes, which all events share.
typedef struct conch_calorimeters conch_calorimeters;

// Both give NULL without memory.
const conch_calorimeters *conch_calorimeters_create(conch_arena *arena);
const conch_showers *conch_showers_create(const conch_calorimeters *calorimeters,
                                          const conch_particles *particles, uint64_t seed,
                                          uint64_t number, conch_arena *arena);
