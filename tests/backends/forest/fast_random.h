// Seeded random forests, and rows that land on their edges.
#pragma once

#include <stdint.h>

#include "backends/forest/forest.h"

typedef struct forest_recipe {
  uint32_t features, outputs, trees;
  uint32_t most_depth, most_leaves;
  bool full;            // trees grow until a limit stops them
  bool chains;          // only right children split
  uint32_t thresholds;  // distinct values to draw from, besides the extreme ones
  uint32_t categories;  // likewise; 0 for no categorical splits
  bool like_xgboost;    // rounds inputs and sums in float32
  bool zero_is_missing, vector_leaves, linear_leaves;  // each on some trees or nodes
  bool only_vector_leaves;
  bool oblivious;  // the nodes of a level make one test
} forest_recipe;

forest_recipe random_recipe(uint64_t *seed);
// Free it with conch_forest_free.
conch_forest *random_forest(const forest_recipe *recipe, uint64_t *seed);
// Thresholds and their neighbours, categories, NaN, infinities, zeros and denormals.
double random_value(const forest_recipe *recipe, uint64_t *seed);
