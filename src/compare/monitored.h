// The quantities that CMS's monitoring compares between CPU and GPU.
#pragma once

#include "compare/plot.h"

// Sets the plot's kind, and its parts if it is of a calorimeter's collection that has ids.
void conch_monitored_find(conch_text name, const conch_collection *collection, conch_plot *plot);
