// The specification of a forest's margins: one row, one tree and one node at a time. Every faster
// method must give the same bits, except that one NaN is as good as another.
#pragma once

#include "backends/forest/forest.h"

// `row` has `feature_count` values; widening a float32 row to get it is exact.
// Gives `output_count` margins, which are float32 values if the forest sums in float32.
void conch_forest_reference_margins(const conch_forest *forest, const double *row,
                                    double *out_margins);
