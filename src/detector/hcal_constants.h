// HCAL's sizes. Kernels may include this.
#pragma once

enum {
  CONCH_HCAL_CHANNELS = 15840,
  CONCH_HCAL_RINGS = 29,
  CONCH_HCAL_DEPTHS = 7,

  CONCH_HCAL_SLICES = 8,  // that reconstruction uses: the last of a digi's 8 or 10
  CONCH_HCAL_MOST_SLICES = 10,
  CONCH_HCAL_SOI = 3,  // the sample of interest among those eight, where an in-time pulse peaks

  CONCH_QIE_RANGES = 4,
  CONCH_QIE_CAPACITORS = 4,
};
