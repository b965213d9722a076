// What shap.c prepares and kernel.h works on.
#pragma once

#include "backends/forest/shap/shap.h"

enum { CONCH_SHAP_LANES = 4, CONCH_SHAP_MOST_VECTORS = 128 };

// A value at each of four points.
typedef double conch_at_points __attribute__((vector_size(CONCH_SHAP_LANES * sizeof(double))));

typedef struct conch_shap_points {
  conch_at_points places, weights;
} conch_shap_points;

// An edge has the number of the node that it leads to. Edge 0 stands for none: its z and o are 1.
typedef struct conch_shap_split {
  double shares[2];        // z, on the edge to each child
  uint32_t node, earlier;  // the last edge above that is on the same feature
} conch_shap_split;

typedef struct conch_shap_tree {
  const conch_shap_split *splits;  // parents first
  const conch_shap_points *rule;
  uint32_t vectors;  // in the rule
} conch_shap_tree;

// For one edge, at the points at hand.
typedef struct conch_shap_edge {
  conch_at_points reach;    // the product of the a's down to here, and the points' weights
  conch_at_points inverse;  // 1 / a
  conch_at_points credit;   // (o - z) / a
  conch_at_points below;    // the sum of the leaves' values, each times its reach
} conch_shap_edge;

typedef struct conch_shap_scratch {
  conch_at_points *sums;  // by output and feature
  conch_shap_edge *edges;
  uint8_t *passes;  // o, by edge
} conch_shap_scratch;

// Adds a tree's part to the sums.
typedef void conch_shap_kernel(const conch_forest *forest, const conch_forest_tree *source,
                               const conch_shap_tree *tree, const void *row, bool row_in_float32,
                               const conch_shap_scratch *scratch);
conch_shap_kernel conch_shap_add_tree_plain, conch_shap_add_tree_avx2;
