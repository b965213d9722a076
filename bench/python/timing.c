#include "conch/predict.h"

CONCH_API int predict_each(conch_predictor *predictor, const float *rows, int64_t count,
                           int64_t width, float *out_answers);

// One call for each row. Gives 0 for success.
int predict_each(conch_predictor *predictor, const float *rows, int64_t count, int64_t width,
                 float *out_answers) {
  for (int64_t i = 0; i < count; i++) {
    conch_prediction *prediction;
    const void *values;
    if (conch_prediction_create(predictor, &prediction) ||
        conch_prediction_input(prediction, "input__0", CONCH_FP32, (int64_t[]){1, width}, 2, NULL,
                               rows + i * width, (size_t)width * sizeof(*rows)) ||
        conch_prediction_run(prediction))
      return 1;
    conch_prediction_output(prediction, 0, NULL, NULL, NULL, NULL, &values, NULL);
    out_answers[i] = *(const float *)values;
    conch_prediction_destroy(prediction);
  }
  return 0;
}
