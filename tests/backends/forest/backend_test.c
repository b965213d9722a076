// The back end behind the engine: what a config may leave out, and the shapes that it leads to.
#include "backends/forest/backend.h"

#include <stdio.h>
#include <unistd.h>

#include "backends/forest/samples.h"
#include "base/memory.h"
#include "engine/engine.h"
#include "support/scratch.h"
#include "support/test.h"

#define BATCHED "max_batch_size: 8 "
#define INPUT(dims) "input { name: 'input__0' data_type: TYPE_FP32 dims: " dims " } "
#define OUTPUT(dims) "output { name: 'output__0' data_type: TYPE_FP32 dims: " dims " } "
#define SET(key, value) "parameters { key: '" key "' value { string_value: '" value "' } } "
#define PROBABILITIES SET("is_classifier", "true") SET("predict_proba", "true")

static scratch *files;
static conch_engine *engine;

static int set_up(void **state) {
  (void)state;
  // A failed test still holds its model, for which the engine would wait for ever.
  setenv("CMOCKA_TEST_ABORT", "1", 1);
  files = scratch_create();
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  conch_engine_destroy(engine);
  scratch_destroy(files);
  return 0;
}

// The samples have two features. LightGBM's has one output, and XGBoost's two.
static conch_status load(const char *sample, const char *config, conch_model **out_model) {
  scratch_write(files, "1/forest", sample);
  unlink(scratch_path(files, "config.pbtxt"));
  if (config) scratch_write(files, "config.pbtxt", config);
  static const conch_backend *const backends[] = {&conch_forest_backend, NULL};
  if (engine) conch_engine_destroy(engine);
  engine = NULL;
  CONCH_TRY(conch_engine_create(&(conch_engine_options){backends, .threads = 1}, &engine));
  return conch_engine_load_path(engine, files->folder, out_model);
}

static conch_status infer(conch_model *model, const int64_t *shape, size_t rank,
                          conch_response **out_response) {
  static float zeros[16];
  int64_t count;
  conch_request *request = conch_request_create();
  require(request && conch_shape_count(shape, rank, &count));
  conch_column input = {CONCH_TEXT("input__0"),
                        CONCH_TYPE_FP32,
                        rank,
                        shape,
                        .data = zeros,
                        .size = (size_t)count * sizeof(float)};
  request->inputs = &input;
  request->input_count = 1;
  conch_status status = conch_model_infer(model, request, out_response);
  conch_request_release(request);
  return status;
}

