// XGBoost's JSON and UBJSON, which are one document. It is read in one pass, in any order of keys,
// and each tree joins the forest as soon as it ends.
//
//   version
//   learner ── attributes, feature_names, learner_model_param, objective
//           └─ gradient_booster ── name, model ── trees, tree_info, iteration_indptr, weight_drop
//                               └─ (DART before 3.3) weight_drop, gbtree ── model
#include "backends/forest/formats/document.h"
#include "backends/forest/formats/formats.h"
#include "backends/forest/formats/xgboost.h"
#include "backends/forest/formats/xgboost_categories.h"
#include "backends/forest/formats/xgboost_tree.h"
#include "codec/number.h"

typedef struct reader {
  conch_document document;
  conch_arena arena;
  conch_forest_builder *builder;
  conch_xgboost_model model;
  conch_xgboost_tree tree;
  conch_text base_weights;  // of that tree, unparsed: few models need them
  conch_numbers integers;   // for short-lived arrays
  conch_text *names;
  size_t name_count;
  conch_text booster;
  bool has_learner, has_trees;
} reader;

// Reads the value of the member `key` of one kind of object.
typedef conch_status member_reader(reader *in, conch_text key);

static conch_status read_object(reader *in, member_reader *read_member) {
  conch_document_enter_object(&in->document);
  for (conch_text key; conch_document_next_member(&in->document, &key);) {
    CONCH_TRY(read_member(in, key));
  }
  return conch_document_status(&in->document);
}

static conch_status skip(reader *in) {
  conch_document_skip(&in->document);
  return CONCH_OK;
}

// Skips a member, and notes its key unless it is among the space-separated `harmless` ones.
static conch_status skip_other(reader *in, conch_text key, const char *harmless) {
  for (conch_text rest = conch_text_of(harmless); rest.size;) {
    if (conch_text_equal(key, conch_text_cut(&rest, ' '))) return skip(in);
  }
  conch_forest *forest = in->builder->forest;
  if (!forest->unknown_key.data) forest->unknown_key = conch_arena_copy_text(&forest->arena, key);
  return forest->unknown_key.data ? skip(in) : conch_out_of_memory();
}

static conch_status read_string(reader *in, conch_text *out_string) {
  *out_string = conch_document_read_string(&in->document);
  return conch_document_status(&in->document);
}

static conch_status read_integers(reader *in, conch_numbers *out_numbers) {
  conch_document_read_integers(&in->document, out_numbers);
  return conch_document_status(&in->document);
}

static conch_status read_floats(reader *in, conch_numbers *out_numbers) {
  conch_document_read_floats(&in->document, out_numbers);
  return conch_document_status(&in->document);
}

// XGBoost writes its parameters as strings.
static conch_status read_count(reader *in, conch_text key, int64_t *out_count) {
  conch_text text;
  CONCH_TRY(read_string(in, &text));
  if (conch_parse_int64(text, out_count) && *out_count >= 0) return CONCH_OK;
  return conch_invalid("%.*s is '%.*s', not a count", CONCH_SHOW(key), CONCH_SHOW(text));
}

static conch_status read_tree_parameter(reader *in, conch_text key) {
  if (conch_text_is(key, "size_leaf_vector")) return read_count(in, key, &in->tree.leaf_size);
  return skip_other(in, key, "num_deleted num_feature num_nodes");
}

static conch_status read_tree_member(reader *in, conch_text key) {
  if (conch_text_is(key, "tree_param")) return read_object(in, read_tree_parameter);
  if (conch_text_is(key, "base_weights")) {
    in->base_weights = conch_document_skip(&in->document);
    return CONCH_OK;
  }
  for (size_t i = 0; i < CONCH_XGBOOST_ARRAY_COUNT; i++) {
    if (!conch_text_is(key, conch_xgboost_arrays[i].key)) continue;
    return conch_xgboost_arrays[i].holds_floats ? read_floats(in, &in->tree.arrays[i])
                                                : read_integers(in, &in->tree.arrays[i]);
  }
  return skip_other(in, key, "id parents loss_changes leaf_child_counts");
}

