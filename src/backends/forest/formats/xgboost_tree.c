#include "backends/forest/formats/xgboost_tree.h"

#include <inttypes.h>
#include <math.h>

#include "backends/forest/formats/xgboost.h"

// XGBoost holds categories as float32, and ignores those that it cannot tell from their neighbours.
enum { CATEGORY_LIMIT = 1 << 24 };

const conch_xgboost_array_kind conch_xgboost_arrays[CONCH_XGBOOST_ARRAY_COUNT] = {
    [CONCH_XGBOOST_LEFT] = {"left_children"},
    [CONCH_XGBOOST_RIGHT] = {"right_children"},
    [CONCH_XGBOOST_FEATURES] = {"split_indices"},
    [CONCH_XGBOOST_DEFAULT_LEFT] = {"default_left"},
    [CONCH_XGBOOST_CONDITIONS] = {"split_conditions", true},
    [CONCH_XGBOOST_SPLIT_TYPES] = {"split_type"},
    [CONCH_XGBOOST_HESSIANS] = {"sum_hessian", true},
    [CONCH_XGBOOST_SET_NODES] = {"categories_nodes"},
    [CONCH_XGBOOST_SET_STARTS] = {"categories_segments"},
    [CONCH_XGBOOST_SET_SIZES] = {"categories_sizes"},
    [CONCH_XGBOOST_CATEGORIES] = {"categories"},
    [CONCH_XGBOOST_LEAF_WEIGHTS] = {"leaf_weights", true},
    [CONCH_XGBOOST_BASE_WEIGHTS] = {"base_weights", true},
};

typedef struct tree_walk {
  const conch_xgboost_tree *tree;
  conch_forest_builder *builder;
  conch_forest_span *sets;  // by node; NULL if the tree has none
  // What no leaf has taken yet. If leaves could share values, a small file could fill any memory.
  size_t leaf_values_left;
} tree_walk;

static int64_t integer_at(const conch_xgboost_tree *tree, conch_xgboost_array array, size_t i) {
  return (int64_t)tree->arrays[array].items[i];
}

static conch_status expect(const conch_xgboost_tree *tree, conch_xgboost_array array,
                           size_t count) {
  return conch_numbers_expect(&tree->arrays[array], conch_xgboost_arrays[array].key, count);
}

static conch_status check_sizes(const conch_xgboost_tree *tree) {
  size_t nodes = tree->arrays[CONCH_XGBOOST_LEFT].count;
  for (conch_xgboost_array array = CONCH_XGBOOST_RIGHT; array <= CONCH_XGBOOST_HESSIANS; array++) {
    bool is_optional = array >= CONCH_XGBOOST_SPLIT_TYPES;
    if (!is_optional || tree->arrays[array].count) CONCH_TRY(expect(tree, array, nodes));
  }
  size_t sets = tree->arrays[CONCH_XGBOOST_SET_NODES].count;
  CONCH_TRY(expect(tree, CONCH_XGBOOST_SET_STARTS, sets));
  return expect(tree, CONCH_XGBOOST_SET_SIZES, sets);
}

static conch_status add_sets(tree_walk *walk) {
  const conch_xgboost_tree *tree = walk->tree;
  int64_t nodes = (int64_t)tree->arrays[CONCH_XGBOOST_LEFT].count;
  int64_t total = (int64_t)tree->arrays[CONCH_XGBOOST_CATEGORIES].count, left = total;
  walk->sets = conch_calloc((size_t)nodes, sizeof(*walk->sets));
  if (!walk->sets) return conch_out_of_memory();
  for (size_t i = 0; i < tree->arrays[CONCH_XGBOOST_SET_NODES].count; i++) {
    int64_t node = integer_at(tree, CONCH_XGBOOST_SET_NODES, i);
    int64_t start = integer_at(tree, CONCH_XGBOOST_SET_STARTS, i);
    int64_t size = integer_at(tree, CONCH_XGBOOST_SET_SIZES, i);
    if (node < 0 || node >= nodes) {
      return conch_invalid("categories_nodes names node %" PRId64 ", which does not exist", node);
    }
    if (start < 0 || size < 0 || start + size > total || (left -= size) < 0) {
      return conch_invalid("node %" PRId64 ": its categories are not in the tree's list", node);
    }
    size_t first = walk->builder->forest->category_count;
    for (int64_t j = start; j < start + size; j++) {
      int64_t category = integer_at(tree, CONCH_XGBOOST_CATEGORIES, (size_t)j);
      if (category < CATEGORY_LIMIT) CONCH_TRY(conch_forest_add_category(walk->builder, category));
    }
    walk->sets[node] = conch_forest_end_set(walk->builder, first);
  }
  return CONCH_OK;
}

