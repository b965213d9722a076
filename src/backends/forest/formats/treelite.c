// Treelite's checkpoint, version 4: a header and then the trees, as little-endian fields without
// names or padding. An array is a 64-bit count and its items.
#include <inttypes.h>
#include <math.h>

#include "backends/forest/category.h"
#include "backends/forest/formats/draft.h"
#include "backends/forest/formats/formats.h"

enum { FLOAT32 = 2, FLOAT64 = 3 };
enum { LEAF, NUMERICAL, CATEGORICAL };
enum { EQUAL = 1, BELOW, AT_MOST, ABOVE, AT_LEAST };
enum { ALL = -1 };  // in place of a tree's target or class

static const struct {
  const char *name;
  conch_forest_link link;
} postprocessors[] = {
    {"exponential", CONCH_LINK_EXP},
    {"exponential_standard_ratio", CONCH_LINK_EXP},
    {"hinge", CONCH_LINK_STEP},
    {"identity", CONCH_LINK_IDENTITY},
    {"identity_multiclass", CONCH_LINK_IDENTITY},
    {"logarithm_one_plus_exp", CONCH_LINK_SOFTPLUS},
    {"multiclass_ova", CONCH_LINK_SIGMOID},
    {"sigmoid", CONCH_LINK_SIGMOID},
    {"signed_square", CONCH_LINK_SIGNED_SQUARE},
    {"softmax", CONCH_LINK_SOFTMAX},
};

typedef struct array {
  const char *items;
  size_t count, item_size;
} array;

typedef struct tree_arrays {
  array kinds, lefts, rights, features, default_lefts, leaves, thresholds, operators, listed_right;
  array vectors, vector_starts, vector_ends, categories, set_starts, set_ends;
  array counts, has_counts, hessians, has_hessians;
} tree_arrays;

// The outputs that a tree feeds: `count` of them, `step` apart.
typedef struct output_run {
  size_t first, count, step;
} output_run;

typedef struct reader {
  conch_text rest;
  bool cut_short;  // sticks; from then on all is zero or empty
  conch_forest_builder *builder;
  size_t real_size, targets, classes;
  // Of sets, and of leaves. If nodes could share them, a small file could fill any memory.
  size_t most_values;
  bool averages, has_sets, has_equalities;
  array tree_targets, tree_classes, base_scores;
  tree_arrays tree;
  output_run outputs;
} reader;

static array take(reader *in, uint64_t count, size_t item_size) {
  in->cut_short |= item_size && count > in->rest.size / item_size;
  if (in->cut_short) return (array){"", 0, item_size};
  array taken = {in->rest.data, count, item_size};
  in->rest = (conch_text){in->rest.data + count * item_size, in->rest.size - count * item_size};
  return taken;
}

// Signed, but for single bytes. Past the end it is zero.
static int64_t integer_at(array items, size_t i) {
  int64_t wide = 0;
  if (i < items.count) memcpy(&wide, items.items + i * items.item_size, items.item_size);
  return items.item_size == sizeof(int32_t) ? (int32_t)wide : wide;
}

static double real_at(array items, size_t i) {
  union {
    int64_t bits;
    float narrow;
    double wide;
  } value = {integer_at(items, i)};
  return items.item_size == sizeof(float) ? value.narrow : value.wide;
}

static int64_t take_integer(reader *in, size_t size) {
  return integer_at(take(in, 1, size), 0);
}

static array take_array(reader *in, size_t item_size) {
  return take(in, (uint64_t)take_integer(in, 8), item_size);
}

static void skip_extensions(reader *in) {
  for (int64_t fields = take_integer(in, 4); fields > 0 && !in->cut_short; fields--) {
    take_array(in, 1);
    take_array(in, (size_t)take_integer(in, 8));
  }
}

static conch_status check_whole(const reader *in) {
  return in->cut_short ? conch_invalid("the file is cut short") : CONCH_OK;
}

static conch_status set_link(reader *in, conch_text name, double alpha, double ratio) {
  conch_forest *forest = in->builder->forest;
  size_t i = 0;
  while (i < CONCH_COUNT_OF(postprocessors) && !conch_text_is(name, postprocessors[i].name)) i++;
  if (i == CONCH_COUNT_OF(postprocessors))
    return conch_fail(CONCH_UNSUPPORTED, "has the unknown postprocessor '%.*s'", CONCH_SHOW(name));
  forest->link = postprocessors[i].link;
  if (forest->link == CONCH_LINK_SOFTMAX && in->targets > 1)
    return conch_fail(CONCH_UNSUPPORTED, "has a softmax for each of several targets");
  if (forest->link == CONCH_LINK_SIGMOID) forest->link_scale = alpha;
  if (conch_text_ends_with(name, "ratio")) forest->link_scale = -M_LN2 / ratio;
  return CONCH_OK;
}

