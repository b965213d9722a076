// Every method of the device kernels against the reference and the CPU's links, bit for bit.
#include <math.h>

#include "backends/forest/answer_rows.h"
#include "backends/forest/fast_random.h"
#include "backends/forest/gpu/gpu_forest.h"
#include "backends/forest/link.h"
#include "backends/forest/reference.h"
#include "base/memory.h"
#include "support/devices.h"
#include "support/test.h"

// A forest, random rows, and the CPU's answers for them.
typedef struct trial {
  const conch_forest *forest;
  conch_answer answer;
  uint32_t row_count;
  bool rows_in_float32;
  void *rows, *expected;
} trial;

static conch_answer margins_of(const conch_forest *forest) {
  bool single = forest->sums_in_float32;
  return (conch_answer){{CONCH_LINK_IDENTITY, single, forest->output_count, 1, 1},
                        .width = forest->output_count,
                        .in_float32 = single};
}

static void draw_rows(trial *t, const forest_recipe *recipe, uint64_t *seed) {
  size_t width = recipe->features, outputs = recipe->outputs;
  double *row = conch_calloc(width + 2 * outputs, sizeof(double));
  t->rows = conch_calloc(t->row_count * width, conch_value_size(t->rows_in_float32));
  t->expected = conch_calloc(t->row_count, conch_answer_size(&t->answer));
  require(row && t->rows && t->expected);
  double *margins = row + width, *values = margins + outputs;
  for (size_t r = 0; r < t->row_count; r++) {
    for (size_t f = 0; f < width; f++) {
      row[f] = conch_round_value(t->rows_in_float32, random_value(recipe, seed));
      conch_store_value(t->rows_in_float32, t->rows, r * width + f, row[f]);
    }
    conch_forest_reference_margins(t->forest, row, margins);
    for (size_t k = 0; k < outputs; k++)
      conch_store_value(t->answer.link.in_float32, values, k, margins[k]);
    conch_link_plain(&t->answer.link, values, 1);
    conch_answer_write(&t->answer, values, 1,
                       (char *)t->expected + r * conch_answer_size(&t->answer));
  }
  conch_free(row);
}

// The row after the last must stay as it was.
static void check_method(const trial *t, const conch_gpu_forest *gpu, conch_gpu_method method) {
  size_t row_size = conch_answer_size(&t->answer), size = t->row_count * row_size;
  size_t values = (size_t)t->row_count * t->forest->feature_count;
  unsigned char *got = conch_malloc(size + row_size);
  conch_device_queue *queue;
  require(got);
  assert_ok(conch_device_queue_begin(&gpu->device, &queue));
  conch_device_span answers = conch_device_queue_result(queue, got, size + row_size);
  conch_enqueue_fill(queue, answers, 0x55);
  conch_gpu_rows rows = {
      conch_enqueue_upload(queue, t->rows, values * conch_value_size(t->rows_in_float32)),
      t->row_count, t->rows_in_float32, method};
  conch_enqueue_forest(queue, gpu, &t->answer, rows, answers);
  assert_ok(test_finish(queue));
  for (size_t i = 0; i < size + row_size; i++) {
    if (got[i] == (i < size ? ((unsigned char *)t->expected)[i] : 0x55)) continue;
    fail_msg("%s, tiles of %u, %u teams: row %zu of %u differs",
             conch_device_kind_name(gpu->device.kind), method.tile_rows, method.teams, i / row_size,
             t->row_count);
  }
  conch_free(got);
}

// Gives the most rows of a tile, which is 0 if the forest suits none.
static uint32_t check_trial(trial t, const forest_recipe *recipe, uint64_t seed) {
  uint32_t most = 0;
  draw_rows(&t, recipe, &seed);
  EACH_DEVICE(each) {
    conch_gpu_forest gpu;
    assert_ok(conch_gpu_forest_build(&gpu, t.forest, &each->device));
    conch_gpu_method last = {1};
    for (size_t rows = 1; rows < 1 << 20; rows *= 2) {
      conch_gpu_method method = conch_gpu_choose_method(&gpu, rows);
      if (memcmp(&method, &last, sizeof(last)) != 0) check_method(&t, &gpu, method);
      last = method;
    }
    most = last.tile_rows;
    conch_gpu_forest_clear(&gpu);
  }
  conch_free(t.rows);
  conch_free(t.expected);
  return most;
}

