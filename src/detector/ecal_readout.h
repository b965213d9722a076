// What the ECAL's electronics send, and how the ideal detector responds.
#pragma once

#include "detector/ecal_geometry.h"

typedef struct conch_ecal_response {
  float pedestal, rms[CONCH_ECAL_GAINS];  // in ADC counts
  float gain[CONCH_ECAL_GAINS];           // counts at x12 for one count at each gain
  float adc_to_gev;
  float pulse[CONCH_ECAL_TEMPLATE_SAMPLES];
  float pulse_covariance[CONCH_ECAL_TEMPLATE_SAMPLES][CONCH_ECAL_TEMPLATE_SAMPLES];
  float noise_correlation[CONCH_ECAL_GAINS][CONCH_ECAL_SAMPLES];  // by distance between samples
  float alpha, beta;  // of the analytic pulse shape, which the ratio method assumes
} conch_ecal_response;

extern const conch_ecal_response conch_ecal_ideal[CONCH_ECAL_PARTS];

// Phase 2's amplitude and jitter are these weights times the samples.
extern const float conch_ecal_phase2_amplitude_weights[CONCH_ECAL_PHASE2_SAMPLES];
extern const float conch_ecal_phase2_time_weights[CONCH_ECAL_PHASE2_SAMPLES];
