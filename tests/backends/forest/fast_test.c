// Every method at every level against the reference, bit for bit. This file is built twice: for the
// levels that the processor has, and with EMULATED for all of them, on SIMDe (extra.cmake).
#include <math.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/forest/fast/choice.h"
#include "backends/forest/fast_random.h"
#include "backends/forest/reference.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "support/test.h"

#ifdef EMULATED
enum { RANDOM_FORESTS = 40, FIRST_LEVEL = CONCH_CPU_AVX2 };
#define LAST_LEVEL ((int)CONCH_CPU_AVX512VBMI)

static conch_status create_plan(const conch_forest *forest, int level, conch_forest_plan **out) {
  static const conch_forest_kernels *const by_level[] = {NULL, &conch_forest_kernels_avx2,
                                                         &conch_forest_kernels_avx512,
                                                         &conch_forest_kernels_avx512vbmi};
  return conch_forest_plan_create_for(forest, by_level[level], out);
}
#else
enum { RANDOM_FORESTS = 300, FIRST_LEVEL = CONCH_CPU_PLAIN };
#define LAST_LEVEL ((int)conch_cpu_detect_level())
#define create_plan conch_forest_plan_create
#endif

// Memory that ends where an inaccessible page begins.
typedef struct guarded {
  char *pages, *end;
  size_t size;
} guarded;

static guarded guard(size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = conch_round_up(size, page);
  char *pages =
      mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED && mprotect(pages + usable, page, PROT_NONE) == 0);
  return (guarded){pages, pages + usable, usable + page};
}

// A forest, random rows, and the reference's margins for them. Jobs take the last rows.
typedef struct trial {
  conch_forest *forest;
  size_t row_count;
  bool float64;
  guarded rows, margins;
  double *expected;
} trial;

static trial start_trial(const forest_recipe *recipe, size_t rows, bool float64, uint64_t seed) {
  size_t width = recipe->features, outputs = recipe->outputs;
  trial t = {random_forest(recipe, &seed),
             rows,
             float64,
             guard(rows * width * sizeof(double)),
             guard(rows * outputs * sizeof(double)),
             conch_calloc(rows * outputs, sizeof(double))};
  double *row = conch_calloc(width, sizeof(*row));
  require(t.expected && row);
  for (size_t r = 0; r < rows; r++) {
    size_t from_end = (rows - r) * width;
    for (size_t f = 0; f < width; f++) {
      row[f] = random_value(recipe, &seed);
      if (float64) {
        ((double *)t.rows.end - from_end)[f] = row[f];
      } else {
        row[f] = ((float *)t.rows.end - from_end)[f] = (float)row[f];
      }
    }
    conch_forest_reference_margins(t.forest, row, t.expected + r * outputs);
  }
  conch_free(row);
  return t;
}

static void end_trial(trial *t) {
  munmap(t->rows.pages, t->rows.size);
  munmap(t->margins.pages, t->margins.size);
  conch_free(t->expected);
  conch_forest_free(t->forest);
}

static conch_forest_job job_for(const trial *t, size_t rows, conch_forest_method method) {
  size_t row_size = t->forest->feature_count * (t->float64 ? sizeof(double) : sizeof(float));
  size_t size = rows * t->forest->output_count * conch_margin_size(t->forest);
  memset(t->margins.end - size, 0x55, size);
  return (conch_forest_job){t->rows.end - rows * row_size, rows, t->float64, t->margins.end - size,
                            .method = method};
}

static void check_margins(const trial *t, const conch_forest_plan *plan,
                          const conch_forest_job *job) {
  size_t outputs = t->forest->output_count;
  const double *expected = t->expected + (t->row_count - job->row_count) * outputs;
  for (size_t i = 0; i < job->row_count * outputs; i++) {
    double found = t->forest->sums_in_float32 ? ((float *)job->out_margins)[i]
                                              : ((double *)job->out_margins)[i];
    bool same = found == expected[i] && !signbit(found) == !signbit(expected[i]);
    if (same || (isnan(found) && isnan(expected[i]))) continue;
    fail_msg("%s at level %d, row %zu of %zu: %a, not %a", conch_forest_method_name(job->method),
             plan->kernels->level, i / outputs, job->row_count, found, expected[i]);
  }
}