static conch_status set_shape(reader *in, int64_t features, int64_t targets, array classes) {
  if (targets < 1 || classes.count != (size_t)targets)
    return conch_invalid("it has %" PRId64 " targets, and classes for %zu", targets, classes.count);
  int64_t most = 1;
  for (size_t i = 0; i < classes.count; i++) most = CONCH_MAX(most, integer_at(classes, i));
  CONCH_TRY(conch_forest_set_shape(in->builder, features, targets * most));
  in->targets = (size_t)targets;
  in->classes = (size_t)most;
  in->builder->forest->outputs_are_classes = targets == 1 && most > 1;
  if (in->base_scores.count == in->targets * in->classes) return CONCH_OK;
  return conch_invalid("it has %zu base scores for %zu outputs", in->base_scores.count,
                       in->targets * in->classes);
}

static conch_status read_header(reader *in) {
  int64_t major = integer_at(take(in, 3, 4), 0);
  if (major != 4) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "is a checkpoint of Treelite %" PRId64
                      ", and conch reads those of 4; import the model again with Treelite 4",
                      major);
  }
  int64_t threshold_type = take_integer(in, 1), leaf_type = take_integer(in, 1);
  int64_t trees = take_integer(in, 8), features = take_integer(in, 4);
  take(in, 1, 1);  // the task, which the postprocessor settles
  in->averages = take_integer(in, 1);
  int64_t targets = take_integer(in, 4);
  array classes = take_array(in, 4);
  take_array(in, 4);  // the shape of leaves, which follows from a tree's target and class
  in->tree_targets = take_array(in, 4);
  in->tree_classes = take_array(in, 4);
  array postprocessor = take_array(in, 1), factors = take(in, 2, sizeof(float));
  in->base_scores = take_array(in, sizeof(double));
  take_array(in, 1);  // attributes
  skip_extensions(in);
  CONCH_TRY(check_whole(in));
  if (threshold_type != leaf_type || (leaf_type != FLOAT32 && leaf_type != FLOAT64))
    return conch_invalid("its thresholds and leaves are not both float32 or both float64");
  if (in->tree_targets.count != (size_t)trees || in->tree_classes.count != (size_t)trees)
    return conch_invalid("its %" PRId64 " trees do not each have a target and a class", trees);
  in->real_size = leaf_type == FLOAT32 ? sizeof(float) : sizeof(double);
  in->builder->forest->sums_in_float32 = leaf_type == FLOAT32;
  CONCH_TRY(set_shape(in, features, targets, classes));
  return set_link(in, (conch_text){postprocessor.items, postprocessor.count}, real_at(factors, 0),
                  real_at(factors, 1));
}

// The part of `items` that a node has.
static conch_status find_part(array items, array starts, array ends, size_t id, array *out_part) {
  int64_t start = integer_at(starts, id), end = integer_at(ends, id);
  if (start < 0 || end < start || (size_t)end > items.count)
    return conch_invalid("its values are not in the tree's list");
  *out_part = (array){items.items + (size_t)start * items.item_size, (size_t)(end - start),
                      items.item_size};
  return CONCH_OK;
}

static conch_status describe_leaf(reader *in, size_t id, conch_forest_node *out_node) {
  const tree_arrays *tree = &in->tree;
  const conch_forest *forest = in->builder->forest;
  output_run run = in->outputs;
  array vector;
  CONCH_TRY(find_part(tree->vectors, tree->vector_starts, tree->vector_ends, id, &vector));
  if (run.count == 1 && vector.count <= 1) {
    out_node->value = vector.count ? real_at(vector, 0) : real_at(tree->leaves, id);
    return CONCH_OK;
  }
  if (vector.count != run.count)
    return conch_invalid("it has %zu values for %zu outputs", vector.count, run.count);
  if (forest->leaf_value_count > in->most_values) return conch_invalid("its values are shared");
  out_node->values = (conch_forest_span){(uint32_t)forest->leaf_value_count, forest->output_count};
  for (size_t k = 0, next = 0; k < forest->output_count; k++) {
    bool fed = next < run.count && k == run.first + next * run.step;
    CONCH_TRY(conch_forest_add_leaf_value(in->builder, fed ? real_at(vector, next++) : 0));
  }
  return CONCH_OK;
}

