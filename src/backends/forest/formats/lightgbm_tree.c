// LightGBM numbers splits and leaves apart, and writes the child that is leaf n as ~n. Here the
// splits keep their numbers, and the leaves follow them.
#include "backends/forest/formats/lightgbm_tree.h"

#include <inttypes.h>
#include <math.h>

#include "codec/number.h"

typedef enum key {
  NUM_LEAVES,
  IS_LINEAR,
  SPLIT_FEATURE,
  THRESHOLD,
  DECISION_TYPE,
  LEFT_CHILD,
  RIGHT_CHILD,
  INTERNAL_COUNT,
  LEAF_VALUE,
  LEAF_COUNT,
  NUM_CAT,
  CAT_BOUNDARIES,
  CAT_THRESHOLD,
  LEAF_CONST,
  NUM_FEATURES,
  LEAF_FEATURES,
  LEAF_COEFF,
  KEY_COUNT,
} key;
_Static_assert((int)KEY_COUNT == (int)CONCH_LIGHTGBM_KEY_COUNT, "one array per key");

static const struct {
  const char *name;
  bool holds_reals;
} keys[KEY_COUNT] = {
    [NUM_LEAVES] = {"num_leaves"},
    [IS_LINEAR] = {"is_linear"},
    [SPLIT_FEATURE] = {"split_feature"},
    [THRESHOLD] = {"threshold", true},
    [DECISION_TYPE] = {"decision_type"},
    [LEFT_CHILD] = {"left_child"},
    [RIGHT_CHILD] = {"right_child"},
    [INTERNAL_COUNT] = {"internal_count"},
    [LEAF_VALUE] = {"leaf_value", true},
    [LEAF_COUNT] = {"leaf_count"},
    [NUM_CAT] = {"num_cat"},
    [CAT_BOUNDARIES] = {"cat_boundaries"},
    [CAT_THRESHOLD] = {"cat_threshold"},
    [LEAF_CONST] = {"leaf_const", true},
    [NUM_FEATURES] = {"num_features"},
    [LEAF_FEATURES] = {"leaf_features"},
    [LEAF_COEFF] = {"leaf_coeff", true},
};

// The bits of a decision_type.
enum { CATEGORICAL = 1, DEFAULT_LEFT = 2, MISSING_ZERO = 4, MISSING_NAN = 8 };

static bool is_blank(char c) {
  return c == ' ' || c == '\t';
}

bool conch_lightgbm_next_word(conch_text *rest, conch_text *out_word) {
  size_t start = 0;
  while (start < rest->size && is_blank(rest->data[start])) start++;
  if (start == rest->size) return false;
  size_t end = start;
  while (end < rest->size && !is_blank(rest->data[end])) end++;
  *out_word = (conch_text){rest->data + start, end - start};
  *rest = (conch_text){rest->data + end, rest->size - end};
  return true;
}

static bool parse_value(conch_text word, bool is_real, double *out_value) {
  if (is_real) return conch_parse_double(word, out_value);
  int64_t integer;
  bool valid = conch_parse_int64(word, &integer) && conch_fits_32_bits(integer);
  *out_value = (double)integer;
  return valid;
}

conch_status conch_lightgbm_tree_set(conch_lightgbm_tree *tree, conch_text name,
                                     conch_text values) {
  size_t i = 0;
  while (i < KEY_COUNT && !conch_text_is(name, keys[i].name)) i++;
  if (i == KEY_COUNT) return CONCH_OK;
  if (tree->arrays[i].count) return conch_invalid("%s is given twice", keys[i].name);
  for (conch_text word; conch_lightgbm_next_word(&values, &word);) {
    double value;
    if (!parse_value(word, keys[i].holds_reals, &value)) {
      return conch_invalid("%s holds '%.*s', not %s", keys[i].name, CONCH_SHOW(word),
                           keys[i].holds_reals ? "a number" : "a 32-bit integer");
    }
    if (!conch_numbers_append(&tree->arrays[i], value)) return conch_out_of_memory();
  }
  return CONCH_OK;
}

typedef struct tree_walk {
  const conch_numbers *arrays;
  conch_forest_builder *builder;
  size_t splits, leaves;
  bool is_linear;
  size_t first_linear_leaf;
  conch_forest_span *sets;
  size_t set_count;
} tree_walk;

