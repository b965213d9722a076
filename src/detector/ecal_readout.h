// What the ECAL's electronics send, and how the ideal detector responds.
#pragma once

#include "detector/ecal_geometry.h"

enum {
  CONCH_ECAL_SAMPLES = 10,
  CONCH_ECAL_PEAK_SAMPLE = 5,
  CONCH_ECAL_TEMPLATE_SAMPLES = 12,
  CONCH_ECAL_TEMPLATE_PEAK = 2,
  CONCH_ECAL_GAINS = 3,  // x12, x6 and x1, whose gain ids are 1, 2 and 3; id 0 is saturated
  CONCH_ECAL_ADC_MAX = 4095,
  CONCH_ECAL_GAIN_SHIFT = 12,  // in Phase 2 that one bit is clear for x10 and set for x1
  CONCH_ECAL_PHASE2_SAMPLES = 16,

  CONCH_ECAL_FULL_READOUT = 3,    // a selective-readout flag
  CONCH_ECAL_FORCED_READOUT = 4,  // may be added to any

  CONCH_ECAL_TP_ET_MAX = 0xFF,  // the compressed Et is a trigger primitive's low byte
  CONCH_ECAL_TP_STRIP_VETO = 1 << 12,
  CONCH_ECAL_TP_TABLE_SIZE = 1024,
};

// The ideal trigger primitives count in steps of this many GeV.
#define CONCH_ECAL_IDEAL_TP_STEP 0.5f

// The low five bits of a channel's status word.
typedef enum conch_ecal_status_code {
  CONCH_ECAL_STATUS_OK = 0,
  CONCH_ECAL_STATUS_STUCK_AT_GAIN_0 = 10,
  CONCH_ECAL_STATUS_DEAD_CRYSTAL = 11,
  CONCH_ECAL_STATUS_DEAD_VFE = 12,
  CONCH_ECAL_STATUS_DEAD_FE = 13,  // its tower still has a trigger primitive
  CONCH_ECAL_STATUS_NO_DATA = 14,
  CONCH_ECAL_STATUS_CODE_MASK = 31,
} conch_ecal_status_code;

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