static conch_status add_set(reader *in, size_t id, conch_forest_span *out_set) {
  const tree_arrays *tree = &in->tree;
  size_t first = in->builder->forest->category_count;
  array listed;
  CONCH_TRY(find_part(tree->categories, tree->set_starts, tree->set_ends, id, &listed));
  if (listed.count > in->most_values) return conch_invalid("its categories are shared");
  in->most_values -= listed.count;
  for (size_t i = 0; i < listed.count; i++)
    CONCH_TRY(conch_forest_add_category(in->builder, (uint32_t)integer_at(listed, i)));
  *out_set = conch_forest_end_set(in->builder, first);
  return CONCH_OK;
}

static conch_status describe_split(reader *in, size_t id, conch_forest_node *out_node,
                                   int64_t out_children[2]) {
  static const conch_comparison comparisons[] = {[BELOW] = CONCH_BELOW,
                                                 [AT_MOST] = CONCH_AT_MOST,
                                                 [ABOVE] = CONCH_ABOVE,
                                                 [AT_LEAST] = CONCH_AT_LEAST};
  const tree_arrays *tree = &in->tree;
  conch_branches left_if_true = {integer_at(tree->lefts, id), integer_at(tree->rights, id),
                                 integer_at(tree->default_lefts, id)};
  int64_t kind = integer_at(tree->kinds, id), test = integer_at(tree->operators, id);
  double limit = real_at(tree->thresholds, id);
  conch_forest_span set;
  out_node->feature = (uint32_t)integer_at(tree->features, id);
  if (kind == CATEGORICAL) {
    in->has_sets = true;
    CONCH_TRY(add_set(in, id, &set));
    conch_branches right_if_true = {left_if_true.if_false, left_if_true.if_true,
                                    !left_if_true.true_if_missing};
    conch_split_by_set(set, integer_at(tree->listed_right, id) ? right_if_true : left_if_true,
                       out_node, out_children);
  } else if (kind != NUMERICAL || test < EQUAL || test > AT_LEAST) {
    return conch_invalid("its type %" PRId64 " or its operator %" PRId64 " is unknown", kind, test);
  } else if (test == EQUAL) {
    in->has_equalities = true;
    size_t first = in->builder->forest->category_count;
    CONCH_TRY(conch_forest_add_exact_category(in->builder, limit));
    conch_split_by_set(conch_forest_end_set(in->builder, first), left_if_true, out_node,
                       out_children);
  } else {
    conch_split_by_comparison(in->builder->forest, comparisons[test], limit, left_if_true, out_node,
                              out_children);
  }
  return CONCH_OK;
}

static conch_status describe_node(void *context, size_t id, conch_forest_node *out_node,
                                  int64_t out_children[2]) {
  reader *in = context;
  const tree_arrays *tree = &in->tree;
  out_node->cover = integer_at(tree->has_hessians, id) ? (float)real_at(tree->hessians, id)
                    : integer_at(tree->has_counts, id) ? (float)integer_at(tree->counts, id)
                                                       : NAN;
  if (integer_at(tree->kinds, id) == LEAF) return describe_leaf(in, id, out_node);
  return describe_split(in, id, out_node, out_children);
}

static conch_status take_tree(reader *in, size_t *out_node_count) {
  tree_arrays *tree = &in->tree;
  const struct {
    array *into;
    size_t item_size;
    bool by_node;
  } fields[] = {
      {&tree->kinds, 1, true},
      {&tree->lefts, 4, true},
      {&tree->rights, 4, true},
      {&tree->features, 4, true},
      {&tree->default_lefts, 1, true},
      {&tree->leaves, in->real_size, true},
      {&tree->thresholds, in->real_size, true},
      {&tree->operators, 1, true},
      {&tree->listed_right, 1, true},
      {&tree->vectors, in->real_size},
      {&tree->vector_starts, 8},
      {&tree->vector_ends, 8},
      {&tree->categories, 4},
      {&tree->set_starts, 8},
      {&tree->set_ends, 8},
      {&tree->counts, 8},
      {&tree->has_counts, 1},
      {&tree->hessians, 8},
      {&tree->has_hessians, 1},
      {&(array){0}, 8},  // gains
      {&(array){0}, 1},
  };
  *out_node_count = (size_t)take_integer(in, 4);
  take(in, 1, 1);  // whether it has sets
  bool sized = true;
  for (size_t i = 0; i < CONCH_COUNT_OF(fields); i++) {
    *fields[i].into = take_array(in, fields[i].item_size);
    sized &= !fields[i].by_node || fields[i].into->count == *out_node_count;
  }
  skip_extensions(in);
  skip_extensions(in);
  CONCH_TRY(check_whole(in));
  return sized ? CONCH_OK : conch_invalid("its arrays do not have an item for each node");
}