static uint32_t check_margins(const conch_forest *forest, const forest_recipe *recipe,
                              uint32_t rows, uint64_t seed) {
  check_trial((trial){forest, margins_of(forest), rows, true}, recipe, seed);
  return check_trial((trial){forest, margins_of(forest), rows, false}, recipe, seed);
}

// The random forests' upper categories are huge, which tiles do not take.
static conch_forest *forest_of_small_categories(const forest_recipe *recipe, uint64_t *seed) {
  conch_forest *forest = random_forest(recipe, seed);
  for (conch_forest_node *node = forest->nodes; node < forest->nodes + forest->node_count; node++) {
    conch_forest_span *set = &node->categories;
    while (node->kind == CONCH_NODE_CATEGORICAL && set->count &&
           forest->categories[set->first + set->count - 1] >= CONCH_BYTE_UNLISTED) {
      set->count--;
    }
  }
  return forest;
}

static uint32_t check_recipe(forest_recipe recipe, uint32_t rows, uint64_t seed) {
  conch_forest *forest = forest_of_small_categories(&recipe, &seed);
  uint32_t most = check_margins(forest, &recipe, rows, seed);
  conch_forest_free(forest);
  return most;
}

static const forest_recipe ordinary = {7, 1, 13, 6, 64, .thresholds = 200, .like_xgboost = true};

TEST(random_forests_agree_with_the_reference) {
  enum { FORESTS = 60 };
  size_t tiled = 0, tiled_with_sets = 0;
  for (uint64_t i = 0, seed = 1; i < FORESTS; i++) {
    forest_recipe recipe = random_recipe(&seed);
    bool suits = check_recipe(recipe, 1 + test_random(&seed) % 300, i);
    tiled += suits;
    tiled_with_sets += suits && recipe.categories;
  }
  assert_true(tiled > FORESTS / 2 && tiled < FORESTS && tiled_with_sets > FORESTS / 15);
}

TEST(lengths_around_a_tile_agree) {
  static const uint32_t rows[] = {1, 31, 32, 33, 63, 65, 127, 128, 129, 257};
  forest_recipe recipe = ordinary;
  for (size_t i = 0; i < CONCH_COUNT_OF(rows); i++) {
    recipe.outputs = 1 + i % 3;
    recipe.like_xgboost = i % 2;
    assert_int_equal(check_recipe(recipe, rows[i], i), 128);
  }
}

// Small enough for Oclgrind, and with more trees than one round of the teams or one chunk takes.
TEST(members_take_turns_without_a_race) {
  forest_recipe recipe = {5, 2, 150, 2, 3, .thresholds = 9, .categories = 6, .vector_leaves = true};
  assert_true(check_recipe(recipe, 2, 1));
  recipe = (forest_recipe){
      3, 2, 1100, 1, 2, .thresholds = 9, .like_xgboost = true, .linear_leaves = true};
  assert_false(check_recipe(recipe, 2, 2));
  assert_true(check_recipe(ordinary, 35, 3));
}

TEST(threshold_counts_around_a_column_agree) {
  static const uint32_t counts[] = {254, 255, 256, 510, 511};
  for (uint64_t i = 0; i < CONCH_COUNT_OF(counts); i++) {
    forest_recipe recipe = {
        1, 1, counts[i], 1, 2, .full = true, .thresholds = counts[i] + 2, .zero_is_missing = true};
    conch_forest *forest = random_forest(&recipe, &(uint64_t){i});
    for (size_t tree = 0; tree < counts[i]; tree++)
      forest->nodes[3 * tree].threshold = ((double)tree - counts[i] / 2.0) / 7;
    assert_true(check_margins(forest, &recipe, 300, i));
    conch_forest_free(forest);
  }
}

TEST(deep_and_huge_trees_agree) {
  forest_recipe chains = {30, 1, 5, 700, 700, .chains = true, .thresholds = 40};
  assert_true(check_recipe(chains, 70, 1));
  forest_recipe huge = {5, 2, 2, 30, 16383, .full = true, .thresholds = 100};
  assert_true(check_recipe(huge, 500, 2));
  huge.most_leaves++;  // now the last split is too far from its children
  assert_false(check_recipe(huge, 70, 3));
}

