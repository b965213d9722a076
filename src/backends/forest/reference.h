// The specification of a forest's margins: one row, one tree and one node at a time. Every faster
// method must give the same bits, except that one NaN is as good as another.
#pragma once

#include <stdbool.h>

#include "backends/forest/forest.h"

// In all of these a row has `feature_count` values; widening a float32 row to get it is exact.

// Which way a split sends the value `x` of its feature.
bool conch_forest_goes_right(const conch_forest *forest, const conch_forest_node *split, double x);

const conch_forest_node *conch_forest_find_leaf(const conch_forest *forest,
                                                const conch_forest_tree *tree, const double *row);

double conch_forest_linear_value(const conch_forest *forest, const conch_linear_leaf *leaf,
                                 const double *row);

// Gives `output_count` margins, which are float32 values if the forest sums in float32.
void conch_forest_reference_margins(const conch_forest *forest, const double *row,
                                    double *out_margins);
