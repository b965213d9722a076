#include "backends/forest/read.h"

#include <math.h>

#include "backends/forest/fast/plan.h"
#include "backends/forest/reference.h"
#include "backends/forest/samples.h"
#include "base/memory.h"
#include "support/test.h"

#define XGBOOST conch_text_of(sample_xgboost_json)
#define LIGHTGBM conch_text_of(sample_lightgbm)

// From a copy of the exact size, so that ASan sees any read past the end.
static conch_status read_copy(conch_text content, conch_forest **out_forest) {
  char *copy = malloc(content.size ? content.size : 1);
  require(copy);
  if (content.size) memcpy(copy, content.data, content.size);
  conch_status status = conch_forest_read((conch_text){copy, content.size}, out_forest);
  free(copy);
  return status;
}

static conch_forest *read_or_fail(conch_text content) {
  conch_forest *forest;
  assert_ok(read_copy(content, &forest));
  return forest;
}

static conch_forest *read_and_clear(conch_bytes content) {
  conch_forest *forest = read_or_fail(conch_bytes_text(&content));
  conch_bytes_clear(&content);
  return forest;
}

static double margin(const conch_forest *forest, double a, double b, size_t output) {
  double margins[2];
  require(forest->output_count <= 2);
  conch_forest_reference_margins(forest, (double[]){a, b}, margins);
  return margins[output];
}

static void assert_refused(conch_bytes content, conch_code code, const char *message) {
  conch_forest *forest;
  assert_fails(read_copy(conch_bytes_text(&content), &forest), code, message);
  assert_null(forest);
  conch_bytes_clear(&content);
}

static void check_xgboost_sample(conch_forest *forest) {
  assert_true(margin(forest, 0, 0, 0) == 100 + 60 && margin(forest, 0, -2, 0) == 100 + 20);
  assert_true(margin(forest, 0, 0, 1) == 200 + 1 + 80);
  assert_true(margin(forest, 0, 0.5 - 1e-9, 1) == 200 + 2 + 80);  // rounded up to the threshold
  assert_true(margin(forest, 3.9, 0, 1) == 200 + 4 + 80);
  assert_true(margin(forest, NAN, NAN, 1) == 200 + 4 + 40);
  assert_true(margin(forest, -1, NAN, 1) == 200 + 1 + 40);
  assert_int_equal(forest->trees[0].node_count, 5);
  assert_int_equal(forest->trees[0].depth, 2);
  assert_int_equal(forest->nodes[0].categories.count, 2);
  assert_true(forest->nodes[0].cover == 9 && forest->nodes[4].cover == 2);
  assert_true(isnan(forest->nodes[5].cover));
  assert_true(conch_text_is(forest->feature_names[1], "b"));
  assert_true(forest->round_count == 2 && forest->best_round_count == 1);
  assert_null(forest->unknown_key.data);
  conch_forest_keep_rounds(forest, 1);
  assert_true(margin(forest, 0, 0, 1) == 200 + 1);
  conch_forest_free(forest);
}

TEST(reads_xgboost_documents) {
  check_xgboost_sample(read_or_fail(XGBOOST));
  check_xgboost_sample(read_and_clear(sample_ubjson_of(sample_xgboost_json)));
  check_xgboost_sample(read_and_clear(sample_edited(XGBOOST, "{", "\xef\xbb\xbf\r\n {\r\n")));

  check_xgboost_sample(read_and_clear(sample_edited(XGBOOST, "[\"a\"", "[\"nodeid\"")));

  conch_bytes checkpoint = {0};
  conch_bytes_printf(&checkpoint, "{\"Config\":{\"learner\":{}},\"Model\":%s}",
                     sample_xgboost_json);
  check_xgboost_sample(read_and_clear(checkpoint));

  conch_bytes utf16 = {0};
  conch_bytes_append_string(&utf16, "\xff\xfe");
  for (const char *c = sample_xgboost_json; *c; c++) conch_bytes_append(&utf16, (char[]){*c, 0}, 2);
  check_xgboost_sample(read_and_clear(utf16));
}

TEST(reads_a_legacy_file_that_starts_like_json) {
  conch_forest *forest = read_and_clear(sample_xgboost_legacy("dart"));
  float base = 0x1.0000f6p-1f;
  assert_true(margin(forest, 0, 0.25, 0) == base - 0.5f &&
              margin(forest, 0, NAN, 0) == base - 0.5f);
  assert_true(margin(forest, 0, 0.5, 0) == base + 1.5f);
  assert_int_equal(forest->best_round_count, 1);
  conch_forest_free(forest);
}

