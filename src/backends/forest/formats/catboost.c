// CatBoost's JSON, for models that split only numbers.
//
//   features_info    float_features: each one's column, name and way with NaN
//   model_info       params.loss_function.type, which gives the link
//   oblivious_trees  splits, one for each bit of a leaf's index; leaf_values; leaf_weights
//   trees            nested nodes, from the other grow policies
//   scale_and_bias
#include <math.h>

#include "backends/forest/formats/draft.h"
#include "backends/forest/formats/formats.h"
#include "backends/forest/formats/numbers.h"
#include "codec/json_reader.h"

enum { MOST_LEVELS = 24 };

// Any other loss has no link.
static const struct {
  const char *name;
  conch_forest_link link;
  bool has_classes;
} losses[] = {
    {"CrossEntropy", CONCH_LINK_SIGMOID},
    {"Focal", CONCH_LINK_SIGMOID},
    {"Logloss", CONCH_LINK_SIGMOID},
    {"MultiClass", CONCH_LINK_SOFTMAX, true},
    {"MultiClassOneVsAll", CONCH_LINK_SIGMOID, true},
    {"MultiCrossEntropy", CONCH_LINK_SIGMOID},
    {"MultiLogloss", CONCH_LINK_SIGMOID},
    {"Poisson", CONCH_LINK_EXP},
    {"Tweedie", CONCH_LINK_EXP},
};

typedef struct feature {
  int64_t column;
  conch_text name;
  bool nan_is_high;
} feature;

typedef struct split {
  const feature *feature;
  float border;
} split;

typedef struct reader {
  conch_json_reader json;
  conch_arena arena;
  conch_forest_builder *builder;
  feature *features;  // the numerical ones
  size_t feature_count;
  int64_t column_count;
  conch_text loss;
  double scale;
  conch_numbers biases;
  size_t outputs;  // 0 until a leaf has been read
  // Of the tree at hand.
  conch_numbers values, weights;
  split splits[MOST_LEVELS];
  size_t depth;
  conch_draft draft;
  uint32_t leaf_count;
} reader;

// A lone number counts as an array of one.
static conch_status read_numbers(reader *in, conch_numbers *out_numbers) {
  bool is_array = conch_json_peek(&in->json) == CONCH_JSON_ARRAY;
  out_numbers->count = 0;
  if (is_array) conch_json_enter_array(&in->json);
  while (is_array ? conch_json_next_item(&in->json) : !out_numbers->count) {
    double value;
    conch_json_read_double(&in->json, &value);
    if (!conch_numbers_append(out_numbers, value)) return conch_out_of_memory();
  }
  return conch_json_status(&in->json);
}

static bool enter_array_or_null(reader *in) {
  if (conch_json_peek(&in->json) != CONCH_JSON_NULL) return conch_json_enter_array(&in->json);
  conch_json_skip(&in->json);
  return false;
}

// All but the trees.

static conch_status read_feature(reader *in, feature *out_feature) {
  conch_text treatment = {0};
  bool has_nans = false;
  *out_feature = (feature){-1};
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    if (conch_text_is(key, "flat_feature_index")) {
      conch_json_read_int64(&in->json, &out_feature->column);
    } else if (conch_text_is(key, "feature_id")) {
      conch_json_read_string(&in->json, &out_feature->name);
    } else if (conch_text_is(key, "has_nans")) {
      conch_json_read_bool(&in->json, &has_nans);
    } else if (conch_text_is(key, "nan_value_treatment")) {
      conch_json_read_string(&in->json, &treatment);
    } else {
      conch_json_skip(&in->json);
    }
  }
  CONCH_TRY(conch_json_status(&in->json));
  if (out_feature->column < 0 || out_feature->column >= CONCH_FOREST_MAX_FEATURES)
    return conch_invalid("a feature's flat_feature_index is missing or out of range");
  out_feature->nan_is_high = has_nans && conch_text_is(treatment, "AsTrue");
  in->column_count = CONCH_MAX(in->column_count, out_feature->column + 1);
  return CONCH_OK;
}

// Categorical features still take up their columns.
static conch_status read_features(reader *in) {
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    bool numerical = conch_text_is(key, "float_features");
    if (!numerical && !conch_text_is(key, "categorical_features")) {
      conch_json_skip(&in->json);
      continue;
    }
    for (bool more = enter_array_or_null(in); more && conch_json_next_item(&in->json);) {
      feature found;
      CONCH_TRY(read_feature(in, &found));
      if (!numerical) continue;
      in->features = conch_arena_extend(&in->arena, in->features, in->feature_count, sizeof(found));
      if (!in->features) return conch_out_of_memory();
      in->features[in->feature_count++] = found;
    }
  }
  return CONCH_OK;
}

// Follows `path`, which ends with NULL, through nested objects.
static void read_loss(reader *in, const char *const *path) {
  conch_json_kind kind = conch_json_peek(&in->json);
  if (!*path && kind == CONCH_JSON_STRING) {
    conch_json_read_string(&in->json, &in->loss);
    return;
  }
  if (!*path || kind != CONCH_JSON_OBJECT) {
    conch_json_skip(&in->json);
    return;
  }
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    if (conch_text_is(key, *path)) {
      read_loss(in, path + 1);
    } else {
      conch_json_skip(&in->json);
    }
  }
}

