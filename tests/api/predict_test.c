#include "conch/predict.h"

#include <pthread.h>

#include "base/memory.h"
#include "support/test.h"

#define IRIS CONCH_EXAMPLE_MODELS "/iris"

enum { MANY_ROWS = 70000 };  // two requests
static float rows[MANY_ROWS][4];

static conch_status predict(conch_predictor *predictor, int64_t count, float *out_last) {
  conch_prediction *prediction;
  CONCH_TRY(conch_prediction_create(predictor, &prediction));
  conch_status status =
      conch_prediction_input(prediction, "input__0", CONCH_FP32, (int64_t[]){count, 4}, 2, NULL,
                             rows[MANY_ROWS - count], (size_t)count * sizeof(*rows));
  if (!status) status = conch_prediction_parameter(prediction, "note", CONCH_STRING, "text");
  if (!status) status = conch_prediction_run(prediction);
  const void *values;
  if (conch_prediction_output(prediction, 0, NULL, NULL, NULL, NULL, &values, NULL))
    *out_last = ((const float *)values)[3 * count - 1];
  conch_prediction_destroy(prediction);
  return status;
}

TEST(every_failed_allocation_is_reported) {
  memcpy(rows[MANY_ROWS - 1], (float[]){6.7f, 3, 5.2f, 2.3f}, sizeof(*rows));
  conch_predictor *predictor;
  const char *options[] = {"threads=1", "device=cpu", "outputs=*", NULL};
  float alone = 0, last = 0;
  for (int64_t successes = 0;; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = conch_predictor_open(IRIS, options, &predictor);
    if (!status) status = predict(predictor, 1, &alone);
    if (!status) status = predict(predictor, MANY_ROWS, &last);
    bool failed = conch_memory_stop_failing();
    conch_predictor_destroy(predictor);
    if (status) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
    if (!failed) break;
  }
  assert_true(alone > 0.9f && last == alone);
}

TEST(a_column_that_does_not_fit_its_values_is_refused) {
  conch_predictor *predictor;
  conch_prediction *prediction;
  assert_fails(conch_predictor_open(IRIS, (const char *[]){"colour=red", NULL}, &predictor),
               CONCH_INVALID_ARGUMENT, "colour: there is no such option");
  assert_ok(conch_predictor_open(IRIS, NULL, &predictor));
  assert_ok(conch_prediction_create(predictor, &prediction));
  conch_predictor_destroy(predictor);  // the prediction keeps it
  static const int64_t shape[] = {2, 4};
  static const int64_t wrong[][2] = {{4, 5}, {-1, 9}, {INT64_MAX, 1}, {1, 2}};
  for (size_t i = 0; i < CONCH_COUNT_OF(wrong); i++) {
    assert_fails(conch_prediction_input(prediction, "x", CONCH_FP32, shape, 2, wrong[i], rows, 32),
                 CONCH_INVALID_ARGUMENT, "input 'x'");
    assert_fails(conch_prediction_input(prediction, "x", CONCH_FP32, wrong[i], 2, NULL, rows, 32),
                 CONCH_INVALID_ARGUMENT, "input 'x'");
  }
  assert_fails(conch_prediction_input(prediction, "x", (conch_type)15, shape, 2, NULL, rows, 32),
               CONCH_INVALID_ARGUMENT, "15 is not a type");
  assert_ok(conch_prediction_input(prediction, "input__0", CONCH_FP32, shape, 2, NULL, rows, 32));
  conch_prediction_cancel(prediction);
  assert_fails(conch_prediction_run(prediction), CONCH_CANCELLED, "");
  assert_fails(conch_prediction_run(prediction), CONCH_INVALID_ARGUMENT, "only once");
  assert_null(conch_prediction_output(prediction, 0, NULL, NULL, NULL, NULL, NULL, NULL));
  conch_prediction_destroy(prediction);
}

TEST(repeated_options_add_up) {
  const char *options[] = {"model-repository=" CONCH_EXAMPLE_MODELS, "model-repository=" IRIS "/1",
                           "outputs=Jet_pt", "outputs=Met_pt", NULL};
  conch_predictor *predictor;
  assert_ok(conch_predictor_open("jets", options, &predictor));
  assert_string_equal(conch_predictor_output_name(predictor, 0), "Jet_pt");
  assert_string_equal(conch_predictor_output_name(predictor, 1), "Met_pt");
  conch_predictor_destroy(predictor);
}

TEST(an_input_that_is_given_twice_is_refused_by_a_client_too) {
  conch_client_options *options = conch_client_options_create();
  conch_client_options_set_fallback(options, CONCH_EXAMPLE_MODELS);
  conch_predictor *predictor;
  conch_prediction *prediction;
  assert_ok(conch_predictor_connect(options, "iris", &predictor));
  assert_ok(conch_prediction_create(predictor, &prediction));
  for (int i = 0; i < 2; i++) {
    assert_ok(conch_prediction_input(prediction, "input__0", CONCH_FP32, (int64_t[]){1, 4}, 2, NULL,
                                     rows[i], sizeof(*rows)));
  }
  assert_fails(conch_prediction_run(prediction), CONCH_INVALID_ARGUMENT, "already exists");
  conch_prediction_destroy(prediction);
  conch_predictor_destroy(predictor);
  conch_client_options_destroy(options);
}

static void *predict_often(void *predictor) {
  float alone = 0, last = 1;
  for (int i = 0; i < 5; i++) {
    conch_status_free(predict(predictor, 1, &alone));
    conch_status_free(predict(predictor, MANY_ROWS, &last));
  }
  return alone == last ? predictor : NULL;
}

TEST(threads_share_a_predictor) {
  conch_predictor *predictor;
  assert_ok(
      conch_predictor_open(IRIS, (const char *[]){"threads=3", "device=cpu", NULL}, &predictor));
  pthread_t threads[4];
  for (size_t i = 0; i < CONCH_COUNT_OF(threads); i++)
    require(pthread_create(&threads[i], NULL, predict_often, predictor) == 0);
  for (size_t i = 0; i < CONCH_COUNT_OF(threads); i++) {
    void *agreed;
    pthread_join(threads[i], &agreed);
    assert_non_null(agreed);
  }
  conch_predictor_destroy(predictor);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_failed_allocation_is_reported),
      cmocka_unit_test(a_column_that_does_not_fit_its_values_is_refused),
      cmocka_unit_test(repeated_options_add_up),
      cmocka_unit_test(an_input_that_is_given_twice_is_refused_by_a_client_too),
      cmocka_unit_test(threads_share_a_predictor),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
