// The one source of conch_shap_kernel, for each level that includes it.
#pragma once

#include <math.h>

#include "backends/forest/shap/layout.h"
#include "backends/forest/walk_row.h"

// A tree's splits are in the order of their children, so split i has the edges 2 i + 1 and 2 i + 2.
FUNCTION void follow_row(const conch_forest *forest, const conch_forest_tree *source,
                         const conch_shap_tree *tree, const void *row, bool single,
                         uint8_t *restrict out_passes) {
  const conch_forest_node *nodes = forest->nodes + source->first_node;
  bool rounds = forest->rounds_inputs && !single;
  out_passes[0] = 1;
  for (uint32_t i = 0; i < source->node_count / 2; i++) {
    const conch_forest_node *node = &nodes[tree->splits[i].node];
    double x = conch_round_value(rounds, conch_load_value(single, row, node->feature));
    bool right = (x >= node->threshold) | (isnan(x) & node->missing_right);
    if (CONCH_UNLIKELY(node->kind != CONCH_NODE_NUMERICAL || node->zero_is_missing))
      right = goes_right(*node, forest->categories, forest->lowest_category, x);
    uint8_t so_far = out_passes[tree->splits[i].earlier];
    out_passes[2 * i + 1] = so_far & !right;
    out_passes[2 * i + 2] = so_far & right;
  }
}

FUNCTION void pass_down(const conch_shap_split *splits, uint32_t count,
                        const conch_shap_points *points, const uint8_t *passes,
                        conch_shap_edge *edges) {
  const conch_at_points zero = {0}, places = points->places;
  edges[0].reach = points->weights;
  edges[0].inverse = zero + 1;
  edges[0].credit = zero;
  for (size_t i = 0; i < count; i++) {
    conch_at_points without = edges[splits[i].node].reach * edges[splits[i].earlier].inverse;
    UNROLL for (size_t side = 0; side < 2; side++) {
      conch_shap_edge *edge = &edges[2 * i + 1 + side];
      double share = splits[i].shares[side], gain = passes[2 * i + 1 + side] - share;
      conch_at_points a = share + gain * places, inverse = 1 / a;
      edge->reach = without * a;
      edge->inverse = inverse;
      edge->credit = gain * inverse;
    }
  }
}

FUNCTION void pass_up(const conch_forest *forest, const conch_forest_tree *source,
                      const conch_shap_split *splits, uint32_t output, bool vector_leaves,
                      conch_shap_edge *edges, conch_at_points *sums) {
  const conch_forest_node *nodes = forest->nodes + source->first_node;
  // Splits get a value too, which spares a branch. Theirs is replaced before it is read.
  for (size_t i = 1; i < source->node_count; i++) {
    if (vector_leaves && nodes[i].kind != CONCH_NODE_LEAF) continue;
    double value =
        vector_leaves ? forest->leaf_values[nodes[i].values.first + output] : nodes[i].value;
    edges[i].below = edges[i].reach * value;
  }
  for (size_t i = source->node_count / 2; i-- > 0;) {
    const conch_shap_edge *left = &edges[2 * i + 1], *right = left + 1;
    conch_at_points earlier = edges[splits[i].earlier].credit;
    sums[nodes[splits[i].node].feature] +=
        left->below * (left->credit - earlier) + right->below * (right->credit - earlier);
    edges[splits[i].node].below = left->below + right->below;
  }
}

FUNCTION void add_tree(const conch_forest *forest, const conch_forest_tree *source,
                       const conch_shap_tree *tree, const void *row, bool row_in_float32,
                       const conch_shap_scratch *scratch) {
  size_t features = forest->feature_count;
  if (row_in_float32) {
    follow_row(forest, source, tree, row, true, scratch->passes);
  } else {
    follow_row(forest, source, tree, row, false, scratch->passes);
  }
  for (uint32_t v = 0; v < tree->vectors; v++) {
    pass_down(tree->splits, source->node_count / 2, &tree->rule[v], scratch->passes,
              scratch->edges);
    if (source->leaf_kind == CONCH_LEAF_SCALAR) {
      pass_up(forest, source, tree->splits, 0, false, scratch->edges,
              scratch->sums + source->output * features);
      continue;
    }
    for (uint32_t k = 0; k < forest->output_count; k++)
      pass_up(forest, source, tree->splits, k, true, scratch->edges, scratch->sums + k * features);
  }
}
