// A decision forest, in one form whoever trained it. Readers fold each trainer's conventions into
// it exactly, so nothing that evaluates a forest needs to know where it came from; reference.h says
// what it means. It is validated when built (formats/builder.h), and then only read, from any
// thread.
//
// A tree's nodes are consecutive and in breadth-first order, so the root is first, children follow
// their parent, and siblings are adjacent. Every node is reached exactly once.
//
//         0            index   0    1    2    3    4
//        / \           left    1    3   leaf leaf leaf       right = left + 1
//       1   2
//      / \             A split sends a row right if its test is true.
//     3   4
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backends/forest/answer_rule.h"
#include "backends/forest/nodes.h"
#include "base/arena.h"
#include "base/text.h"

enum {
  CONCH_FOREST_MAX_FEATURES = 1 << 24,
  CONCH_FOREST_MAX_OUTPUTS = 1 << 16,
  CONCH_FOREST_MAX_NODES = INT32_MAX,  // in all trees together
};

// The tensors of the ONNX graph that a forest came from. A name is empty if the graph lacks it.
typedef struct conch_forest_graph {
  conch_text input, scores, label;
  bool scores_are_maps, takes_any_rows, scores_are_float64;
  size_t class_count;  // 0 for a regressor
  int64_t *label_numbers;
  conch_text *label_texts;    // or else these
  double second_class_above;  // with two classes, the last margin decides
} conch_forest_graph;

typedef struct conch_forest {
  conch_arena arena;  // holds the forest, `base_margins` and the names; the other arrays are heap

  uint32_t feature_count, output_count;  // both at least 1
  // Inputs are rounded to float32 before any test (XGBoost).
  bool rounds_inputs;
  // Margins are summed in float32 (XGBoost), and base margins and leaves are float32 values.
  // Otherwise they are summed in float64. Either way the order is base margin, then tree by tree.
  bool sums_in_float32;
  // The least value that names a category: 0, or just above -1 where -0.5 is category 0 (LightGBM).
  // Or CONCH_EXACT_CATEGORIES (ONNX).
  double lowest_category;
  double *base_margins;  // one per output

  conch_forest_tree *trees;  // may be none
  conch_forest_node *nodes;
  uint32_t *categories;
  double *leaf_values;
  conch_linear_leaf *linear_leaves;
  conch_linear_term *linear_terms;
  size_t tree_count, node_count, category_count, leaf_value_count;
  size_t linear_leaf_count, linear_term_count;

  // The rest has no effect on margins.
  uint32_t round_count;
  uint32_t best_round_count;  // where early stopping would end; 0 if the file does not say
  bool averages_rounds;       // margins are divided by round_count before the link
  bool margins_are_averages;  // and the trainer's own margins are divided too
  bool leaves_are_divided;    // for an average over all trees, so none may be dropped
  conch_forest_link link;
  double link_scale;
  bool outputs_are_classes;   // rather than separate targets
  bool predicts_class;        // the trainer answers with the best class, not with the link's values
  conch_text *feature_names;  // feature_count of them, or NULL
  // If the trainer turned a table's categories into codes, as callers must too: JSON, with the
  // values of each feature under "by_feature", or of each categorical column under "by_column".
  conch_text category_names;
  conch_forest_graph *graph;  // NULL for other formats
  const char *format;
  conch_text unknown_key;  // the first in the file that its reader skipped unknowingly, if any
} conch_forest;

// `forest` may be NULL.
void conch_forest_free(conch_forest *forest);

// Drops the trees of later rounds. `rounds` is at least 1.
void conch_forest_keep_rounds(conch_forest *forest, uint32_t rounds);

// Sorts them and drops the repeats. Returns how many are left.
size_t conch_forest_sort_categories(uint32_t *categories, size_t count);

// The least float32 that is not below `threshold`, which may be infinite. NaN stays NaN.
float conch_forest_float_threshold(double threshold);
