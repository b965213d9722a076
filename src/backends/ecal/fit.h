// What the host and the kernels both know of a digi's fit.
#pragma once

#include "backends/ecal/layout.h"

// The bits of EcalFit_flags, which are CMS's.
enum {
  ECAL_FIT_SATURATED = 1 << 1,
  ECAL_FIT_OUT_OF_TIME = 1 << 2,
  ECAL_FIT_HAS_X6 = 1 << 4,
  ECAL_FIT_HAS_X1 = 1 << 5,
};

// Where an amplitude came from.
enum {
  ECAL_OUTCOME_DROPPED,
  ECAL_OUTCOME_FITTED,
  ECAL_OUTCOME_SATURATED,
  ECAL_OUTCOME_MAX_SAMPLE,
  ECAL_OUTCOME_ZERO_WIDTH,
  ECAL_OUTCOME_NOT_FACTORED,
};

typedef struct ecal_multifit_options {
  i32 max_sample_at_gain_switch[CONCH_ECAL_PARTS];  // 0 or 1
  i32 bunch_spacing;                                // 25 or 50 ns
} ecal_multifit_options;