// Each run gets new scratch of just the size asked for, so that ASan sees any overrun.
static void check_plan(const trial *t, const conch_forest_plan *plan, size_t rows) {
  for (conch_forest_method method = 0; method < CONCH_METHOD_COUNT; method++) {
    conch_forest_scratch scratch = {0};
    conch_forest_job job = job_for(t, rows, method);
    assert_ok(conch_forest_plan_run(plan, &scratch, &job));
    check_margins(t, plan, &job);
    conch_forest_scratch_clear(&scratch);
  }
}

// What a recipe led to, so that a test can show that it reached the code that it is meant for.
typedef struct layouts {
  conch_walk_form walk;
  bool byte_lanes, bit_lanes;
  unsigned search_levels;
  bool sparse_sets, crowns, oblivious, long_shares;
} layouts;

static layouts layouts_of(const conch_forest_plan *plan) {
  layouts found = {plan->walk.form, conch_forest_plan_has(plan, CONCH_KERNEL_BYTE_LANES),
                   conch_forest_plan_has(plan, CONCH_KERNEL_WORD_BIT_LANES),
                   plan->ranks.feature_count ? plan->ranks.features[0].levels : 0};
  found.crowns = plan->crowns != NULL;
  found.oblivious =
      found.byte_lanes && plan->forest->tree_count && plan->byte_lanes.trees[0].oblivious;
  found.long_shares = plan->share_rows > CONCH_BLOCK_ROWS;
  for (size_t i = 0; found.walk == CONCH_WALK_SETS && i < plan->forest->node_count; i++) {
    found.sparse_sets |= ((conch_walk_node *)plan->walk.nodes)[i].test == CONCH_WALK_SPARSE_SET;
  }
  return found;
}

// Of `row_counts`, the first is the largest and a 0 is the last.
static layouts check_recipe(forest_recipe recipe, const size_t *row_counts, uint64_t seed) {
  layouts found = {0};
  for (int float64 = 0; float64 < 2; float64++) {
    trial t = start_trial(&recipe, row_counts[0], float64, seed);
    for (int level = FIRST_LEVEL; level <= LAST_LEVEL; level++) {
      conch_forest_plan *plan;
      assert_ok(create_plan(t.forest, level, &plan));
      assert_int_equal(plan->kernels->level, level);
      for (const size_t *rows = row_counts; *rows; rows++) check_plan(&t, plan, *rows);
      found = layouts_of(plan);
      conch_forest_plan_free(plan);
    }
    end_trial(&t);
  }
  return found;
}

static const size_t some_rows[] = {530, 64, 1, 0};
static const forest_recipe ordinary = {.features = 7,
                                       .outputs = 1,
                                       .trees = 12,
                                       .most_depth = 6,
                                       .most_leaves = 64,
                                       .thresholds = 200,
                                       .like_xgboost = true};

TEST(random_forests_agree_with_the_reference) {
  size_t byte_lanes = 0, bit_lanes = 0, sets = 0;
  for (uint64_t i = 0, seed = 1; i < RANDOM_FORESTS; i++) {
    size_t rows[] = {65 + test_random(&seed) % 600, 2 + test_random(&seed) % 63, 1, 0};
    layouts found = check_recipe(random_recipe(&seed), rows, i);
    byte_lanes += found.byte_lanes;
    bit_lanes += found.bit_lanes;
    sets += found.walk == CONCH_WALK_SETS;
  }
  assert_true(byte_lanes > RANDOM_FORESTS / 3 && sets > RANDOM_FORESTS / 10);
  assert_int_equal(bit_lanes, RANDOM_FORESTS);
}

TEST(lengths_around_every_width_agree) {
  static const size_t rows[] = {1025, 1024, 1023, 577, 513, 512, 511, 257, 256,
                                255,  129,  128,  127, 65,  64,  63,  33,  32,
                                31,   17,   16,   15,  9,   8,   7,   2,   0};
  forest_recipe recipe = ordinary;
  for (recipe.features = 15; recipe.features <= 17; recipe.features++) {
    recipe.outputs = recipe.features % 3 + 1;
    recipe.like_xgboost = recipe.features % 2;
    assert_true(check_recipe(recipe, rows, 2).byte_lanes);
  }
}

