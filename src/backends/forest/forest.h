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

#include "base/arena.h"
#include "base/text.h"

enum {
  CONCH_FOREST_MAX_FEATURES = 1 << 24,
  CONCH_FOREST_MAX_OUTPUTS = 1 << 16,
  CONCH_FOREST_MAX_NODES = INT32_MAX,  // in all trees together
};

// LightGBM takes magnitudes up to this for zero. Thresholds already allow for it.
#define CONCH_FOREST_ZERO_BAND ((double)1e-35f)

typedef enum conch_node_kind {
  CONCH_NODE_LEAF,
  CONCH_NODE_NUMERICAL,    // x >= threshold
  CONCH_NODE_CATEGORICAL,  // x >= the forest's lowest_category, and trunc(x) is in the set
} conch_node_kind;

// Consecutive items of one of the forest's arrays.
typedef struct conch_forest_span {
  uint32_t first, count;
} conch_forest_span;

typedef struct conch_forest_node {
  union {
    // May be infinite, or NaN for a test that is never true. If the forest rounds its inputs, it is
    // a float32; if not, a float32 x passes it just when x passes conch_forest_float_threshold().
    double threshold;
    conch_forest_span categories;  // rising and distinct; may be empty
    double value;                  // of a scalar leaf
    conch_forest_span values;      // of a vector leaf: one per output
    uint32_t linear;               // of a linear leaf: its index in `linear_leaves`
  };
  uint32_t feature;
  uint32_t left;  // counted from the tree's root
  // The training weight that reached the node: its sum of hessians, or else its count of rows.
  // NaN if the file does not say.
  float cover;
  uint8_t kind;  // a conch_node_kind
  // A missing value skips the test. NaN is always missing.
  bool missing_right;
  // So is |x| <= CONCH_FOREST_ZERO_BAND. Only on numerical splits, and only where it matters.
  bool zero_is_missing;
} conch_forest_node;

typedef enum conch_leaf_kind {
  CONCH_LEAF_SCALAR,  // adds `value` to the tree's output
  CONCH_LEAF_VECTOR,  // adds `values` to all outputs
  CONCH_LEAF_LINEAR,  // adds a linear function of the row to the tree's output
} conch_leaf_kind;

typedef struct conch_forest_tree {
  uint32_t first_node, node_count;  // a tree has (node_count + 1) / 2 leaves
  uint32_t depth;                   // splits on its longest path: 0 for a lone leaf; no limit
  uint32_t output;                  // 0 with vector leaves
  uint32_t round;                   // of boosting; never falls from one tree to the next
  conch_leaf_kind leaf_kind;
} conch_forest_tree;

typedef struct conch_linear_term {
  double coefficient;
  uint32_t feature;
} conch_linear_term;

// The constant plus each term in turn, in float64, with inputs in the zero band taken as zero.
typedef struct conch_linear_leaf {
  double constant;
  double fallback;  // the leaf's value if any of its terms' features is NaN
  conch_forest_span terms;
} conch_linear_leaf;

// What turns a row's margins m into predictions (link.h).
typedef enum conch_forest_link {
  CONCH_LINK_IDENTITY,
  CONCH_LINK_SIGMOID,  // 1 / (1 + exp(-sigmoid_scale * m))
  CONCH_LINK_EXP,
  CONCH_LINK_SOFTPLUS,       // log(1 + exp(m))
  CONCH_LINK_SIGNED_SQUARE,  // sign(m) * m * m
  CONCH_LINK_STEP,           // 1 if m > 0, else 0
  CONCH_LINK_SOFTMAX,
  CONCH_LINK_SORT,        // the row in rising order
  CONCH_LINK_EXPECTILES,  // m[0], then a running sum of 1e-6 + softplus(m[j])
} conch_forest_link;

typedef struct conch_forest {
  conch_arena arena;  // holds the forest, `base_margins` and the names; the other arrays are heap

  uint32_t feature_count, output_count;  // both at least 1
  // Inputs are rounded to float32 before any test (XGBoost).
  bool rounds_inputs;
  // Margins are summed in float32 (XGBoost), and base margins and leaves are float32 values.
  // Otherwise they are summed in float64. Either way the order is base margin, then tree by tree.
  bool sums_in_float32;
  // The least value that names a category: 0, or just above -1 where -0.5 is category 0 (LightGBM).
  double lowest_category;
  double *base_margins;  // one per output

  conch_forest_tree *trees;  // may be none
  conch_forest_node *nodes;
  uint32_t *categories;  // each below 2^31
  double *leaf_values;
  conch_linear_leaf *linear_leaves;
  conch_linear_term *linear_terms;
  size_t tree_count, node_count, category_count, leaf_value_count;
  size_t linear_leaf_count, linear_term_count;

  // The rest has no effect on margins.
  uint32_t round_count;
  uint32_t best_round_count;  // where early stopping would end; 0 if the file does not say
  bool averages_rounds;       // margins are divided by round_count before the link
  conch_forest_link link;
  double sigmoid_scale;
  bool outputs_are_classes;   // rather than separate targets
  bool predicts_class;        // the trainer answers with the best class, not with the link's values
  conch_text *feature_names;  // feature_count of them, or NULL
  bool recodes_categories;  // the trainer turned a table's categories into codes; callers must too
  conch_text unknown_key;   // the first in the file that its reader skipped unknowingly, if any
} conch_forest;

// `forest` may be NULL.
void conch_forest_free(conch_forest *forest);

// Drops the trees of later rounds. `rounds` is at least 1.
void conch_forest_keep_rounds(conch_forest *forest, uint32_t rounds);

// The least float32 that is not below `threshold`, which may be infinite. NaN stays NaN.
float conch_forest_float_threshold(double threshold);