static int64_t integer_at(const tree_walk *walk, key array, size_t i) {
  return (int64_t)walk->arrays[array].items[i];
}

static conch_status expect(const tree_walk *walk, key array, size_t count) {
  return conch_numbers_expect(&walk->arrays[array], keys[array].name, count);
}

static conch_status check_sizes(tree_walk *walk) {
  if (walk->arrays[NUM_LEAVES].count != 1 || integer_at(walk, NUM_LEAVES, 0) < 1) {
    return conch_invalid("num_leaves is missing or not positive");
  }
  walk->leaves = (size_t)integer_at(walk, NUM_LEAVES, 0);
  walk->splits = walk->leaves - 1;
  walk->is_linear = walk->arrays[IS_LINEAR].count && integer_at(walk, IS_LINEAR, 0);
  for (key array = SPLIT_FEATURE; array <= RIGHT_CHILD; array++) {
    CONCH_TRY(expect(walk, array, walk->splits));
  }
  return expect(walk, LEAF_VALUE, walk->leaves);
}

// A set is a run of 32-bit words, with a bit for each category.
static conch_status add_set(const tree_walk *walk, size_t index) {
  int64_t start = integer_at(walk, CAT_BOUNDARIES, index);
  int64_t end = integer_at(walk, CAT_BOUNDARIES, index + 1);
  if (start < 0 || end < start || (size_t)end > walk->arrays[CAT_THRESHOLD].count) {
    return conch_invalid("cat_boundaries does not rise within cat_threshold");
  }
  size_t first = walk->builder->forest->category_count;
  for (int64_t i = start; i < end; i++) {
    uint32_t bits = (uint32_t)integer_at(walk, CAT_THRESHOLD, (size_t)i);
    for (; bits; bits &= bits - 1) {
      CONCH_TRY(conch_forest_add_category(walk->builder, (i - start) * 32 + __builtin_ctz(bits)));
    }
  }
  walk->sets[index] = conch_forest_end_set(walk->builder, first);
  return CONCH_OK;
}

static conch_status add_sets(tree_walk *walk) {
  if (!walk->arrays[NUM_CAT].count || integer_at(walk, NUM_CAT, 0) <= 0) return CONCH_OK;
  walk->set_count = (size_t)integer_at(walk, NUM_CAT, 0);
  CONCH_TRY(expect(walk, CAT_BOUNDARIES, walk->set_count + 1));
  walk->sets = conch_calloc(walk->set_count, sizeof(*walk->sets));
  if (!walk->sets) return conch_out_of_memory();
  for (size_t i = 0; i < walk->set_count; i++) CONCH_TRY(add_set(walk, i));
  return CONCH_OK;
}

static conch_status add_linear_leaves(tree_walk *walk) {
  conch_forest *forest = walk->builder->forest;
  size_t term_count = walk->arrays[LEAF_FEATURES].count, next = 0;
  CONCH_TRY(expect(walk, LEAF_CONST, walk->leaves));
  CONCH_TRY(expect(walk, NUM_FEATURES, walk->leaves));
  CONCH_TRY(expect(walk, LEAF_COEFF, term_count));
  walk->first_linear_leaf = forest->linear_leaf_count;
  for (size_t i = 0; i < walk->leaves; i++) {
    size_t count = (size_t)integer_at(walk, NUM_FEATURES, i);
    if (count > term_count - next) return conch_invalid("num_features goes beyond leaf_features");
    conch_linear_leaf leaf = {
        .intercept = walk->arrays[LEAF_CONST].items[i],
        .fallback = walk->arrays[LEAF_VALUE].items[i],
        .terms = {(uint32_t)forest->linear_term_count, (uint32_t)count},
    };
    CONCH_TRY(conch_forest_add_linear_leaf(walk->builder, leaf));
    for (size_t end = next + count; next < end; next++) {
      conch_linear_term term = {walk->arrays[LEAF_COEFF].items[next],
                                (uint32_t)integer_at(walk, LEAF_FEATURES, next)};
      CONCH_TRY(conch_forest_add_linear_term(walk->builder, term));
    }
  }
  return expect(walk, LEAF_FEATURES, next);
}

