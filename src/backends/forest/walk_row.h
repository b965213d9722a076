// One row's way through one tree, in the kernel dialect: the one source for reference.h and for a
// device. A row holds float32 values if `single`, or else float64.
#pragma once

#include "backends/forest/category.h"
#include "backends/forest/nodes.h"
#include "backends/forest/values.h"

FUNCTION bool is_in_set(const GLOBAL u32 *categories, conch_forest_span set, u32 category) {
  u32 low = set.first, high = set.first + set.count;
  while (low < high) {
    u32 middle = low + (high - low) / 2;
    if (categories[middle] == category) return true;
    if (categories[middle] < category) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return false;
}

FUNCTION bool goes_right(conch_forest_node split, const GLOBAL u32 *categories, f64 lowest_category,
                         f64 x) {
  if (x != x || (split.zero_is_missing && abs_f64(x) <= CONCH_FOREST_ZERO_BAND)) {
    return split.missing_right;
  }
  if (split.kind == CONCH_NODE_NUMERICAL) return x >= split.threshold;
  return is_in_set(categories, split.categories, conch_category_of(x, lowest_category));
}

FUNCTION conch_forest_node conch_find_leaf(const GLOBAL conch_forest_node *root,
                                           const GLOBAL u32 *categories, f64 lowest_category,
                                           bool rounds_inputs, bool single,
                                           const GLOBAL void *row) {
  conch_forest_node node = *root;
  while (node.kind != CONCH_NODE_LEAF) {
    f64 x = conch_round_value(rounds_inputs, conch_load_value(single, row, node.feature));
    node = root[node.left + goes_right(node, categories, lowest_category, x)];
  }
  return node;
}

FUNCTION f64 conch_linear_value(const GLOBAL conch_linear_leaf *leaf,
                                const GLOBAL conch_linear_term *terms, bool single,
                                const GLOBAL void *row) {
  f64 sum = leaf->intercept;
  for (u32 i = leaf->terms.first; i < leaf->terms.first + leaf->terms.count; i++) {
    f64 x = conch_load_value(single, row, terms[i].feature);
    if (x != x) return leaf->fallback;
    sum += terms[i].coefficient * (abs_f64(x) <= CONCH_FOREST_ZERO_BAND ? 0 : x);
  }
  return sum;
}
