// The model's parameters, as each stage's kernel takes them. A pair is barrel and endcap.
#pragma once

#include "backends/ecal/layout.h"

typedef struct ecal_weights {
  f32 amplitude[CONCH_ECAL_PHASE2_SAMPLES], jitter[CONCH_ECAL_PHASE2_SAMPLES];
  f32 gain[2];  // for a sample whose gain bit is clear, and set
} ecal_weights;

// How many widths a pulse may be early or late before it is out of time.
typedef struct ecal_time_window {
  f32 early[CONCH_ECAL_PARTS], late[CONCH_ECAL_PARTS];
} ecal_time_window;

enum { ECAL_POWER_DEGREE = 4 };

// The analytic pulse is x^alpha e^(-x / beta), at a time x after its onset. Times count samples.
typedef struct ecal_shape {
  // A multiple of x^alpha is x P(x) / Q(x), where both start with x^4. These are their other
  // factors.
  f32 above[ECAL_POWER_DEGREE], below[ECAL_POWER_DEGREE];
  // For the time of a sample after the peak, from its ratio to the next; the constant comes first.
  f32 polynomial[8];
  f32 inverse_alpha, decay, rise;      // 1 / alpha, log2(e) / beta, and the time of the peak
  f32 fall[CONCH_ECAL_SAMPLES];        // e^(-i / beta)
  f32 most_ratio[CONCH_ECAL_SAMPLES];  // of two samples that far apart
} ecal_shape;

typedef struct ecal_timing_options {
  ecal_shape shapes[CONCH_ECAL_PARTS];
  ecal_time_window window, switched_window;
} ecal_timing_options;

typedef struct ecal_calibration_options {
  f32 sample_ns;
  i32 skip_time_calibration;
  u32 codes_without_hit;  // a bit for each status code
  f32 least_laser[CONCH_ECAL_PARTS], most_laser[CONCH_ECAL_PARTS];
} ecal_calibration_options;

typedef struct ecal_recovery_options {
  i32 kill;
  i32 single[CONCH_ECAL_PARTS], vfe[CONCH_ECAL_PARTS], fe[CONCH_ECAL_PARTS];
  f32 single_threshold;
} ecal_recovery_options;

typedef struct ecal_cleaning_options {
  i32 enabled;
  f32 slope[CONCH_ECAL_PARTS], intercept[CONCH_ECAL_PARTS];
  f32 crack_energy_factor, crack_divisor;
  f32 out_of_time_energy;
} ecal_cleaning_options;