TEST(reads_lightgbm_with_any_line_end) {
  static const char *const line_ends[] = {"\n", "\r\n", "\r", " \n\n"};
  for (size_t i = 0; i < CONCH_COUNT_OF(line_ends); i++) {
    conch_bytes file = {0};
    for (conch_text rest = LIGHTGBM; rest.size;) {
      conch_bytes_append_text(&file, conch_text_cut(&rest, '\n'));
      conch_bytes_append_string(&file, line_ends[i]);
    }
    conch_forest *forest = read_and_clear(file);
    assert_true(margin(forest, -0.5, 1, 0) == 1 + (30 - 50) + 0.5);
    assert_true(margin(forest, 33, INFINITY, 0) == 1 + (30 + 3300) + 0.5);
    assert_true(margin(forest, NAN, 0.5, 0) == 2 + 10 + 0.5);
    assert_true(margin(forest, -1, 1e-36, 0) == 4 + (30 - 100) + 0.5);
    assert_true(margin(forest, 1, NAN, 0) == 4 + 40 + 0.5);
    assert_true(forest->link == CONCH_LINK_SIGMOID && forest->link_scale == 2);
    assert_true(forest->nodes[0].cover == 9 && forest->round_count == 3);
    conch_forest_free(forest);
  }
}

TEST(made_up_names_are_no_names) {
  conch_forest *forest = read_and_clear(sample_edited(LIGHTGBM, "=a b", "=Column_0 Column_1"));
  assert_null(forest->feature_names);
  conch_forest_free(forest);
  forest = read_and_clear(sample_edited(LIGHTGBM, "=a b", "=Column_1 Column_0"));
  assert_true(conch_text_is(forest->feature_names[0], "Column_1"));
  conch_forest_free(forest);
}

typedef struct damage {
  const char *old, *replacement, *message;
} damage;