static conch_status read_scale_and_bias(reader *in) {
  conch_json_enter_array(&in->json);
  if (conch_json_next_item(&in->json)) conch_json_read_double(&in->json, &in->scale);
  while (conch_json_next_item(&in->json)) CONCH_TRY(read_numbers(in, &in->biases));
  return CONCH_OK;
}

// Trees.

static conch_status read_split(reader *in, split *out_split) {
  conch_text type = CONCH_TEXT("FloatFeature");
  int64_t index = -1;
  out_split->border = NAN;
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    if (conch_text_is(key, "border")) {
      conch_json_read_float(&in->json, &out_split->border);
    } else if (conch_text_is(key, "float_feature_index")) {
      conch_json_read_int64(&in->json, &index);
    } else if (conch_text_is(key, "split_type")) {
      conch_json_read_string(&in->json, &type);
    } else {
      conch_json_skip(&in->json);
    }
  }
  CONCH_TRY(conch_json_status(&in->json));
  if (!conch_text_is(type, "FloatFeature")) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "it has a split of type '%.*s', and conch reads only CatBoost's numerical "
                      "ones; encode cat_features and text as numbers before training",
                      CONCH_SHOW(type));
  }
  if (index < 0 || (size_t)index >= in->feature_count || isnan(out_split->border))
    return conch_invalid("a split lacks a border, or one of the %zu features", in->feature_count);
  out_split->feature = &in->features[index];
  return CONCH_OK;
}

static void describe_split(const reader *in, split test, int64_t left, int64_t right,
                           conch_forest_node *out_node, int64_t out_children[2]) {
  out_node->feature = (uint32_t)test.feature->column;
  conch_split_by_comparison(in->builder->forest, CONCH_ABOVE, test.border,
                            (conch_branches){right, left, test.feature->nan_is_high}, out_node,
                            out_children);
}

static conch_status note_outputs(reader *in, size_t values, size_t leaves) {
  if (!in->outputs) in->outputs = values / leaves;
  if (values && values == in->outputs * leaves) return CONCH_OK;
  return conch_invalid("it has %zu values for %zu leaves", values, leaves);
}

static conch_status describe_leaf(reader *in, const double *values, conch_forest_node *out_node) {
  out_node->value = values[0];
  if (in->outputs == 1) return CONCH_OK;
  out_node->values =
      (conch_forest_span){(uint32_t)in->builder->forest->leaf_value_count, (uint32_t)in->outputs};
  for (size_t k = 0; k < in->outputs; k++)
    CONCH_TRY(conch_forest_add_leaf_value(in->builder, values[k]));
  return CONCH_OK;
}

static conch_leaf_kind leaf_kind(const reader *in) {
  return in->outputs > 1 ? CONCH_LEAF_VECTOR : CONCH_LEAF_SCALAR;
}

// Nodes are numbered as in a heap. The last split is the root's, so the leaves come in order.
static conch_status describe_oblivious(void *context, size_t id, conch_forest_node *out_node,
                                       int64_t out_children[2]) {
  reader *in = context;
  size_t level = 63 - (size_t)__builtin_clzll(id + 1);
  if (level < in->depth) {
    describe_split(in, in->splits[in->depth - 1 - level], 2 * (int64_t)id + 1, 2 * (int64_t)id + 2,
                   out_node, out_children);
    return CONCH_OK;
  }
  size_t leaf = id + 1 - ((size_t)1 << in->depth);
  out_node->leaf_number = (uint32_t)leaf;
  out_node->cover = leaf < in->weights.count ? (float)in->weights.items[leaf] : NAN;
  return describe_leaf(in, in->values.items + leaf * in->outputs, out_node);
}

static conch_status read_oblivious_tree(reader *in) {
  in->depth = in->values.count = in->weights.count = 0;
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    if (conch_text_is(key, "leaf_values")) {
      CONCH_TRY(read_numbers(in, &in->values));
    } else if (conch_text_is(key, "leaf_weights")) {
      CONCH_TRY(read_numbers(in, &in->weights));
    } else if (!conch_text_is(key, "splits")) {
      conch_json_skip(&in->json);
    } else if (enter_array_or_null(in)) {
      while (conch_json_next_item(&in->json)) {
        if (in->depth == MOST_LEVELS) return conch_invalid("it has over %d splits", MOST_LEVELS);
        CONCH_TRY(read_split(in, &in->splits[in->depth++]));
      }
    }
  }
  CONCH_TRY(conch_json_status(&in->json));
  size_t leaves = (size_t)1 << in->depth;
  CONCH_TRY(note_outputs(in, in->values.count, leaves));
  conch_tree_source source = {2 * leaves - 1, leaf_kind(in), describe_oblivious, in};
  return conch_forest_add_tree(in->builder, &source);
}

