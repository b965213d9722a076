// One version of each conditions record, as kernels read it on the host and on a device. Arrays
// over crystals are in hashed order. Every value is finite.
#pragma once

#include "detector/ecal_constants.h"
#include "device/dialect/types.h"

typedef struct ecal_pedestals {
  f32 mean[CONCH_ECAL_GAINS][CONCH_ECAL_CRYSTALS];
  f32 rms[CONCH_ECAL_GAINS][CONCH_ECAL_CRYSTALS];  // not negative
} ecal_pedestals;

// Counts at x12 for one count at each gain, so the first row is all 1.
typedef struct ecal_gains {
  f32 factor[CONCH_ECAL_GAINS][CONCH_ECAL_CRYSTALS];
} ecal_gains;

// Pulse templates and pulse covariances are uint32 places, one for each crystal, and then rows of
// floats. A place counts floats from the first row. Crystals that no table lists share their part's.
enum {
  ECAL_PULSE_ROWS_START = CONCH_ECAL_CRYSTALS * 4,  // in bytes
  ECAL_COVARIANCE_VALUES = 78,                      // the lower triangle, by rows
};

// By the distance between two samples.
typedef struct ecal_noise {
  f32 correlation[CONCH_ECAL_PARTS][CONCH_ECAL_GAINS][CONCH_ECAL_SAMPLES];
} ecal_noise;
