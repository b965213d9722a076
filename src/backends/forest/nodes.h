// The items of a forest's arrays (forest.h). Kernels read them as they are, so they hold no bool.
#pragma once

// LightGBM takes magnitudes up to this for zero. Thresholds already allow for it.
#define CONCH_FOREST_ZERO_BAND ((double)1e-35f)

typedef enum conch_node_kind {
  CONCH_NODE_LEAF,
  CONCH_NODE_NUMERICAL,    // x >= threshold
  CONCH_NODE_CATEGORICAL,  // the category of x (category.h) is in the set
} conch_node_kind;

// Consecutive items of one of the forest's arrays.
typedef struct conch_forest_span {
  unsigned first, count;
} conch_forest_span;

typedef struct conch_forest_node {
  union {
    // May be infinite, or NaN for a test that is never true. If the forest rounds its inputs, it is
    // a float32; if not, a float32 x passes it just when x passes conch_forest_float_threshold().
    double threshold;
    conch_forest_span categories;  // rising and distinct; may be empty
    double value;                  // of a scalar leaf
    conch_forest_span values;      // of a vector leaf: one per output
    unsigned linear;               // of a linear leaf: its index in `linear_leaves`
  };
  union {
    unsigned feature;
    unsigned leaf_number;  // as the trainer knows it
  };
  unsigned left;  // counted from the tree's root
  // The training weight that reached the node: its sum of hessians, or else its count of rows.
  // NaN if the file does not say.
  float cover;
  unsigned char kind;  // a conch_node_kind
  // A missing value skips the test. NaN is always missing.
  unsigned char missing_right;
  // So is |x| <= CONCH_FOREST_ZERO_BAND. Only on numerical splits, and only where it matters.
  unsigned char zero_is_missing;
} conch_forest_node;

typedef enum conch_leaf_kind {
  CONCH_LEAF_SCALAR,  // adds `value` to the tree's output
  CONCH_LEAF_VECTOR,  // adds `values` to all outputs
  CONCH_LEAF_LINEAR,  // adds a linear function of the row to the tree's output
} conch_leaf_kind;

typedef struct conch_forest_tree {
  unsigned first_node, node_count;  // a tree has (node_count + 1) / 2 leaves
  unsigned depth;                   // splits on its longest path: 0 for a lone leaf; no limit
  unsigned output;                  // 0 with vector leaves
  unsigned round;                   // of boosting; never falls from one tree to the next
  conch_leaf_kind leaf_kind;
} conch_forest_tree;

typedef struct conch_linear_term {
  double coefficient;
  unsigned feature;
} conch_linear_term;

// The intercept plus each term in turn, in float64, with inputs in the zero band taken as zero.
typedef struct conch_linear_leaf {
  double intercept;
  double fallback;  // the leaf's value if any of its terms' features is NaN
  conch_forest_span terms;
} conch_linear_leaf;
