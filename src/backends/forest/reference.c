#include "backends/forest/reference.h"

#include <math.h>

static bool is_in_set(const conch_forest *forest, conch_forest_span set, double x) {
  if (x < forest->lowest_category || x >= 0x1p31) return false;
  uint32_t category = (uint32_t)(int32_t)x;
  uint32_t low = set.first, high = set.first + set.count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    if (forest->categories[middle] == category) return true;
    if (forest->categories[middle] < category) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return false;
}

bool conch_forest_goes_right(const conch_forest *forest, const conch_forest_node *split, double x) {
  if (forest->rounds_inputs) x = (float)x;
  if (isnan(x) || (split->zero_is_missing && fabs(x) <= CONCH_FOREST_ZERO_BAND)) {
    return split->missing_right;
  }
  if (split->kind == CONCH_NODE_CATEGORICAL) return is_in_set(forest, split->categories, x);
  return x >= split->threshold;
}

const conch_forest_node *conch_forest_find_leaf(const conch_forest *forest,
                                                const conch_forest_tree *tree, const double *row) {
  const conch_forest_node *root = forest->nodes + tree->first_node, *node = root;
  while (node->kind != CONCH_NODE_LEAF) {
    node = root + node->left + conch_forest_goes_right(forest, node, row[node->feature]);
  }
  return node;
}

double conch_forest_linear_value(const conch_forest *forest, const conch_linear_leaf *leaf,
                                 const double *row) {
  double sum = leaf->constant;
  for (uint32_t i = 0; i < leaf->terms.count; i++) {
    const conch_linear_term *term = &forest->linear_terms[leaf->terms.first + i];
    double x = row[term->feature];
    if (isnan(x)) return leaf->fallback;
    sum += term->coefficient * (fabs(x) <= CONCH_FOREST_ZERO_BAND ? 0 : x);
  }
  return sum;
}

static void add(const conch_forest *forest, double *margin, double value) {
  *margin = forest->sums_in_float32 ? (float)*margin + (float)value : *margin + value;
}

void conch_forest_reference_margins(const conch_forest *forest, const double *row,
                                    double *out_margins) {
  for (uint32_t k = 0; k < forest->output_count; k++) out_margins[k] = forest->base_margins[k];
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    const conch_forest_node *leaf = conch_forest_find_leaf(forest, tree, row);
    switch (tree->leaf_kind) {
    case CONCH_LEAF_SCALAR: add(forest, &out_margins[tree->output], leaf->value); break;
    case CONCH_LEAF_VECTOR:
      for (uint32_t k = 0; k < forest->output_count; k++) {
        add(forest, &out_margins[k], forest->leaf_values[leaf->values.first + k]);
      }
      break;
    case CONCH_LEAF_LINEAR:
      add(forest, &out_margins[tree->output],
          conch_forest_linear_value(forest, &forest->linear_leaves[leaf->linear], row));
      break;
    }
  }
}
