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

typedef struct ecal_timing_options {
  f32 alpha[CONCH_ECAL_PARTS], beta[CONCH_ECAL_PARTS];
  f32 most_ratio[CONCH_ECAL_PARTS][CONCH_ECAL_SAMPLES];  // by the distance between two samples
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
