// The ideal HCAL channel: what the simulation makes, and what reconstruction assumes wherever no
// table says otherwise. The values are CMS's test conditions, but for QIE11's effective pedestal.
#pragma once

#include "detector/hcal_pulse.h"
#include "detector/hcal_qie.h"

typedef struct conch_hcal_ideal {
  double offset[CONCH_QIE_RANGES], slope[CONCH_QIE_RANGES];  // counts = slope * fC + offset
  double pedestal, width;                                    // fC
  double effective_pedestal, effective_width;                // with a SiPM's dark current
  double gain;                                               // GeV per fC
  double fc_per_photoelectron;
  double noise_correlation;  // of adjacent slices
  int shape;
} conch_hcal_ideal;

// The built-in detector has QIE11 throughout.
static inline conch_hcal_ideal conch_hcal_ideal_of(conch_qie_chip chip) {
  if (chip == CONCH_QIE8)
    return (conch_hcal_ideal){.offset = {-0.49, 1.8, 7.2, 37.9},
                              .slope = {0.912, 0.917, 0.922, 0.923},
                              .pedestal = 3.285,
                              .width = 0.809,
                              .effective_pedestal = 3.285,
                              .effective_width = 0.809,
                              .gain = 0.19,
                              .fc_per_photoelectron = 0.3305,
                              .shape = CONCH_HCAL_SHAPE_HPD};
  return (conch_hcal_ideal){.slope = {0.05376, 0.05376, 0.05376, 0.05376},
                            .pedestal = 17.3,
                            .width = 1.5,
                            .effective_pedestal = 80,
                            .effective_width = 20,
                            .gain = 0.0006252,
                            .fc_per_photoelectron = 40,
                            .noise_correlation = 0.26,
                            .shape = CONCH_HCAL_SHAPE_SIPM};
}
