// The anti-kt algorithm (Cacciari, Salam and Soyez, 2008), which adds four-momenta.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"

typedef struct conch_jet {
  double px, py, pz, energy;
  uint32_t constituents;
} conch_jet;

// Replaces the `*count` inputs, each with a positive pT, by their jets, in the order in which those
// were completed.
conch_status conch_anti_kt(conch_jet *jets, size_t *count, double radius, conch_arena *arena);
