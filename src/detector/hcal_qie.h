// HCAL's charge integrators. A code is a two-bit range above a mantissa, and bins widen along it.
// Values here are the chip's linear counts: slope * charge in fC + offset.
#pragma once

#include <stdint.h>

#include "detector/hcal_constants.h"

typedef enum conch_qie_chip { CONCH_QIE8 = 8, CONCH_QIE11 = 11 } conch_qie_chip;

// A code's range is `code >> bits`, and a chip has `CONCH_QIE_RANGES << bits` codes.
static inline int conch_qie_mantissa_bits(conch_qie_chip chip) {
  return chip == CONCH_QIE8 ? 5 : 6;
}

// Ranges overlap, so the centre does not always rise with the code.
double conch_qie_centre(conch_qie_chip chip, int code);
// The step that sets the quantisation noise of a code.
double conch_qie_bin_size(conch_qie_chip chip, int code);

// The code in the lowest range that holds `counts`; the first or the last code beyond the scale.
uint8_t conch_qie_encode(conch_qie_chip chip, double counts);
