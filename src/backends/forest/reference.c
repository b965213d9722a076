#include "backends/forest/reference.h"

#include "backends/forest/walk_row.h"

static void add(const conch_forest *forest, double *margin, double value) {
  *margin = forest->sums_in_float32 ? (float)*margin + (float)value : *margin + value;
}

void conch_forest_reference_margins(const conch_forest *forest, const double *row,
                                    double *out_margins) {
  for (uint32_t k = 0; k < forest->output_count; k++) out_margins[k] = forest->base_margins[k];
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    conch_forest_node leaf =
        conch_find_leaf(forest->nodes + tree->first_node, forest->categories,
                        forest->lowest_category, forest->rounds_inputs, false, row);
    switch (tree->leaf_kind) {
    case CONCH_LEAF_SCALAR: add(forest, &out_margins[tree->output], leaf.value); break;
    case CONCH_LEAF_VECTOR:
      for (uint32_t k = 0; k < forest->output_count; k++) {
        add(forest, &out_margins[k], forest->leaf_values[leaf.values.first + k]);
      }
      break;
    case CONCH_LEAF_LINEAR:
      add(forest, &out_margins[tree->output],
          conch_linear_value(&forest->linear_leaves[leaf.linear], forest->linear_terms, false,
                             row));
      break;
    }
  }
}