TEST(responses_have_the_shapes_of_fil) {
  static const struct {
    const char *sample, *config;
    size_t rank;
    int64_t shape[3];
    const char *response;
  } cases[] = {
      {sample_lightgbm, NULL, 2, {3, 2}, "[3]"},
      {sample_lightgbm, BATCHED INPUT("2") OUTPUT("1"), 2, {1, 2}, "[1]"},
      {sample_lightgbm, BATCHED INPUT("-1") OUTPUT("[1, 1]"), 2, {3, 2}, "[3]"},
      {sample_lightgbm, BATCHED INPUT("2") OUTPUT("1") PROBABILITIES, 2, {3, 2}, "[3]"},
      {sample_lightgbm, BATCHED INPUT("2") OUTPUT("2") PROBABILITIES, 2, {3, 2}, "[3,2]"},
      {sample_lightgbm, OUTPUT("2") PROBABILITIES SET("raw_score", "true"), 2, {3, 2}, "[3]"},
      {sample_xgboost_json, NULL, 2, {1, 2}, "[1,2]"},
      {sample_xgboost_json, BATCHED INPUT("[1, 2]") OUTPUT("[1, 2]"), 3, {3, 1, 2}, "[3,2]"},
      {sample_xgboost_json, BATCHED OUTPUT("-1"), 2, {3, 2}, "[3,2]"},
      // Without batches.
      {sample_lightgbm, INPUT("[-1, 2]") OUTPUT("[-1, 1]"), 2, {3, 2}, "[3]"},
      {sample_lightgbm, INPUT("[-1, 2]") OUTPUT("-1"), 2, {3, 2}, "[3]"},
      {sample_lightgbm, INPUT("[-1, 2]") OUTPUT("-1"), 2, {0, 2}, "[0]"},
      {sample_lightgbm, INPUT("2") OUTPUT("1"), 1, {2}, "[1]"},
      {sample_xgboost_json, INPUT("[-1, -1]"), 2, {3, 2}, "[3,2]"},
      {sample_xgboost_json, INPUT("[3, 2]") OUTPUT("[3, 2]"), 2, {3, 2}, "[3,2]"},
      {sample_xgboost_json, INPUT("[3, 2] reshape { shape: 6 }"), 2, {3, 2}, "[3,2]"},
      {sample_xgboost_json, INPUT("2"), 1, {2}, "[2]"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    conch_model *model;
    conch_response *response;
    assert_ok(load(cases[i].sample, cases[i].config, &model));
    assert_ok(infer(model, cases[i].shape, cases[i].rank, &response));
    const conch_column *output = response->outputs;
    assert_string_equal(conch_shape_show(output->shape, output->rank).text, cases[i].response);
    if (cases[i].sample == sample_xgboost_json) {
      assert_true(((const float *)output->data)[output->size / sizeof(float) - 1] == 281);
    }
    conch_response_free(response);
    conch_model_release(model);
  }
}

TEST(a_missing_config_is_made) {
  conch_model *model;
  assert_ok(load(sample_lightgbm, NULL, &model));
  const conch_model_config *config = conch_model_get_config(model);
  assert_true(conch_text_is(config->backend, "fil") && config->dynamic_batching);
  assert_int_equal(config->max_batch_size, 1 << 20);
  assert_true(config->input->data_type == CONCH_TYPE_FP32 && config->input->dims[0] == 2);
  assert_true(conch_text_is(config->output->name, "output__0"));
  assert_true(config->output->data_type == CONCH_TYPE_FP64 && config->output->dims[0] == 1);
  assert_int_equal(conch_model_get_traits(model)->feature_name_count, 2);
  conch_model_release(model);
}

TEST(the_width_is_checked_even_if_the_config_leaves_it_open) {
  conch_model *model;
  conch_response *response;
  assert_ok(load(sample_lightgbm, BATCHED INPUT("-1"), &model));
  assert_null(conch_model_get_config(model)->dynamic_batching);
  assert_fails(infer(model, (int64_t[]){4, 1}, 2, &response), CONCH_INVALID_ARGUMENT, "[-1,2]");
  conch_model_release(model);
}

TEST(a_config_that_does_not_suit_the_model_fails) {
  static const struct {
    const char *config, *message;
  } cases[] = {
      {BATCHED INPUT("3"), "'input__0' has the dims [3], but the model has 2 features"},
      {BATCHED INPUT("[-1, 2]"), "has the dims [-1,2]"},
      {INPUT("[-1, 1]"), "has the dims [-1,1]"},
      {BATCHED OUTPUT("2"), "has the dims [2], but with these parameters the model gives 1 value"},
      {BATCHED OUTPUT("3") PROBABILITIES, "has the dims [3]"},
      {BATCHED OUTPUT("3") SET("raw_score", "true"), "has the dims [3]"},
      {INPUT("[-1, 2]") OUTPUT("1"), "must start with -1"},
      {"input { data_type: TYPE_INT32 }", "has the data_type TYPE_INT32"},
      {"output { data_type: TYPE_STRING }", "has the data_type TYPE_STRING"},
      {"input { optional: true }", "cannot be optional"},
      {"input [{ name: 'a' }, { name: 'b' }]", "has 2 inputs"},
      {"output { name: 'leaf_output' data_type: TYPE_FP32 }", "must have the data_type TYPE_INT32"},
      {BATCHED "output { name: 'treeshap_output' dims: 2 }", "the model gives 3 values a row"},
      {"output [{ name: 'a' }, { name: 'b' }]", "has 2 outputs"},
  };
  conch_model *model;
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(load(sample_lightgbm, cases[i].config, &model), CONCH_INVALID_ARGUMENT,
                 cases[i].message);
  }
}

static conch_status infer_and_discard(conch_model *model) {
  conch_response *response;
  CONCH_TRY(infer(model, (int64_t[]){3, 2}, 2, &response));
  conch_response_free(response);
  return CONCH_OK;
}

TEST(serving_does_not_go_to_the_heap) {
  conch_model *model;
  assert_ok(load(sample_lightgbm, OUTPUT("2") PROBABILITIES, &model));
  assert_ok(infer_and_discard(model));
  uint64_t calls = conch_memory_heap_calls();
  for (int i = 0; i < 100; i++) assert_ok(infer_and_discard(model));
  assert_int_equal(conch_memory_heap_calls(), calls);
  conch_model_release(model);
}

TEST(every_allocation_of_a_load_may_fail) {
  for (int64_t successes = 0;; successes++) {
    conch_model *model;
    conch_memory_fail_after(successes);
    conch_status status = load(sample_xgboost_json, SET("max_rounds", "best"), &model);
    bool failed = conch_memory_stop_failing();
    if (status) {
      assert_true(failed);
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      continue;
    }
    assert_ok(infer_and_discard(model));
    conch_model_release(model);
    if (!failed) return;
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(responses_have_the_shapes_of_fil),
      cmocka_unit_test(a_missing_config_is_made),
      cmocka_unit_test(the_width_is_checked_even_if_the_config_leaves_it_open),
      cmocka_unit_test(a_config_that_does_not_suit_the_model_fails),
      cmocka_unit_test(serving_does_not_go_to_the_heap),
      cmocka_unit_test(every_allocation_of_a_load_may_fail),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
