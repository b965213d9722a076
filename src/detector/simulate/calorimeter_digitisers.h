// The calorimeters' parts of a simulated event.
#pragma once

#include "detector/simulate/digitiser.h"

extern const conch_digitiser conch_ecal_digitiser, conch_ecal_phase2_digitiser;
extern const conch_digitiser conch_hcal_digitiser;
