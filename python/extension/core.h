// The module conch._core: conch/predict.h for Python. It takes arrays as buffers and makes them by
// calling NumPy, so it is tied to no version of that.
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "conch/predict.h"

enum { MOST_AXES = 32 };

typedef struct core_state {
  PyObject *empty, *frombuffer;  // NumPy's
  PyObject *dtypes;              // by conch_type
  PyObject *make_error;
  PyTypeObject *prediction_type, *values_type;
} core_state;

extern core_state core;
extern PyType_Spec predictor_spec, prediction_spec, values_spec;

typedef struct prediction_object {
  PyObject base;
  conch_prediction *handle;
  Py_buffer *inputs;  // held until the run is over
  size_t input_count;
} prediction_object;

void raise_error(conch_error_code code, const char *message);
// Takes the error, and raises it if there is one.
bool succeeded(conch_error *error);
// None for NULL. Bytes that are not UTF-8 are replaced.
PyObject *text_or_none(const char *text);
// The end of every deallocator.
void free_object(PyObject *object);

prediction_object *prediction_create(conch_predictor *predictor);
// Without the GIL.
bool prediction_run(prediction_object *self);
// A ragged column or one of strings comes flat.
PyObject *prediction_array(prediction_object *self, size_t output);
