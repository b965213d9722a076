// The pixel detector's conditions, as kernels read them.
#pragma once

#include "detector/conditions.h"

enum {
  CONCH_PIXEL_RECORD_MODULES,    // conch_pixel_module, by module
  CONCH_PIXEL_RECORD_CABLING,    // pixel_chip, by FED, link and roc
  CONCH_PIXEL_RECORD_GAINS,      // pixel_gain, by module, column and half
  CONCH_PIXEL_RECORD_BEAM_SPOT,  // one pixel_beam_spot
  CONCH_PIXEL_RECORDS,
};

extern const conch_record conch_pixel_records[CONCH_PIXEL_RECORDS];
