// The particles' own part of a simulated event.
#pragma once

#include "detector/simulate/digitiser.h"

extern const conch_digitiser conch_truth_digitiser;