// LightGBM goes left if x <= limit, having made x zero if it is in the zero band. So a limit within
// the band acts at the edge of the band that is on its side of zero.
static double threshold_above(double limit) {
  if (isnan(limit)) return -INFINITY;
  if (limit == INFINITY) return NAN;
  if (limit >= 0) return nextafter(fmax(limit, CONCH_FOREST_ZERO_BAND), INFINITY);
  return fmin(nextafter(limit, INFINITY), -CONCH_FOREST_ZERO_BAND);
}

static void describe_numerical(double limit, int64_t type, conch_forest_node *out_node) {
  out_node->kind = CONCH_NODE_NUMERICAL;
  out_node->threshold = threshold_above(limit);
  bool zero_goes_right = 0 >= out_node->threshold;
  // With no type of missing value, NaN counts as zero.
  bool has_default = type & (MISSING_ZERO | MISSING_NAN);
  out_node->missing_right = has_default ? !(type & DEFAULT_LEFT) : zero_goes_right;
  out_node->zero_is_missing = (type & MISSING_ZERO) && out_node->missing_right != zero_goes_right;
}

// A split that does not exist must not pass for a leaf.
static int64_t child_id(const tree_walk *walk, int64_t child) {
  if (child < 0) return (int64_t)walk->splits + ~child;
  return (size_t)child < walk->splits ? child : child + (int64_t)walk->leaves;
}

static conch_status describe_split(const tree_walk *walk, size_t id, conch_forest_node *out_node,
                                   int64_t out_children[2]) {
  int64_t type = integer_at(walk, DECISION_TYPE, id);
  double threshold = walk->arrays[THRESHOLD].items[id];
  if (type < 0 || type >= MISSING_ZERO + MISSING_NAN) {
    return conch_invalid("its decision_type %" PRId64 " is unknown", type);
  }
  out_node->feature = (uint32_t)integer_at(walk, SPLIT_FEATURE, id);
  // LightGBM sends a set's members left and all else right, so its children change places.
  bool is_categorical = type & CATEGORICAL;
  out_children[is_categorical] = child_id(walk, integer_at(walk, LEFT_CHILD, id));
  out_children[!is_categorical] = child_id(walk, integer_at(walk, RIGHT_CHILD, id));
  if (!is_categorical) {
    describe_numerical(threshold, type, out_node);
  } else if (walk->sets && threshold >= 0 && threshold < (double)walk->set_count) {
    out_node->kind = CONCH_NODE_CATEGORICAL;
    out_node->categories = walk->sets[(size_t)threshold];
  } else {
    return conch_invalid("its threshold names none of the tree's %zu sets of categories",
                         walk->set_count);
  }
  return CONCH_OK;
}

static float cover_at(const conch_numbers *counts, size_t i) {
  return i < counts->count ? (float)counts->items[i] : NAN;
}

static conch_status describe_node(void *context, size_t id, conch_forest_node *out_node,
                                  int64_t out_children[2]) {
  const tree_walk *walk = context;
  if (id < walk->splits) {
    out_node->cover = cover_at(&walk->arrays[INTERNAL_COUNT], id);
    return describe_split(walk, id, out_node, out_children);
  }
  size_t leaf = id - walk->splits;
  out_node->leaf_number = (uint32_t)leaf;
  out_node->cover = cover_at(&walk->arrays[LEAF_COUNT], leaf);
  if (walk->is_linear) {
    out_node->linear = (uint32_t)(walk->first_linear_leaf + leaf);
  } else {
    out_node->value = walk->arrays[LEAF_VALUE].items[leaf];
  }
  return CONCH_OK;
}

static conch_status add_tree(tree_walk *walk) {
  CONCH_TRY(check_sizes(walk));
  CONCH_TRY(add_sets(walk));
  if (walk->is_linear) CONCH_TRY(add_linear_leaves(walk));
  conch_tree_source source = {
      .node_count = walk->splits + walk->leaves,
      .leaf_kind = walk->is_linear ? CONCH_LEAF_LINEAR : CONCH_LEAF_SCALAR,
      .describe = describe_node,
      .context = walk,
  };
  return conch_forest_add_tree(walk->builder, &source);
}

conch_status conch_lightgbm_add_tree(conch_lightgbm_tree *tree, conch_forest_builder *builder) {
  tree_walk walk = {.arrays = tree->arrays, .builder = builder};
  conch_status status = add_tree(&walk);
  conch_free(walk.sets);
  for (size_t i = 0; i < KEY_COUNT; i++) tree->arrays[i].count = 0;
  return status;
}
