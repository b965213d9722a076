/* Runs whole columns through a model, in this process or on servers.
 *
 *   conch_predictor_open("model.json", NULL, &predictor);
 *   conch_prediction_create(predictor, &prediction);
 *   conch_prediction_input(prediction, "input__0", CONCH_FP32, shape, 2, NULL, rows, sizeof(rows));
 *   conch_prediction_run(prediction);
 *   conch_prediction_output(prediction, 0, &type, &shape, &rank, NULL, &scores, &size);
 *   conch_prediction_destroy(prediction);
 *
 * If the model's max_batch_size is above 0, a column's first axis counts entries, and there may be
 * any number of them. Otherwise a column is the tensor as the config describes it. A ragged column
 * holds its entries' values end to end, and `entry_shapes` has rank - 1 dimensions for each entry.
 * A CONCH_STRING element is a 4-byte little-endian length and that many bytes.
 *
 * Any number of threads may use a predictor at once; a prediction belongs to one at a time. Results
 * named `out_` may be NULL if they are not wanted, except for handles.
 *
 * fork() waits for the runs in this process. In the child, a model on the CPU goes on working, and
 * one on a device or a server gives errors. */
#ifndef CONCH_PREDICT_H
#define CONCH_PREDICT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "conch/client.h"
#include "conch/conch.h"
#include "conch/error.h"
#include "conch/type.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct conch_predictor conch_predictor;
typedef struct conch_prediction conch_prediction;

/* ---- Predictors ---- */

/* `model` is a model's folder, one of its versions' folders or a bare model file. `options` is NULL
 * or a list of "KEY=VALUE" that ends with NULL. The keys are these flags of `conch run`: threads,
 * device, outputs, set, modifier, onnxruntime and model-repository, with which `model` is a name.
 * As there, outputs, set, modifier and model-repository may be repeated. */
CONCH_API conch_error *conch_predictor_open(const char *model, const char *const *options,
                                            conch_predictor **out_predictor);
/* With a client's servers, failover and fallback. The options may be destroyed afterwards. Once a
 * server has answered, an answer from another version of the model is an error. */
CONCH_API conch_error *conch_predictor_connect(const conch_client_options *options,
                                               const char *model, conch_predictor **out_predictor);
/* The model stays until its last prediction is destroyed too. A forked child does not free what it
 * inherited. */
CONCH_API void conch_predictor_destroy(conch_predictor *predictor);

/* These texts live as long as the predictor. The first is the completed config, as JSON. The second
 * is what `conch inspect --json` prints, or NULL for a model on a server. The third is what the
 * load survived, one to a line. */
CONCH_API const char *conch_predictor_config(const conch_predictor *predictor);
CONCH_API const char *conch_predictor_description(const conch_predictor *predictor);
CONCH_API const char *conch_predictor_warnings(const conch_predictor *predictor);
/* Of the outputs that a prediction gives; NULL past the last. */
CONCH_API const char *conch_predictor_output_name(const conch_predictor *predictor, size_t index);
/* Whether inputs may have this type besides the config's, as a forest's may be FP32 or FP64. */
CONCH_API bool conch_predictor_also_takes(const conch_predictor *predictor, conch_type type);

/* ---- Predictions ---- */

/* A prediction runs once. */
CONCH_API conch_error *conch_prediction_create(conch_predictor *predictor,
                                               conch_prediction **out_prediction);
CONCH_API void conch_prediction_destroy(conch_prediction *prediction);

/* `entry_shapes` is NULL unless the column is ragged, and then only shape[0] is read. `size` is in
 * bytes. The values are not copied, and must last through the run; all else is. */
CONCH_API conch_error *conch_prediction_input(conch_prediction *prediction, const char *name,
                                              conch_type type, const int64_t *shape, size_t rank,
                                              const int64_t *entry_shapes, const void *values,
                                              size_t size);
/* A request parameter, such as "sequence_id". `value` points to a bool, an int64_t, a double or
 * text that ends in NUL, for CONCH_BOOL, CONCH_INT64, CONCH_FP64 and CONCH_STRING. */
CONCH_API conch_error *conch_prediction_parameter(conch_prediction *prediction, const char *key,
                                                  conch_type type, const void *value);

CONCH_API conch_error *conch_prediction_run(conch_prediction *prediction);
/* From any thread, before or during the run, which then ends soon with CONCH_ERROR_CANCELLED unless
 * it was all but done. A request that has gone to a server is waited for. */
CONCH_API void conch_prediction_cancel(conch_prediction *prediction);

/* Gives an output's name, or NULL past the last. A column whose entries are all alike has no
 * `entry_shapes`; otherwise its shape has -1 where they differ. All of it lasts as long as the
 * prediction, and the values are aligned for their type. */
CONCH_API const char *conch_prediction_output(const conch_prediction *prediction, size_t index,
                                              conch_type *out_type, const int64_t **out_shape,
                                              size_t *out_rank, const int64_t **out_entry_shapes,
                                              const void **out_values, size_t *out_size);
/* What answered the first entry. NULL if that is not known, and for the server if none did. */
CONCH_API const char *conch_prediction_origin(conch_prediction *prediction,
                                              conch_origin_field field);

#ifdef __cplusplus
}
#endif

#endif