static conch_status find_outputs(const reader *in, size_t index, output_run *out_run) {
  int64_t target = integer_at(in->tree_targets, index), kind = integer_at(in->tree_classes, index);
  if (target < ALL || target >= (int64_t)in->targets || kind < ALL || kind >= (int64_t)in->classes)
    return conch_invalid("the model has no target %" PRId64 " with a class %" PRId64, target, kind);
  *out_run = (output_run){(size_t)CONCH_MAX(target, 0) * in->classes + (size_t)CONCH_MAX(kind, 0),
                          (target == ALL ? in->targets : 1) * (kind == ALL ? in->classes : 1),
                          kind == ALL ? 1 : in->classes};
  return CONCH_OK;
}

// `fed` counts the trees of each output.
static conch_status read_tree(reader *in, size_t index, uint32_t *fed) {
  conch_tree_source source = {.describe = describe_node, .context = in};
  CONCH_TRY(take_tree(in, &source.node_count));
  CONCH_TRY(find_outputs(in, index, &in->outputs));
  output_run run = in->outputs;
  source.leaf_kind = run.count > 1 ? CONCH_LEAF_VECTOR : CONCH_LEAF_SCALAR;
  CONCH_TRY(conch_forest_add_tree(in->builder, &source));
  conch_forest_tree *tree = &in->builder->forest->trees[index];
  tree->output = run.count > 1 ? 0 : (uint32_t)run.first;
  tree->round = CONCH_MAX(fed[run.first], index ? tree[-1].round : 0);
  for (size_t i = 0; i < run.count; i++) fed[run.first + i * run.step]++;
  return CONCH_OK;
}

// Treelite divides each sum by its number of trees, and only then adds the base score.
static void set_average(conch_forest *forest, const uint32_t *fed, double *weights) {
  uint32_t rounds = forest->tree_count ? forest->trees[forest->tree_count - 1].round + 1 : 0;
  bool plain = true;
  for (size_t k = 0; k < forest->output_count; k++) {
    plain &= fed[k] == rounds && forest->base_margins[k] == 0;
    weights[k] = 1.0 / CONCH_MAX(fed[k], 1);
  }
  if (plain) {
    forest->averages_rounds = forest->margins_are_averages = true;
  } else {
    conch_forest_weigh_leaves(forest, weights, forest->output_count);
    forest->leaves_are_divided = true;
  }
}

static conch_status read_model(reader *in, conch_arena *arena) {
  conch_forest *forest = in->builder->forest;
  CONCH_TRY(read_header(in));
  uint32_t *fed = CONCH_ARENA_NEW(arena, uint32_t, forest->output_count);
  double *weights = CONCH_ARENA_NEW(arena, double, forest->output_count);
  if (!fed || !weights) return conch_out_of_memory();
  for (size_t i = 0; i < in->tree_targets.count; i++)
    CONCH_TRY(conch_status_wrap(read_tree(in, i, fed), "tree %zu", i));
  if (in->rest.size) return conch_invalid("%zu bytes follow its last tree", in->rest.size);
  if (in->has_sets && in->has_equalities)
    return conch_fail(CONCH_UNSUPPORTED, "has both categorical splits and tests for equality");
  if (in->has_equalities) forest->lowest_category = CONCH_EXACT_CATEGORIES;
  for (size_t k = 0; k < forest->output_count; k++) {
    double score = real_at(in->base_scores, k);
    forest->base_margins[k] = forest->sums_in_float32 ? (float)score : score;
  }
  if (in->averages) set_average(forest, fed, weights);
  return CONCH_OK;
}

conch_status conch_treelite_read(conch_text content, conch_forest_builder *builder) {
  reader in = {content, .builder = builder, .most_values = 4 * content.size};
  conch_arena arena = {0};
  conch_status status = read_model(&in, &arena);
  conch_arena_clear(&arena);
  return status;
}