// JSON's limit on nesting bounds the recursion.
static conch_status read_node(reader *in, int64_t *out_id) {
  size_t id;
  CONCH_TRY(conch_draft_append(&in->draft, &id));
  *out_id = (int64_t)id;
  conch_forest_node node = {.cover = NAN};
  int64_t left = -1, right = -1;
  split test = {0};
  bool has_value = false;
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    if (conch_text_is(key, "left") || conch_text_is(key, "right")) {
      CONCH_TRY(read_node(in, key.data[0] == 'l' ? &left : &right));
    } else if (conch_text_is(key, "split")) {
      CONCH_TRY(read_split(in, &test));
    } else if (conch_text_is(key, "weight")) {
      conch_json_read_float(&in->json, &node.cover);
    } else if (conch_text_is(key, "value")) {
      CONCH_TRY(read_numbers(in, &in->values));
      CONCH_TRY(note_outputs(in, in->values.count, 1));
      CONCH_TRY(describe_leaf(in, in->values.items, &node));
      node.leaf_number = in->leaf_count++;
      has_value = true;
    } else {
      conch_json_skip(&in->json);
    }
  }
  CONCH_TRY(conch_json_status(&in->json));
  if (!test.feature && !has_value) return conch_invalid("a node has neither a split nor a value");
  if (test.feature) describe_split(in, test, left, right, &node, in->draft.nodes[id].children);
  in->draft.nodes[id].node = node;
  return CONCH_OK;
}

static conch_status read_nested_tree(reader *in) {
  in->leaf_count = 0;
  CONCH_TRY(read_node(in, &(int64_t){0}));
  return conch_draft_add_tree(&in->draft, leaf_kind(in), in->builder);
}

static conch_status read_trees(reader *in, conch_status (*read_tree)(reader *in)) {
  conch_forest *forest = in->builder->forest;
  bool more = enter_array_or_null(in);
  for (size_t i = 0; more && conch_json_next_item(&in->json); i++) {
    CONCH_TRY(conch_status_wrap(read_tree(in), "tree %zu", i));
    forest->trees[i].round = (uint32_t)i;
    conch_forest_sum_covers(forest, &forest->trees[i]);
  }
  return conch_json_status(&in->json);
}

// The whole.

static conch_status set_names(reader *in) {
  if (in->feature_count != (size_t)in->column_count) return CONCH_OK;
  conch_text *names = CONCH_ARENA_NEW(&in->arena, conch_text, in->feature_count);
  if (!names) return conch_out_of_memory();
  for (size_t i = 0; i < in->feature_count; i++)
    names[in->features[i].column] = in->features[i].name;
  for (size_t i = 0; i < in->feature_count; i++) {
    if (!names[i].size) return CONCH_OK;
  }
  return conch_forest_set_names(in->builder, names, in->feature_count);
}

static conch_status complete(reader *in) {
  conch_forest *forest = in->builder->forest;
  size_t outputs = in->outputs ? in->outputs : CONCH_MAX(in->biases.count, 1);
  CONCH_TRY(conch_forest_set_shape(in->builder, in->column_count, (int64_t)outputs));
  if (in->biases.count > 1) CONCH_TRY(conch_numbers_expect(&in->biases, "the bias", outputs));
  for (size_t k = 0; in->biases.count && k < outputs; k++)
    forest->base_margins[k] = in->biases.items[k % in->biases.count];
  conch_forest_weigh_leaves(forest, &in->scale, 1);
  for (size_t i = 0; i < CONCH_COUNT_OF(losses); i++) {
    if (!conch_text_is(in->loss, losses[i].name)) continue;
    forest->link = losses[i].link;
    forest->outputs_are_classes = losses[i].has_classes;
  }
  return set_names(in);
}

static conch_status read_model(reader *in) {
  conch_json_reader trees = {0};  // they are read last, since they need the features
  bool oblivious = false;
  in->builder->forest->rounds_inputs = true;
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    if (conch_text_is(key, "features_info")) {
      CONCH_TRY(read_features(in));
    } else if (conch_text_is(key, "model_info")) {
      read_loss(in, (const char *const[]){"params", "loss_function", "type", NULL});
    } else if (conch_text_is(key, "scale_and_bias")) {
      CONCH_TRY(read_scale_and_bias(in));
    } else {
      if (conch_text_is(key, "oblivious_trees") || conch_text_is(key, "trees")) {
        trees = in->json;
        oblivious = key.data[0] == 'o';
      }
      conch_json_skip(&in->json);
    }
  }
  CONCH_TRY(conch_json_finish(&in->json));
  if (!trees.at) return conch_invalid("has neither 'oblivious_trees' nor 'trees'");
  in->json = trees;
  CONCH_TRY(read_trees(in, oblivious ? read_oblivious_tree : read_nested_tree));
  return complete(in);
}

conch_status conch_catboost_read(conch_text content, conch_forest_builder *builder) {
  reader in = {.builder = builder, .scale = 1};
  in.json = conch_json_read(content, &in.arena);
  conch_status status = read_model(&in);
  conch_numbers_free(&in.biases, 1);
  conch_numbers_free(&in.values, 1);
  conch_numbers_free(&in.weights, 1);
  conch_draft_clear(&in.draft);
  conch_arena_clear(&in.arena);
  return status;
}
