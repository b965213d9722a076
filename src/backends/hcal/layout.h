// What the host and the kernel both know: the conditions' layout, the options and the outcomes.
#pragma once

#include "detector/hcal_constants.h"
#include "device/dialect/types.h"

// A value that no table gives depends on the channel's chip, and the chips' record has intervals of
// its own. So the other records hold a row for each chip and channel: row = chip * channels +
// index.
enum { HCAL_QIE11, HCAL_QIE8, HCAL_CHIPS };
enum { HCAL_ROWS = HCAL_CHIPS * CONCH_HCAL_CHANNELS, HCAL_CODES = 256 };
enum { HCAL_SLACK = 2 };  // floats after a table of pairs, since rows are read four at a time

typedef struct hcal_chips {
  u32 chip[CONCH_HCAL_CHANNELS];
  f32 scales[HCAL_CHIPS * HCAL_CODES * 2 + HCAL_SLACK];  // each code's centre and bin size
} hcal_chips;

// The rows, in floats.
enum { HCAL_OFFSET, HCAL_SLOPE, HCAL_QIE_VALUES };  // for each capacitor and range
enum { HCAL_QIE_ROW = CONCH_QIE_CAPACITORS * CONCH_QIE_RANGES * HCAL_QIE_VALUES };
enum {  // for each capacitor
  HCAL_PEDESTAL,
  HCAL_WIDTH,
  HCAL_EFFECTIVE_PEDESTAL,
  HCAL_EFFECTIVE_WIDTH,
  HCAL_PEDESTAL_VALUES,
};
enum { HCAL_PEDESTAL_ROW = CONCH_QIE_CAPACITORS * HCAL_PEDESTAL_VALUES };
enum {
  HCAL_PHOTOELECTRON,
  HCAL_NOISE_CORRELATION,
  HCAL_NON_LINEARITY,  // three coefficients
  HCAL_SENSOR_ROW = HCAL_NON_LINEARITY + 3,
};

// A pulse has a share of six slices, from the one before its own. Each share is linear in the delay
// between whole nanoseconds, so a knot holds six pairs of a value and a slope.
enum {
  HCAL_SHAPES = 3,
  HCAL_PULSE_SLICES = 6,
  HCAL_KNOT_VALUES = 2 * HCAL_PULSE_SLICES,
  HCAL_FIRST_KNOT = -18,  // ns; the options' limits keep every delay within the knots
  HCAL_KNOTS = 53,
};

typedef struct hcal_pulse_shapes {
  u32 first_knot[HCAL_ROWS];  // of the channel's shape
  i32 summed_slices[HCAL_ROWS];
  f32 knots[HCAL_SHAPES * HCAL_KNOTS * HCAL_KNOT_VALUES];
} hcal_pulse_shapes;

// A digi as the kernel takes it: this word, and the window's codes in two more.
enum {
  HCAL_INDEX_MASK = 0xFFFF,
  HCAL_CAPACITOR_SHIFT = 16,  // that of the window's first slice
  HCAL_SOI_SHIFT = 24,        // CONCH_HCAL_SLICES if there is none in the window
};

typedef struct hcal_options {
  i32 effective_pedestals, one_pulse_prefit;  // 0 or 1
  f32 prefit_chi2, threshold, mean_time;
  f32 time_sigma_sipm, time_sigma_hpd;
  f32 slew_at_one_fc, slew_slope, most_slew;
} hcal_options;

enum {
  HCAL_OUTCOME_FITTED,
  HCAL_OUTCOME_BAD_SOI,
  HCAL_OUTCOME_BAD_STATUS,
  HCAL_OUTCOME_BELOW_THRESHOLD,
  HCAL_OUTCOME_NOT_FACTORED,
  HCAL_OUTCOMES,
};

enum { HCAL_FLAG_MULTI_PULSE = 1 << 29, HCAL_FIRST_BAD_STATUS = 32770 };
#define HCAL_NO_VALUE (-9999.0f)
