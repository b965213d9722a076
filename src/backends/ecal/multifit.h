// The amplitude of each digi: saturation, gain switches, and the fit of ten pulses.
#pragma once

#include "backends/ecal/fit.h"
#include "device/queue.h"

typedef struct conch_ecal_multifit {
  size_t count;
  conch_device_span samples;   // uint16 [count][10], which may end at the edge of readable memory
  conch_device_span crystals;  // int32 [count]; -1 for a dropped digi, whose results are all 0

  // Conditions, as in layout.h.
  conch_device_span pedestals, gains, noise;
  conch_device_span template_places, templates, covariance_places, covariances;

  // Results, [count]. Every one is written, and is finite.
  conch_device_span amplitude, chi2, pedestal;  // float
  conch_device_span flags;                      // uint32, of ECAL_FIT_{SATURATED,HAS_X6,HAS_X1}
  conch_device_span outcome;                    // uint8, an ECAL_OUTCOME_*
  // These two are computed only if their spans are not empty.
  conch_device_span amplitude_error;  // float
  conch_device_span out_of_time;      // float [count][10]
} conch_ecal_multifit;

conch_status conch_ecal_multifit_prepare(const conch_device *device);
void conch_ecal_enqueue_multifit(conch_device_queue *queue, const conch_ecal_multifit *fit,
                                 const ecal_multifit_options *options);
