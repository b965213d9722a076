// How a deposit in HCAL spreads over the 25 ns slices of a digi.
#pragma once

#include <stdbool.h>

#include "detector/hcal_constants.h"

enum { CONCH_HCAL_SHAPE_BINS = 256 };

// CMS's numbers for its shapes.
enum { CONCH_HCAL_SHAPE_HPD = 105, CONCH_HCAL_SHAPE_SIPM_DATA = 207, CONCH_HCAL_SHAPE_SIPM = 208 };

typedef struct conch_hcal_shape {
  double before[CONCH_HCAL_SHAPE_BINS + 1];  // the fraction of the charge before each nanosecond
} conch_hcal_shape;

// False if no shape has that number.
bool conch_hcal_shape_init(int number, conch_hcal_shape *out_shape);

// The fraction of a pulse, late by `delay` ns, that falls `slice` slices after its own sample of
// interest. `slice` may be negative. The delay is above -90 ns.
double conch_hcal_share(const conch_hcal_shape *shape, double delay, int slice);

// Small pulses arrive late, by clamp(at_one_fc + slope * ln(max(fC, 1)), 0, most) ns.
typedef struct conch_hcal_slew {
  double at_one_fc, slope, most;
} conch_hcal_slew;

#define CONCH_HCAL_SLEW_SLOW ((conch_hcal_slew){23.960177, -3.178648, 16})
#define CONCH_HCAL_SLEW_MEDIUM ((conch_hcal_slew){11.977461, -1.5610227, 10})  // the one in use
#define CONCH_HCAL_SLEW_FAST ((conch_hcal_slew){9.109694, -1.075824, 6.25})

double conch_hcal_slew_delay(conch_hcal_slew slew, double charge);