static conch_status read_tree(reader *in) {
  conch_xgboost_tree *tree = &in->tree;
  for (size_t i = 0; i < CONCH_XGBOOST_ARRAY_COUNT; i++) tree->arrays[i].count = 0;
  tree->leaf_size = 0;
  in->base_weights = (conch_text){0};
  CONCH_TRY(read_object(in, read_tree_member));
  if (tree->leaf_size > 1 && !tree->arrays[CONCH_XGBOOST_LEAF_WEIGHTS].count &&
      in->base_weights.size) {
    conch_document weights =
        conch_document_open(in->base_weights, in->document.is_binary, &in->arena);
    conch_document_read_floats(&weights, &tree->arrays[CONCH_XGBOOST_BASE_WEIGHTS]);
    CONCH_TRY(conch_status_wrap(conch_document_status(&weights), "base_weights"));
  }
  return conch_xgboost_add_tree(tree, in->builder);
}

static conch_status read_trees(reader *in) {
  if (in->has_trees) return conch_invalid("it has two lists of trees");
  in->has_trees = true;
  conch_document_enter_array(&in->document);
  for (size_t i = 0; conch_document_next_item(&in->document); i++) {
    conch_status status = read_tree(in);
    if (status) return conch_status_wrap(status, "tree %zu", i);
  }
  return CONCH_OK;
}

static conch_status read_model_parameter(reader *in, conch_text key) {
  if (conch_text_is(key, "num_parallel_tree"))
    return read_count(in, key, &in->model.parallel_trees);
  return skip(in);
}

static conch_status read_category_names_member(reader *in, conch_text key) {
  if (!conch_text_is(key, "enc")) return skip(in);
  // Categories beyond 32 bits cannot be read, and do not bear on predictions.
  conch_document names =
      conch_document_open(conch_document_skip(&in->document), in->document.is_binary, &in->arena);
  conch_status status = conch_xgboost_read_categories(&names, in->builder->forest);
  if (conch_status_code(status) != CONCH_INVALID_ARGUMENT) return status;
  conch_status_free(status);
  return CONCH_OK;
}

static conch_status read_model_member(reader *in, conch_text key) {
  if (conch_text_is(key, "trees")) return read_trees(in);
  if (conch_text_is(key, "tree_info")) return read_integers(in, &in->model.tree_outputs);
  if (conch_text_is(key, "iteration_indptr")) return read_integers(in, &in->model.round_starts);
  if (conch_text_is(key, "weight_drop")) return read_floats(in, &in->model.tree_weights);
  if (conch_text_is(key, "gbtree_model_param")) return read_object(in, read_model_parameter);
  if (conch_text_is(key, "cats")) return read_object(in, read_category_names_member);
  return skip_other(in, key, "model_param");
}

static conch_status read_inner_booster_member(reader *in, conch_text key) {
  if (conch_text_is(key, "model")) return read_object(in, read_model_member);
  return skip_other(in, key, "name");
}

static conch_status read_booster_member(reader *in, conch_text key) {
  if (conch_text_is(key, "name")) return read_string(in, &in->booster);
  if (conch_text_is(key, "gbtree")) return read_object(in, read_inner_booster_member);
  if (conch_text_is(key, "weight_drop")) return read_floats(in, &in->model.tree_weights);
  return read_inner_booster_member(in, key);
}

// "5E-1", or from XGBoost 3.1 "[5E-1,2E0]".
static conch_status read_base_scores(reader *in) {
  conch_text text;
  CONCH_TRY(read_string(in, &text));
  conch_text rest = conch_text_trim(text);
  if (conch_text_starts_with(rest, "[") && conch_text_ends_with(rest, "]")) {
    rest = (conch_text){rest.data + 1, rest.size - 2};
  }
  in->model.base_scores.count = 0;
  while (rest.size) {
    float score;
    if (!conch_parse_float(conch_text_trim(conch_text_cut(&rest, ',')), &score)) {
      return conch_invalid("base_score is '%.*s', not a number", CONCH_SHOW(text));
    }
    if (!conch_numbers_append(&in->model.base_scores, score)) return conch_out_of_memory();
  }
  return CONCH_OK;
}