TEST(names_the_damage_in_xgboost_documents) {
  static const damage damages[] = {
      {"[1,4,-1", "[1,0,-1", "tree 0: node 1: its child 0 is reached twice"},
      {"[1,4,-1", "[1,2,-1", "tree 0: node 1: its child 2 is reached twice"},
      {"[2,5,-1", "[2,6,-1", "its child 6 is not one of the tree's 6 nodes"},
      {"[2,5,-1", "[2,-1,-1", "its child -1 is not one"},
      {"[2,5,-1", "[2,-1", "right_children has 5 values, not 6"},
      {"[0,1,0,21", "[0,2,0,21", "tree 0: it uses feature 2, and the model has 2"},
      {"[0,1,0,21", "[0,-1,0,21", "it uses feature 4294967295"},
      {"type\":[1", "type\":[2", "its split_type 2 is unknown"},
      {"[3,1,3]", "[3,-1,3]", "-1 cannot be a category"},
      {"sizes\":[3]", "sizes\":[2000000000]", "its categories are not in the tree's list"},
      {"nodes\":[0]", "nodes\":[6]", "names node 6"},
      {"vector\":\"2\"", "vector\":\"999999999999\"", "values are not in base_weights"},
      {"info\":[1,0]", "info\":[2,0]", "it adds to output 2"},
      {"info\":[1,0]", "info\":[1]", "tree_info has 1 values, not 2"},
      {"[0,1,2]", "[0,3,2]", "iteration_indptr does not rise"},
      {"[0.5,2.0]", "[0.5]", "weight_drop has 1 values, not 2"},
      {"[1E2,2E2]", "[1,2,3]", "base_score has 3 values, not 2"},
      {"[1E2,2E2]", "half", "base_score is 'half'"},
      {"feature\":\"2\"", "feature\":\"4000000000\"", "4000000000 features"},
      {"class\":\"0\"", "class\":\"4000000000\"", "4000000000 outputs"},
      {"class\":\"0\"", "class\":\"-1\"", "num_class is '-1'"},
      {"[\"a\",\"b\"]", "[\"a\"]", "1 feature names for 2 features"},
      {"\"trees\":[", "\"trees\":[{},", "tree 0: it has no nodes"},
      {"\"trees\":[", "\"trees\":[],\"trees\":[", "two lists of trees"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(damages); i++) {
    conch_bytes json = sample_edited(XGBOOST, damages[i].old, damages[i].replacement);
    conch_bytes_append_char(&json, '\0');
    assert_refused(sample_ubjson_of(json.data), CONCH_INVALID_ARGUMENT, damages[i].message);
    json.size--;
    assert_refused(json, CONCH_INVALID_ARGUMENT, damages[i].message);
  }
}

TEST(names_the_damage_in_lightgbm_files) {
  static const damage damages[] = {
      {"right_child=1 -3", "right_child=1 0", "tree 0: node 1: its child 0 is reached twice"},
      {"right_child=1 -3", "right_child=1 -2", "is reached twice"},
      {"right_child=1 -3", "right_child=1 4", "is not one of the tree's 5 nodes"},
      {"right_child=1 -3", "right_child=1 -4", "is not one of the tree's 5 nodes"},
      {"num_leaves=3", "num_leaves=2000000000", "split_feature has 2 values, not 1999999999"},
      {"num_leaves=3", "num_leaves=0", "num_leaves is missing or not positive"},
      {"num_leaves=3", "num_leaves=99999999999", "line 10: num_leaves holds '99999999999'"},
      {"num_cat=1", "num_cat=2000000000", "cat_boundaries has 2 values"},
      {"threshold=0 0.5", "threshold=1 0.5", "names none of the tree's 1 sets"},
      {"threshold=0 0.5", "threshold=0 0,5", "line 13: threshold holds '0,5', not a number"},
      {"boundaries=0 2", "boundaries=0 3", "cat_boundaries does not rise"},
      {"type=1 4", "type=1 12", "its decision_type 12 is unknown"},
      {"num_features=1 0", "num_features=1 -1", "num_features goes beyond leaf_features"},
      {"leaf_features=0", "leaf_features=2", "tree 1: it uses feature 2"},
      {"Tree=1\n", "", "num_leaves is given twice"},
      {"iteration=1", "iteration=2", "its 3 trees are not whole rounds of 2"},
      {"iteration=1", "iteration=0", "has 0 outputs"},
      {"max_feature_idx=1\n", "", "the header has no max_feature_idx"},
      {"sigmoid:2", "sigmoid:-2", "not a positive number"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(damages); i++) {
    assert_refused(sample_edited(LIGHTGBM, damages[i].old, damages[i].replacement),
                   CONCH_INVALID_ARGUMENT, damages[i].message);
  }
}

TEST(refuses_what_it_does_not_know) {
  assert_refused(sample_edited(XGBOOST, "reg:squarederror", "reg:new"), CONCH_UNSUPPORTED,
                 "objective 'reg:new'");
  assert_refused(sample_edited(LIGHTGBM, "=binary", "=new"), CONCH_UNSUPPORTED, "objective 'new'");
  assert_refused(sample_edited(LIGHTGBM, "v4", "v5"), CONCH_UNSUPPORTED, "version 'v5'");
  assert_refused(sample_xgboost_legacy("gblinear"), CONCH_UNSUPPORTED, "linear XGBoost model");
}

TEST(deep_nesting_is_refused) {
  static const conch_text starts[] = {{"{\"x\":", 5}, {"{L\0\0\0\0\0\0\0\1x", 11}};
  for (size_t i = 0; i < CONCH_COUNT_OF(starts); i++) {
    conch_bytes file = {0};
    conch_bytes_append_text(&file, starts[i]);
    for (int depth = 0; depth < 1000000; depth++) conch_bytes_append_char(&file, '[');
    assert_refused(file, CONCH_INVALID_ARGUMENT, "nest");
  }
}

TEST(a_tree_may_be_very_deep) {
  enum { DEPTH = 200000 };
  conch_bytes file = {0};
  conch_bytes_printf(&file,
                     "tree\nversion=v3\nnum_class=1\nmax_feature_idx=1\nfeature_names=a b\n");
  conch_bytes_printf(&file, "Tree=0\nnum_leaves=%d\nleaf_value=", DEPTH + 1);
  for (int i = 0; i <= DEPTH; i++) conch_bytes_printf(&file, "%d ", i);
  // Split i sends x <= i to leaf i, and the rest on to the next.
  static const char *const keys[] = {"split_feature", "decision_type", "threshold", "left_child",
                                     "right_child"};
  for (size_t key = 0; key < CONCH_COUNT_OF(keys); key++) {
    conch_bytes_printf(&file, "\n%s=", keys[key]);
    for (int i = 0; i < DEPTH; i++) {
      int values[] = {0, 0, i, ~i, i + 1 < DEPTH ? i + 1 : ~DEPTH};
      conch_bytes_printf(&file, "%d ", values[key]);
    }
  }
  conch_bytes_append_string(&file, "\nend of trees\n");
  conch_forest *forest = read_and_clear(file);
  assert_int_equal(forest->trees[0].depth, DEPTH);

  conch_forest_plan *plan;
  conch_forest_scratch scratch = {0};
  double rows[] = {7, 0, 1e9, 0}, margins[2];
  conch_forest_job job = {rows, 2, true, margins};
  assert_ok(conch_forest_plan_create(forest, conch_cpu_detect_level(), &plan));
  assert_ok(conch_forest_plan_run(plan, &scratch, &job));
  assert_true(margins[0] == 7 && margins[1] == DEPTH);
  conch_forest_scratch_clear(&scratch);
  conch_forest_plan_free(plan);
  conch_forest_free(forest);
}

static void for_each_sample(void (*check)(conch_text sample)) {
  conch_bytes ubjson = sample_ubjson_of(sample_xgboost_json);
  // A counted array of one type, as XGBoost writes them.
  conch_bytes typed = sample_edited(conch_bytes_text(&ubjson), "[i\3i\1i\3]", "[$U#i\3\3\1\3");
  conch_bytes legacy = sample_xgboost_legacy("dart");
  check(XGBOOST);
  check(conch_bytes_text(&typed));
  check(conch_bytes_text(&legacy));
  check(LIGHTGBM);
  conch_bytes_clear(&ubjson);
  conch_bytes_clear(&typed);
  conch_bytes_clear(&legacy);
}

static void check_truncations(conch_text sample) {
  for (size_t size = 0; size < sample.size; size++) {
    conch_forest *forest;
    conch_status status = read_copy((conch_text){sample.data, size}, &forest);
    if (!status) fail_msg("%zu of %zu bytes were taken for a model", size, sample.size);
    conch_status_free(status);
  }
}

TEST(every_truncation_is_refused) {
  for_each_sample(check_truncations);
}

// Whatever a reader lets through must be safe to evaluate, by either evaluator.
static void evaluate(const conch_forest *forest, uint64_t *seed) {
  if (forest->feature_count > 1000) return;
  double *row = calloc(forest->feature_count, sizeof(double));
  double *expected = calloc(2 * forest->output_count, sizeof(double));
  require(row && expected);
  double *margins = expected + forest->output_count;
  conch_forest_plan *plan;
  conch_forest_scratch scratch = {0};
  assert_ok(conch_forest_plan_create(forest, conch_cpu_detect_level(), &plan));
  for (int i = 0; i < 8; i++) {
    for (size_t j = 0; j < forest->feature_count; j++) row[j] = (int)(test_random(seed) % 9) - 3;
    conch_forest_reference_margins(forest, row, expected);
    assert_ok(conch_forest_plan_run(plan, &scratch, &(conch_forest_job){row, 1, true, margins}));
    double got = forest->sums_in_float32 ? *(float *)margins : *margins;
    assert_true(got == *expected || (isnan(got) && isnan(*expected)));
  }
  conch_forest_scratch_clear(&scratch);
  conch_forest_plan_free(plan);
  free(expected);
  free(row);
}

static void check_mutations(conch_text sample) {
  static const char likely[] = "0123456789-, \n\0\1\2\3\x7f\x80\xff[]{}#$Lld";
  uint64_t seed = sample.size;
  char mutant[2048];
  require(sample.size <= sizeof(mutant));
  size_t accepted = 0;
  enum { ROUNDS = 20000 };
  for (int round = 0; round < ROUNDS; round++) {
    memcpy(mutant, sample.data, sample.size);
    for (int i = 0; i <= round % 3; i++) {
      uint64_t draw = test_random(&seed);
      mutant[test_random(&seed) % sample.size] =
          (char)(draw % 4 ? likely[(draw >> 8) % sizeof(likely)] : (char)(draw >> 8));
    }
    conch_forest *forest;
    conch_status_free(read_copy((conch_text){mutant, sample.size}, &forest));
    if (forest) evaluate(forest, &seed), accepted++;
    conch_forest_free(forest);
  }
  assert_in_range(accepted, 100, ROUNDS - 100);
}

TEST(mutations_are_refused_or_safe) {
  for_each_sample(check_mutations);
}

static void check_allocation_failures(conch_text sample) {
  for (int64_t successes = 0;; successes++) {
    conch_forest *forest;
    conch_memory_fail_after(successes);
    conch_status status = conch_forest_read(sample, &forest);
    if (!conch_memory_stop_failing()) {
      assert_ok(status);
      assert_true(successes > 5);
      conch_forest_free(forest);
      return;
    }
    assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
  }
}

TEST(every_allocation_may_fail) {
  for_each_sample(check_allocation_failures);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_xgboost_documents),
      cmocka_unit_test(reads_a_legacy_file_that_starts_like_json),
      cmocka_unit_test(reads_lightgbm_with_any_line_end),
      cmocka_unit_test(made_up_names_are_no_names),
      cmocka_unit_test(names_the_damage_in_xgboost_documents),
      cmocka_unit_test(names_the_damage_in_lightgbm_files),
      cmocka_unit_test(refuses_what_it_does_not_know),
      cmocka_unit_test(deep_nesting_is_refused),
      cmocka_unit_test(a_tree_may_be_very_deep),
      cmocka_unit_test(every_truncation_is_refused),
      cmocka_unit_test(mutations_are_refused_or_safe),
      cmocka_unit_test(every_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
