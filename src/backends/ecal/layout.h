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
// floats. A place counts floats from the first row. Crystals that no table lists share their
// part's.
enum {
  ECAL_PULSE_ROWS_START = CONCH_ECAL_CRYSTALS * 4,  // in bytes
  ECAL_COVARIANCE_VALUES = 78,                      // the lower triangle, by rows
};

// By the distance between two samples.
typedef struct ecal_noise {
  f32 correlation[CONCH_ECAL_PARTS][CONCH_ECAL_GAINS][CONCH_ECAL_SAMPLES];
} ecal_noise;

typedef struct ecal_sample_mask {
  u32 used[CONCH_ECAL_PARTS];  // a bit for each sample that the timing may use
} ecal_sample_mask;

enum { ECAL_MOST_BIAS_POINTS = 1024 };

typedef struct ecal_time_bias {
  u32 count[CONCH_ECAL_PARTS];
  f32 amplitude[CONCH_ECAL_PARTS][ECAL_MOST_BIAS_POINTS];  // rising
  f32 shift[CONCH_ECAL_PARTS][ECAL_MOST_BIAS_POINTS];      // in ns
} ecal_time_bias;

// The laser's and the linear correction's values at three times, which each region has its own of.
enum { ECAL_LASER_POINTS = 3 };

typedef struct ecal_laser_times {
  u64 time[ECAL_LASER_POINTS][CONCH_ECAL_LASER_REGIONS];
} ecal_laser_times;

typedef struct ecal_channel_status {
  u16 word[CONCH_ECAL_CRYSTALS];
  u8 has_dead[CONCH_ECAL_UNITS];  // some crystal of the unit has a code from 10 to 14
} ecal_channel_status;

// The first entry of a tower's table that gives each compressed Et, or 0.
typedef struct ecal_tp_tables {
  u16 entry[CONCH_ECAL_TOWERS][CONCH_ECAL_TP_ET_MAX + 1];
} ecal_tp_tables;
