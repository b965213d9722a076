// The pixel detector's reconstruction, from raw data to hits, tracks and vertices.
#pragma once

#include "model/backend.h"

extern const conch_backend conch_pixel_backend;