TEST(every_size_of_leaf_table_agrees) {
  for (uint32_t i = 0; i < 2 * 14; i++) {
    forest_recipe recipe = ordinary;
    recipe.trees = 3;
    recipe.full = true;
    recipe.most_depth = i / 2;
    recipe.most_leaves = 1u << recipe.most_depth;
    recipe.like_xgboost = i % 2;
    layouts found = check_recipe(recipe, some_rows, i);
    assert_int_equal(found.byte_lanes, recipe.most_depth <= 8);
    assert_int_equal(found.bit_lanes, recipe.most_depth <= 12);
  }
}

TEST(thousands_of_thresholds_stay_in_lanes) {
  forest_recipe recipe = {1, 1, 40, 8, 256, .full = true, .thresholds = 50000};
  layouts found = check_recipe(recipe, some_rows, 3);
  assert_true(found.byte_lanes && found.bit_lanes);
  assert_int_equal(found.search_levels, 4);
}

TEST(threshold_counts_around_a_block_of_keys_agree) {
  static const uint32_t counts[] = {15, 16, 17, 127, 128, 254, 255, 256, 257, 510, 511};
  for (size_t i = 0; i < CONCH_COUNT_OF(counts); i++) {
    forest_recipe recipe = {1, 1, counts[i], 1, 2, .full = true, .thresholds = counts[i] + 2};
    uint64_t seed = i;
    trial t = start_trial(&recipe, 520, false, seed);
    for (uint32_t tree = 0; tree < counts[i]; tree++) {
      t.forest->nodes[3 * tree].threshold = (tree - counts[i] / 2.0) / 7;
    }
    for (size_t row = 0; row < t.row_count; row++) {
      double x = ((float *)t.rows.end - t.row_count)[row];
      conch_forest_reference_margins(t.forest, &x, &t.expected[row]);
    }
    for (int level = FIRST_LEVEL; level <= LAST_LEVEL; level++) {
      conch_forest_plan *plan;
      assert_ok(create_plan(t.forest, level, &plan));
      assert_int_equal(plan->ranks.most_thresholds, counts[i]);
      check_plan(&t, plan, t.row_count);
      conch_forest_plan_free(plan);
    }
    end_trial(&t);
  }
}

TEST(huge_and_deep_trees_are_walked) {
  forest_recipe huge = {5, 2, 2, 30, 20000, .full = true, .thresholds = 100000};
  assert_int_equal(check_recipe(huge, some_rows, 4).walk, CONCH_WALK_WIDE);
  forest_recipe chains = {30, 1, 5, 700, 700, .chains = true, .thresholds = 40};
  assert_true(check_recipe(chains, some_rows, 5).bit_lanes);
}

TEST(hundreds_of_features_with_few_thresholds_agree) {
  for (uint32_t thresholds = 3; thresholds < 100; thresholds *= 5) {
    forest_recipe recipe = {203, 1, 60, 6, 64, .full = true, .thresholds = thresholds};
    recipe.like_xgboost = thresholds > 3;
    assert_true(check_recipe(recipe, (size_t[]){531, 62, 0}, thresholds).byte_lanes);
  }
}

TEST(oblivious_trees_agree) {
  for (uint32_t depth = 2; depth <= 8; depth++) {
    forest_recipe recipe = {9, 1 + depth % 2, 20, depth, 256, .full = true, .thresholds = 300};
    recipe.oblivious = true;
    recipe.only_vector_leaves = depth % 2;
    assert_true(check_recipe(recipe, some_rows, depth).oblivious);
  }
}

TEST(forests_beyond_the_caches_agree_in_long_shares) {
  for (uint32_t outputs = 1; outputs <= 3; outputs += 2) {
    forest_recipe recipe = {6, outputs, 5, 30, 15000, .full = true, .thresholds = 100000};
    recipe.only_vector_leaves = outputs > 1;
    assert_true(check_recipe(recipe, (size_t[]){8300, 700, 0}, outputs).long_shares);
  }
}