TEST(wide_forests_get_smaller_tiles_and_then_none) {
  static const struct {
    uint32_t features, tile_rows;
  } cases[] = {{128, 128}, {129, 64}, {200, 32}, {CONCH_TILE_MOST_COLUMNS / 2, 32}, {460, 0}};
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {  // with two columns for each feature
    forest_recipe recipe = {cases[i].features, 1, 40, 8, 256, .full = true, .thresholds = 9};
    assert_int_equal(check_recipe(recipe, 40, i), cases[i].tile_rows);
  }
}

TEST(categories_agree_up_to_the_last_of_a_byte_and_beyond) {
  forest_recipe recipe = {2, 1, 30, 7, 128, .full = true, .thresholds = 9, .categories = 520};
  assert_true(check_recipe(recipe, 2000, 1));
  conch_forest *forest = random_forest(&recipe, &(uint64_t){2});
  assert_false(check_margins(forest, &recipe, 100, 2));
  conch_forest_free(forest);
  recipe = (forest_recipe){2, 1, 2, 10, 1000, .full = true, .thresholds = 9, .categories = 9};
  assert_false(check_recipe(recipe, 100, 3));  // too many sets in a tree
}

TEST(many_outputs_agree) {
  assert_true(check_recipe((forest_recipe){3, 700, 900, 2, 4, .thresholds = 9}, 3, 1));
  forest_recipe vectors = {3, 700, 6, 2, 4, .thresholds = 9, .vector_leaves = true};
  assert_false(check_recipe(vectors, 3, 2));
}

TEST(every_link_and_form_of_answer_agrees) {
  for (uint64_t i = 0; i < (uint64_t)8 * (CONCH_LINK_TANH + 1); i++) {
    forest_recipe recipe = ordinary;
    conch_answer_form form = i / 2 % 4;
    recipe.like_xgboost = i % 2;
    recipe.outputs = form == CONCH_ANSWER_BOTH_CLASSES ? 1 : 3;
    conch_forest *forest = random_forest(&recipe, &(uint64_t){i});
    for (size_t n = 0; n < forest->node_count; n += 61) {  // margins that overflow, and NaN
      static const double extremes[] = {-100, 100, -730, INFINITY, 0x1p100, -INFINITY};
      if (forest->nodes[n].kind == CONCH_NODE_LEAF) forest->nodes[n].value = extremes[n % 6];
    }
    conch_answer answer = margins_of(forest);
    answer.link.kind = (conch_forest_link)(i / 8);
    if (i % 3 == 0) answer.link.divisor = 3, answer.link.scale = 0.7;
    answer.form = form;
    answer.threshold = 0.25;
    answer.in_float32 = i % 5 < 3;
    if (form == CONCH_ANSWER_BOTH_CLASSES) answer.width = 2;
    if (form == CONCH_ANSWER_BEST_CLASS) answer.width = 1;
    check_trial((trial){forest, answer, 150, true}, &recipe, i);
    conch_forest_free(forest);
  }
}

TEST(every_allocation_of_a_build_may_fail) {
  conch_forest *forest = random_forest(&ordinary, &(uint64_t){1});
  for (int64_t successes = 0;; successes++) {
    conch_gpu_forest gpu;
    conch_memory_fail_after(successes);
    conch_status status = conch_gpu_forest_build(&gpu, forest, &(conch_device){0});
    bool failed = conch_memory_stop_failing();
    conch_gpu_forest_clear(&gpu);
    if (!failed) break;
    assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
  }
  conch_forest_free(forest);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_forests_agree_with_the_reference),
      cmocka_unit_test(lengths_around_a_tile_agree),
      cmocka_unit_test(members_take_turns_without_a_race),
      cmocka_unit_test(threshold_counts_around_a_column_agree),
      cmocka_unit_test(deep_and_huge_trees_agree),
      cmocka_unit_test(wide_forests_get_smaller_tiles_and_then_none),
      cmocka_unit_test(categories_agree_up_to_the_last_of_a_byte_and_beyond),
      cmocka_unit_test(many_outputs_agree),
      cmocka_unit_test(every_link_and_form_of_answer_agrees),
      cmocka_unit_test(every_allocation_of_a_build_may_fail),
  };
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return cmocka_run_group_tests(tests, NULL, NULL);
}
