// ECAL reconstruction: digis to calibrated hits.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_ecal_backend;