TEST(crowns_agree_for_any_count_of_columns_and_trees) {
  static const uint32_t features[] = {1, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129};  // two slots each
  static const uint32_t trees[] = {16, 31, 32, 33, 63, 64, 65, 127, 129, 512, 513};
  for (size_t i = 0; i < CONCH_COUNT_OF(features); i++) {
    forest_recipe recipe = {features[i],
                            1 + i % 2,
                            trees[i],
                            5 + i % 5,
                            80,
                            .full = i % 3,
                            .thresholds = i ? 50 : 2000,
                            .vector_leaves = i % 4 == 1};
    uint32_t reach = LAST_LEVEL == CONCH_CPU_PLAIN        ? 0
                     : LAST_LEVEL == CONCH_CPU_AVX512VBMI ? 256
                                                          : 128;
    assert_int_equal(check_recipe(recipe, (size_t[]){40, 1, 0}, i).crowns,
                     2 * features[i] <= reach);
  }
}

TEST(more_trees_than_cursors_agree) {
  forest_recipe recipe = {9, 3, 1100, 12, 9, .thresholds = 20};
  check_recipe(recipe, (size_t[]){130, 3, 1, 0}, 6);
}

TEST(features_with_many_categories_agree) {
  forest_recipe recipe = {1, 1, 40, 7, 128, .full = true, .thresholds = 9, .categories = 20000};
  layouts found = check_recipe(recipe, some_rows, 7);
  assert_true(found.sparse_sets && found.bit_lanes);
}

TEST(very_many_outputs_agree) {
  forest_recipe recipe = {3, 5000, 6, 2, 4, .thresholds = 9, .vector_leaves = true};
  assert_false(check_recipe(recipe, (size_t[]){20, 0}, 8).bit_lanes);
}

enum { THREADED_ROWS = 4000 };

typedef struct finish_log {
  const float *margins;
  atomic_int times[THREADED_ROWS];
  float seen[THREADED_ROWS];
} finish_log;

static void log_finish(void *context, size_t first_row, size_t row_count) {
  finish_log *log = context;
  for (size_t row = first_row; row < first_row + row_count; row++) {
    log->times[row]++;
    log->seen[row] = log->margins[row];
  }
}

TEST(threads_give_the_same_bits_and_finish_each_row_once) {
  trial t = start_trial(&ordinary, THREADED_ROWS, false, 9);
  conch_pool *pool;
  conch_forest_plan *plan;
  assert_ok(conch_pool_create(5, &pool));
  assert_ok(create_plan(t.forest, LAST_LEVEL, &plan));
  plan->rows_per_thread = 3;
  conch_forest_scratch scratch = {0};
  for (uint64_t i = 0, seed = 9; i < 60; i++) {
    size_t rows = test_random(&seed) % (i % 3 ? THREADED_ROWS : 100);
    conch_forest_job job = job_for(&t, rows, i % CONCH_METHOD_COUNT);
    finish_log log = {job.out_margins};
    job.pool = pool;
    job.most_threads = i % 7;
    job.finish = log_finish;
    job.context = &log;
    assert_ok(conch_forest_plan_run(plan, &scratch, &job));
    check_margins(&t, plan, &job);
    for (size_t row = 0; row < t.row_count; row++) assert_int_equal(log.times[row], row < rows);
    assert_memory_equal(log.seen, job.out_margins, rows * sizeof(float));
    conch_forest_scratch_clear(&scratch);
  }
  conch_forest_plan_free(plan);
  conch_pool_destroy(pool);
  end_trial(&t);
}

