#include "backends/forest/forest.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

void conch_forest_free(conch_forest *forest) {
  if (!forest) return;
  conch_free(forest->trees);
  conch_free(forest->nodes);
  conch_free(forest->categories);
  conch_free(forest->leaf_values);
  conch_free(forest->linear_leaves);
  conch_free(forest->linear_terms);
  conch_arena_destroy_owner(forest);
}

void conch_forest_keep_rounds(conch_forest *forest, uint32_t rounds) {
  if (rounds >= forest->round_count) return;
  forest->round_count = rounds;
  while (forest->tree_count && forest->trees[forest->tree_count - 1].round >= rounds) {
    forest->node_count = forest->trees[--forest->tree_count].first_node;
  }
}

static int compare_categories(const void *left, const void *right) {
  uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
  return (a > b) - (a < b);
}

size_t conch_forest_sort_categories(uint32_t *categories, size_t count) {
  qsort(categories, count, sizeof(*categories), compare_categories);
  size_t distinct = 0;
  for (size_t i = 0; i < count; i++) {
    if (!distinct || categories[i] != categories[distinct - 1])
      categories[distinct++] = categories[i];
  }
  return distinct;
}

float conch_forest_float_threshold(double threshold) {
  float nearest = (float)threshold;
  return nearest < threshold ? nextafterf(nearest, INFINITY) : nearest;
}
