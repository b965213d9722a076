// Makes a valid forest from trees as a file describes them. A reader sets the forest's plain fields
// itself, and adds everything else through these functions.
#pragma once

#include <stdint.h>

#include "backends/forest/forest.h"
#include "base/status.h"

typedef struct conch_forest_builder {
  conch_forest *forest;
  size_t tree_capacity, node_capacity, category_capacity, leaf_value_capacity;
  size_t linear_leaf_capacity, linear_term_capacity;
  // For the tree being added: the file's number for each placed node, and which are placed.
  uint32_t *ids;
  bool *placed;
  size_t id_capacity, placed_capacity;
} conch_forest_builder;

// A tree in its file's numbering, with the root at 0.
typedef struct conch_tree_source {
  size_t node_count;
  conch_leaf_kind leaf_kind;
  // Called only for nodes that the root reaches, once each. Fills in the node, but for `left`,
  // and gives a split's children, left then right, which need not be valid. The node comes as a
  // leaf of no value whose number is `id`.
  conch_status (*describe)(void *context, size_t id, conch_forest_node *out_node,
                           int64_t out_children[2]);
  void *context;
} conch_tree_source;

conch_status conch_forest_builder_init(conch_forest_builder *builder);
// Frees what the builder holds, the forest too if it was not finished.
void conch_forest_builder_clear(conch_forest_builder *builder);

// Checks the counts, and makes the base margins, which start at zero.
conch_status conch_forest_set_shape(conch_forest_builder *builder, int64_t features,
                                    int64_t outputs);
// Copies the names. There must be one per feature, so the shape comes first.
conch_status conch_forest_set_names(conch_forest_builder *builder, const conch_text *names,
                                    size_t count);

// Refuses cycles and shared subtrees. The tree's `output` and `round` are left to the reader.
conch_status conch_forest_add_tree(conch_forest_builder *builder, const conch_tree_source *source);

// These append to the forest's arrays. A set is the categories added since `first`.
conch_status conch_forest_add_category(conch_forest_builder *builder, int64_t category);
// For a forest with CONCH_EXACT_CATEGORIES. NaN equals nothing, so it is left out.
conch_status conch_forest_add_exact_category(conch_forest_builder *builder, double value);
conch_forest_span conch_forest_end_set(conch_forest_builder *builder, size_t first);
conch_status conch_forest_add_leaf_value(conch_forest_builder *builder, double value);
conch_status conch_forest_add_linear_term(conch_forest_builder *builder, conch_linear_term term);
conch_status conch_forest_add_linear_leaf(conch_forest_builder *builder, conch_linear_leaf leaf);

// Multiplies the scalar and vector leaves by one weight, or by one for each output.
void conch_forest_weigh_leaves(conch_forest *forest, const double *weights, size_t count);
// Gives each split the covers of its leaves.
void conch_forest_sum_covers(conch_forest *forest, const conch_forest_tree *tree);

// Checks what could not be known tree by tree, and hands the forest over.
conch_status conch_forest_finish(conch_forest_builder *builder, conch_forest **out_forest);