TEST(lanes_are_picked_for_batches_and_the_walk_for_a_row) {
  for (uint64_t seed = 0; seed < 4; seed++) {
    forest_recipe recipe = {20,
                            1 + seed % 2 * 4,
                            100,
                            6,
                            64,
                            .full = true,
                            .thresholds = 100,
                            .categories = seed / 2 * 20};
    conch_forest *forest = random_forest(&recipe, &(uint64_t){seed});
    for (int level = FIRST_LEVEL; level <= LAST_LEVEL; level++) {
      conch_forest_plan *plan;
      assert_ok(create_plan(forest, level, &plan));
      assert_int_equal(conch_forest_plan_method(plan, 1), CONCH_METHOD_RANK_WALK);
      assert_int_not_equal(conch_forest_plan_method(plan, 10000), CONCH_METHOD_RANK_WALK);
      conch_forest_plan_free(plan);
    }
    conch_forest_free(forest);
  }
}

TEST(every_failed_allocation_is_reported_and_scratch_is_reused) {
  forest_recipe recipe = ordinary;
  for (recipe.categories = 0; recipe.categories <= 30; recipe.categories += 30) {
    trial t = start_trial(&recipe, 600, false, 10);
    conch_forest_plan *plan;
    conch_forest_scratch scratch = {0};
    conch_forest_job job = job_for(&t, t.row_count, CONCH_METHOD_AUTO);
    for (int64_t successes = 0;; successes++) {
      plan = NULL;
      conch_memory_fail_after(successes);
      conch_status status = create_plan(t.forest, LAST_LEVEL, &plan);
      if (!status) status = conch_forest_plan_run(plan, &scratch, &job);
      if (!conch_memory_stop_failing()) break;
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      conch_forest_plan_free(plan);
    }
    uint64_t heap_calls = conch_memory_heap_calls();
    assert_ok(conch_forest_plan_run(plan, &scratch, &job));
    assert_int_equal(conch_memory_heap_calls(), heap_calls);
    check_margins(&t, plan, &job);
    conch_forest_scratch_clear(&scratch);
    conch_forest_plan_free(plan);
    end_trial(&t);
  }
}

TEST(the_callers_float_mode_changes_nothing) {
#if defined(__x86_64__)
  enum { FLUSHED_AND_TRUNCATING = CONCH_MXCSR_DEFAULT | 0x8040 | 0x6000 };
  trial t = start_trial(&ordinary, 600, true, 11);
  conch_forest_plan *plan;
  conch_forest_scratch scratch = {0};
  conch_forest_job job = job_for(&t, t.row_count, CONCH_METHOD_AUTO);
  _mm_setcsr(FLUSHED_AND_TRUNCATING);
  assert_ok(create_plan(t.forest, LAST_LEVEL, &plan));
  assert_ok(conch_forest_plan_run(plan, &scratch, &job));
  unsigned mode = _mm_getcsr() & ~CONCH_MXCSR_FLAGS;
  _mm_setcsr(CONCH_MXCSR_DEFAULT);
  assert_int_equal(mode, FLUSHED_AND_TRUNCATING);
  check_margins(&t, plan, &job);
  conch_forest_scratch_clear(&scratch);
  conch_forest_plan_free(plan);
  end_trial(&t);
#else
  skip();
#endif
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_forests_agree_with_the_reference),
      cmocka_unit_test(lengths_around_every_width_agree),
      cmocka_unit_test(every_size_of_leaf_table_agrees),
      cmocka_unit_test(thousands_of_thresholds_stay_in_lanes),
      cmocka_unit_test(threshold_counts_around_a_block_of_keys_agree),
      cmocka_unit_test(huge_and_deep_trees_are_walked),
      cmocka_unit_test(hundreds_of_features_with_few_thresholds_agree),
      cmocka_unit_test(oblivious_trees_agree),
      cmocka_unit_test(forests_beyond_the_caches_agree_in_long_shares),
      cmocka_unit_test(crowns_agree_for_any_count_of_columns_and_trees),
      cmocka_unit_test(more_trees_than_cursors_agree),
      cmocka_unit_test(features_with_many_categories_agree),
      cmocka_unit_test(very_many_outputs_agree),
      cmocka_unit_test(threads_give_the_same_bits_and_finish_each_row_once),
      cmocka_unit_test(lanes_are_picked_for_batches_and_the_walk_for_a_row),
      cmocka_unit_test(every_failed_allocation_is_reported_and_scratch_is_reused),
      cmocka_unit_test(the_callers_float_mode_changes_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
