/* Classifies two flowers in this process. It compiles as C and as C++.
 *
 *   flowers examples/models/iris
 */
#include <conch/predict.h>
#include <stdio.h>
#include <stdlib.h>

static void check(conch_error *error) {
  if (!error) return;
  fprintf(stderr, "error: %s\n", conch_error_get_message(error));
  conch_error_free(error);
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  static const float flowers[2][4] = {{5.1f, 3.5f, 1.4f, 0.2f}, {6.7f, 3.0f, 5.2f, 2.3f}};
  static const int64_t shape[] = {2, 4};
  conch_predictor *predictor;
  conch_prediction *prediction;
  check(conch_predictor_open(argc > 1 ? argv[1] : "examples/models/iris", NULL, &predictor));
  check(conch_prediction_create(predictor, &prediction));
  check(conch_prediction_input(prediction, "input__0", CONCH_FP32, shape, 2, NULL, flowers,
                               sizeof(flowers)));
  check(conch_prediction_run(prediction));

  const void *values;
  size_t size;
  conch_prediction_output(prediction, 0, NULL, NULL, NULL, NULL, &values, &size);
  for (size_t i = 0; i < size / sizeof(float); i++)
    printf("%.3f%c", ((const float *)values)[i], i % 3 == 2 ? '\n' : ' ');
  conch_prediction_destroy(prediction);
  conch_predictor_destroy(predictor);
  return 0;
}
