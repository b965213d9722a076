// The pixel detector's part of a simulated event: raw data, and which particles made it.
#pragma once

#include "detector/simulate/digitiser.h"

extern const conch_digitiser conch_pixel_digitiser;
