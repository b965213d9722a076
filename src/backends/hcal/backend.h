// HCAL's barrel and endcaps: from digis to hits.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_hcal_backend;
