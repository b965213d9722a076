// The conditions of clusters and towers: one record, whose versions are a grid_geometry.
#pragma once

#include "detector/conditions.h"

extern const conch_record conch_grid_record;