static conch_status read_learner_parameter(reader *in, conch_text key) {
  if (conch_text_is(key, "base_score")) return read_base_scores(in);
  if (conch_text_is(key, "num_feature")) return read_count(in, key, &in->model.features);
  if (conch_text_is(key, "num_class")) return read_count(in, key, &in->model.classes);
  if (conch_text_is(key, "num_target")) return read_count(in, key, &in->model.targets);
  return skip_other(in, key, "boost_from_average");
}

static conch_status read_objective_member(reader *in, conch_text key) {
  return conch_text_is(key, "name") ? read_string(in, &in->model.objective) : skip(in);
}

static conch_status read_attribute(reader *in, conch_text key) {
  if (conch_text_is(key, "best_iteration")) return read_string(in, &in->model.best_iteration);
  return skip(in);
}

static conch_status read_names(reader *in) {
  conch_document_enter_array(&in->document);
  while (conch_document_next_item(&in->document)) {
    in->names = conch_arena_extend(&in->arena, in->names, in->name_count, sizeof(*in->names));
    if (!in->names) return conch_out_of_memory();
    CONCH_TRY(read_string(in, &in->names[in->name_count++]));
  }
  return CONCH_OK;
}

static conch_status read_learner_member(reader *in, conch_text key) {
  if (conch_text_is(key, "gradient_booster")) return read_object(in, read_booster_member);
  if (conch_text_is(key, "learner_model_param")) return read_object(in, read_learner_parameter);
  if (conch_text_is(key, "objective")) return read_object(in, read_objective_member);
  if (conch_text_is(key, "attributes")) return read_object(in, read_attribute);
  if (conch_text_is(key, "feature_names")) return read_names(in);
  return skip_other(in, key, "feature_types");
}

static conch_status read_version(reader *in) {
  CONCH_TRY(read_integers(in, &in->integers));
  CONCH_TRY(conch_numbers_expect(&in->integers, "version", 3));
  in->model.major_version = (int64_t)in->integers.items[0];
  in->model.minor_version = (int64_t)in->integers.items[1];
  return CONCH_OK;
}

static conch_status read_root_member(reader *in, conch_text key) {
  if (conch_text_is(key, "version")) return read_version(in);
  if (!conch_text_is(key, "learner")) return skip_other(in, key, "Config");
  in->has_learner = true;
  return read_object(in, read_learner_member);
}

// A training checkpoint holds the model beside its configuration.
static conch_status read_checkpoint_member(reader *in, conch_text key) {
  return conch_text_is(key, "Model") ? read_object(in, read_root_member)
                                     : read_root_member(in, key);
}

static conch_status read_model(reader *in) {
  CONCH_TRY(read_object(in, read_checkpoint_member));
  CONCH_TRY(conch_document_finish(&in->document));
  if (!in->has_learner) return conch_invalid("is not an XGBoost model: it has no 'learner'");
  CONCH_TRY(conch_xgboost_check_booster(in->booster));
  if (!in->has_trees) {
    return conch_invalid(
        "has XGBoost's settings but no trees, as save_config() writes; use save_model()");
  }
  if (conch_text_is(in->booster, "dart")) {
    CONCH_TRY(conch_numbers_expect(&in->model.tree_weights, "weight_drop",
                                   in->builder->forest->tree_count));
  }
  CONCH_TRY(conch_xgboost_complete(&in->model, in->builder));
  return in->name_count ? conch_forest_set_names(in->builder, in->names, in->name_count) : CONCH_OK;
}

static conch_status read_document(conch_text content, bool is_binary,
                                  conch_forest_builder *builder) {
  reader in = {.builder = builder};
  in.document = conch_document_open(content, is_binary, &in.arena);
  conch_status status = read_model(&in);
  conch_xgboost_model_clear(&in.model);
  conch_numbers_free(in.tree.arrays, CONCH_XGBOOST_ARRAY_COUNT);
  conch_numbers_free(&in.integers, 1);
  conch_arena_clear(&in.arena);
  return status;
}

conch_status conch_xgboost_read_json(conch_text content, conch_forest_builder *builder) {
  return read_document(content, false, builder);
}

conch_status conch_xgboost_read_ubjson(conch_text content, conch_forest_builder *builder) {
  return read_document(content, true, builder);
}