// From XGBoost 3.2 leaves have a table of their own, and a leaf's right child is its row there.
static conch_xgboost_array leaf_table(const conch_xgboost_tree *tree) {
  return tree->arrays[CONCH_XGBOOST_LEAF_WEIGHTS].count ? CONCH_XGBOOST_LEAF_WEIGHTS
                                                        : CONCH_XGBOOST_BASE_WEIGHTS;
}

static conch_status describe_vector_leaf(tree_walk *walk, size_t id, conch_forest_node *out_node) {
  conch_xgboost_array table = leaf_table(walk->tree);
  const conch_numbers *values = &walk->tree->arrays[table];
  size_t size = (size_t)walk->tree->leaf_size, row = id;
  if (table == CONCH_XGBOOST_LEAF_WEIGHTS) {
    row = (size_t)integer_at(walk->tree, CONCH_XGBOOST_RIGHT, id);
  }
  if (row >= values->count / size || size > walk->leaf_values_left) {
    return conch_invalid("its %zu values are not in %s", size, conch_xgboost_arrays[table].key);
  }
  walk->leaf_values_left -= size;
  out_node->values.first = (uint32_t)walk->builder->forest->leaf_value_count;
  out_node->values.count = (uint32_t)size;
  for (size_t k = 0; k < size; k++) {
    CONCH_TRY(conch_forest_add_leaf_value(walk->builder, values->items[row * size + k]));
  }
  return CONCH_OK;
}

static conch_status describe_node(void *context, size_t id, conch_forest_node *out_node,
                                  int64_t out_children[2]) {
  tree_walk *walk = context;
  const conch_xgboost_tree *tree = walk->tree;
  const conch_numbers *hessians = &tree->arrays[CONCH_XGBOOST_HESSIANS];
  float condition = (float)tree->arrays[CONCH_XGBOOST_CONDITIONS].items[id];
  out_node->cover = hessians->count ? (float)hessians->items[id] : NAN;
  out_children[0] = integer_at(tree, CONCH_XGBOOST_LEFT, id);
  out_children[1] = integer_at(tree, CONCH_XGBOOST_RIGHT, id);
  if (out_children[0] == -1) {
    if (tree->leaf_size > 1) return describe_vector_leaf(walk, id, out_node);
    out_node->value = condition;
    return CONCH_OK;
  }
  out_node->feature = (uint32_t)integer_at(tree, CONCH_XGBOOST_FEATURES, id);
  out_node->missing_right = !integer_at(tree, CONCH_XGBOOST_DEFAULT_LEFT, id);
  int64_t type = 0;
  if (tree->arrays[CONCH_XGBOOST_SPLIT_TYPES].count) {
    type = integer_at(tree, CONCH_XGBOOST_SPLIT_TYPES, id);
  }
  if (type == 0) {
    out_node->kind = CONCH_NODE_NUMERICAL;
    out_node->threshold = conch_xgboost_threshold(condition);
  } else if (type == 1) {
    out_node->kind = CONCH_NODE_CATEGORICAL;
    if (walk->sets) out_node->categories = walk->sets[id];
  } else {
    return conch_invalid("its split_type %" PRId64 " is unknown", type);
  }
  return CONCH_OK;
}

conch_status conch_xgboost_add_tree(const conch_xgboost_tree *tree, conch_forest_builder *builder) {
  CONCH_TRY(check_sizes(tree));
  tree_walk walk = {tree, builder, .leaf_values_left = tree->arrays[leaf_table(tree)].count};
  conch_tree_source source = {
      .node_count = tree->arrays[CONCH_XGBOOST_LEFT].count,
      .leaf_kind = tree->leaf_size > 1 ? CONCH_LEAF_VECTOR : CONCH_LEAF_SCALAR,
      .describe = describe_node,
      .context = &walk,
  };
  conch_status status = tree->arrays[CONCH_XGBOOST_SET_NODES].count ? add_sets(&walk) : CONCH_OK;
  if (!status) status = conch_forest_add_tree(builder, &source);
  conch_free(walk.sets);
  return status;
}
