// The base of conch.Model. A call with one ready array never enters Python code; any other goes to
// the method _call.
#include "core.h"

typedef struct predictor_object {
  PyObject base;
  conch_predictor *handle;

  // For the short way.
  PyObject *input_name;  // bytes
  PyObject *array_type;  // exactly this, since a subclass may have a mask
  PyObject *formats;     // bytes: for each conch_type that is taken, the type and its buffer format
  int rank;
  Py_ssize_t width;       // of the last axis; -1 for any
  Py_ssize_t most_bytes;  // that are done before anyone would press Ctrl-C
} predictor_object;

static void close_predictor(predictor_object *self) {
  conch_predictor *handle = self->handle;
  self->handle = NULL;
  if (!handle) return;
  PyThreadState *thread = PyEval_SaveThread();
  conch_predictor_destroy(handle);
  PyEval_RestoreThread(thread);
}

static PyObject *close_method(PyObject *object, PyObject *unused) {
  (void)unused;
  close_predictor((predictor_object *)object);
  Py_RETURN_NONE;
}

static void free_predictor(PyObject *object) {
  predictor_object *self = (predictor_object *)object;
  close_predictor(self);
  Py_XDECREF(self->input_name);
  Py_XDECREF(self->array_type);
  Py_XDECREF(self->formats);
  free_object(object);
}

// Takes the handle that conch_predictor_open or conch_predictor_connect gave.
static PyObject *adopt(PyObject *object, PyObject *address) {
  conch_predictor *handle = PyLong_AsVoidPtr(address);
  if (PyErr_Occurred()) return NULL;
  close_predictor((predictor_object *)object);
  ((predictor_object *)object)->handle = handle;
  Py_RETURN_NONE;
}

static PyObject *allow_short_way(PyObject *object, PyObject *arguments) {
  predictor_object *self = (predictor_object *)object;
  PyObject *name, *array_type, *formats;
  if (!PyArg_ParseTuple(arguments, "SOSinn", &name, &array_type, &formats, &self->rank,
                        &self->width, &self->most_bytes))
    return NULL;
  if (self->input_name) Py_RETURN_NONE;  // only the size changes
  self->input_name = Py_NewRef(name);
  self->array_type = Py_NewRef(array_type);
  self->formats = Py_NewRef(formats);
  Py_RETURN_NONE;
}

static PyObject *begin(PyObject *object, PyObject *unused) {
  (void)unused;
  conch_predictor *handle = ((predictor_object *)object)->handle;
  if (!handle) raise_error(CONCH_ERROR_INVALID_ARGUMENT, "the model is closed");
  return handle ? (PyObject *)prediction_create(handle) : NULL;
}

// 0 if the array is not ready as it is.
static conch_type ready_type(const predictor_object *self, const Py_buffer *view) {
  if (view->ndim != self->rank || view->len > self->most_bytes || !view->len || view->format[1] ||
      (self->width >= 0 && view->shape[view->ndim - 1] != self->width))
    return 0;
  for (const char *pair = PyBytes_AsString(self->formats); *pair; pair += 2) {
    if (pair[1] == view->format[0]) return (conch_type)pair[0];
  }
  return 0;
}

static PyObject *predict(const predictor_object *self, conch_type type, const Py_buffer *view) {
  int64_t shape[MOST_AXES];
  for (int i = 0; i < view->ndim; i++) shape[i] = view->shape[i];
  prediction_object *prediction = prediction_create(self->handle);
  if (!prediction) return NULL;
  bool done = succeeded(conch_prediction_input(
                  prediction->handle, PyBytes_AsString(self->input_name), type, shape,
                  (size_t)view->ndim, NULL, view->buf, (size_t)view->len)) &&
              prediction_run(prediction);
  PyObject *answer = done ? prediction_array(prediction, 0) : NULL;
  Py_DECREF(prediction);
  return answer;
}

static PyObject *call(PyObject *object, PyObject *arguments, PyObject *keywords) {
  predictor_object *self = (predictor_object *)object;
  PyObject *array =
      !keywords && PyTuple_Size(arguments) == 1 ? PyTuple_GetItem(arguments, 0) : NULL;
  if (array && self->handle && (PyObject *)Py_TYPE(array) == self->array_type) {
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0) {
      conch_type type = ready_type(self, &view);
      PyObject *answer = type ? predict(self, type, &view) : NULL;
      PyBuffer_Release(&view);
      if (type) return answer;
    }
    PyErr_Clear();
  }
  PyObject *method = PyObject_GetAttrString(object, "_call");
  PyObject *answer = method ? PyObject_Call(method, arguments, keywords) : NULL;
  Py_XDECREF(method);
  return answer;
}

static PyMethodDef methods[] = {
    {"close", close_method, METH_NOARGS, "Frees the model, once the calls under way have ended."},
    {"_adopt", adopt, METH_O},
    {"_allow_short_way", allow_short_way, METH_VARARGS},
    {"_begin", begin, METH_NOARGS},
    {0}};

PyType_Spec predictor_spec = {"conch._core.Predictor", sizeof(predictor_object),
                              .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                              .slots = (PyType_Slot[]){{Py_tp_new, PyType_GenericNew},
                                                       {Py_tp_call, call},
                                                       {Py_tp_methods, methods},
                                                       {Py_tp_dealloc, free_predictor},
                                                       {0}}};
