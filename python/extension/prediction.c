#include "core.h"

// A view would keep a prediction's few kilobytes alive for the sake of a few values.
enum { LARGEST_COPY = 64 << 10 };

// An output's memory, as a buffer that keeps its prediction alive.
typedef struct values_object {
  PyObject base;
  PyObject *prediction;
  void *data;
  Py_ssize_t size;
} values_object;

static int get_values(PyObject *object, Py_buffer *view, int flags) {
  values_object *self = (values_object *)object;
  return PyBuffer_FillInfo(view, object, self->data, self->size, false, flags);
}

static void free_values(PyObject *object) {
  Py_DECREF(((values_object *)object)->prediction);
  free_object(object);
}

PyType_Spec values_spec = {
    "conch._core.Values", sizeof(values_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_bf_getbuffer, get_values}, {Py_tp_dealloc, free_values}, {0}}};

prediction_object *prediction_create(conch_predictor *predictor) {
  conch_prediction *handle;
  if (!succeeded(conch_prediction_create(predictor, &handle))) return NULL;
  prediction_object *self = (prediction_object *)PyType_GenericAlloc(core.prediction_type, 0);
  if (self) {
    self->handle = handle;
  } else {
    conch_prediction_destroy(handle);
  }
  return self;
}

static void release_inputs(prediction_object *self) {
  while (self->input_count) PyBuffer_Release(&self->inputs[--self->input_count]);
  PyMem_Free(self->inputs);
  self->inputs = NULL;
}

static void free_prediction(PyObject *object) {
  prediction_object *self = (prediction_object *)object;
  conch_prediction_destroy(self->handle);
  release_inputs(self);
  free_object(object);
}

bool prediction_run(prediction_object *self) {
  PyThreadState *thread = PyEval_SaveThread();
  conch_error *error = conch_prediction_run(self->handle);
  PyEval_RestoreThread(thread);
  release_inputs(self);
  return succeeded(error);
}

static PyObject *tuple_of(const int64_t *numbers, size_t count) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; tuple && i < count; i++) {
    PyObject *number = PyLong_FromLongLong(numbers[i]);
    if (!number || PyTuple_SetItem(tuple, (Py_ssize_t)i, number)) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject *flat_shape(size_t size, PyObject *dtype) {
  PyObject *element_size = PyObject_GetAttrString(dtype, "itemsize");
  if (!element_size) return NULL;
  int64_t length = (int64_t)(size / PyLong_AsSize_t(element_size));
  Py_DECREF(element_size);
  return tuple_of(&length, 1);
}

static PyObject *copy_of(const void *data, size_t size, PyObject *shape, PyObject *dtype) {
  PyObject *array = PyObject_CallFunctionObjArgs(core.empty, shape, dtype, NULL);
  Py_buffer room;
  if (!array || PyObject_GetBuffer(array, &room, PyBUF_WRITABLE)) {
    Py_XDECREF(array);
    return NULL;
  }
  if (size) memcpy(room.buf, data, size);
  PyBuffer_Release(&room);
  return array;
}

static PyObject *view_of(prediction_object *self, const void *data, size_t size, PyObject *shape,
                         PyObject *dtype) {
  values_object *values = (values_object *)PyType_GenericAlloc(core.values_type, 0);
  if (!values) return NULL;
  values->prediction = Py_NewRef((PyObject *)self);
  values->data = (void *)data;
  values->size = (Py_ssize_t)size;
  PyObject *flat = PyObject_CallFunction(core.frombuffer, "NO", values, dtype);
  PyObject *array = flat ? PyObject_CallMethod(flat, "reshape", "(O)", shape) : NULL;
  Py_XDECREF(flat);
  return array;
}

PyObject *prediction_array(prediction_object *self, size_t output) {
  conch_type type;
  const int64_t *dims, *entry_shapes;
  const void *data;
  size_t rank, size;
  conch_prediction_output(self->handle, output, &type, &dims, &rank, &entry_shapes, &data, &size);
  PyObject *dtype = PyTuple_GetItem(core.dtypes, type);
  PyObject *shape =
      entry_shapes || type == CONCH_STRING ? flat_shape(size, dtype) : tuple_of(dims, rank);
  if (!shape) return NULL;
  PyObject *array = size <= LARGEST_COPY ? copy_of(data, size, shape, dtype)
                                         : view_of(self, data, size, shape, dtype);
  Py_DECREF(shape);
  return array;
}

static PyObject *add_input(PyObject *object, PyObject *arguments) {
  prediction_object *self = (prediction_object *)object;
  Py_buffer *inputs = PyMem_Realloc(self->inputs, (self->input_count + 1) * sizeof(*inputs));
  if (!inputs) return PyErr_NoMemory();
  self->inputs = inputs;
  Py_buffer *values = &inputs[self->input_count];
  const char *name, *shape, *entry_shapes;
  Py_ssize_t shape_size, entry_shapes_size;
  int type;
  if (!PyArg_ParseTuple(arguments, "siy#z#y*", &name, &type, &shape, &shape_size, &entry_shapes,
                        &entry_shapes_size, values))
    return NULL;
  self->input_count++;
  if (!succeeded(
          conch_prediction_input(self->handle, name, (conch_type)type, (const int64_t *)shape,
                                 (size_t)shape_size / sizeof(int64_t),
                                 (const int64_t *)entry_shapes, values->buf, (size_t)values->len)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *add_parameter(PyObject *object, PyObject *arguments) {
  const char *key, *value;
  Py_ssize_t size;
  int type;
  if (!PyArg_ParseTuple(arguments, "siy#", &key, &type, &value, &size) ||
      !succeeded(conch_prediction_parameter(((prediction_object *)object)->handle, key,
                                            (conch_type)type, value)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *run(PyObject *object, PyObject *unused) {
  (void)unused;
  if (!prediction_run((prediction_object *)object)) return NULL;
  Py_RETURN_NONE;
}

static PyObject *cancel(PyObject *object, PyObject *unused) {
  (void)unused;
  conch_prediction_cancel(((prediction_object *)object)->handle);
  Py_RETURN_NONE;
}

static PyObject *get_output(PyObject *object, PyObject *argument) {
  prediction_object *self = (prediction_object *)object;
  size_t index = PyLong_AsSize_t(argument), rank;
  conch_type type;
  const int64_t *shape, *entry_shapes;
  if (!conch_prediction_output(self->handle, index, &type, &shape, &rank, &entry_shapes, NULL,
                               NULL))
    return PyErr_Format(PyExc_IndexError, "there is no such output");
  Py_ssize_t size = entry_shapes ? shape[0] * (Py_ssize_t)((rank - 1) * sizeof(int64_t)) : 0;
  return Py_BuildValue("iNy#N", type, tuple_of(shape, rank), entry_shapes, size,
                       prediction_array(self, index));
}

static PyObject *get_origin(PyObject *object, PyObject *unused) {
  (void)unused;
  conch_prediction *handle = ((prediction_object *)object)->handle;
  return Py_BuildValue("NNNN", text_or_none(conch_prediction_origin(handle, CONCH_ORIGIN_SERVER)),
                       text_or_none(conch_prediction_origin(handle, CONCH_ORIGIN_VERSION)),
                       text_or_none(conch_prediction_origin(handle, CONCH_ORIGIN_HASH)),
                       text_or_none(conch_prediction_origin(handle, CONCH_ORIGIN_DEVICE)));
}

static PyMethodDef methods[] = {{"add_input", add_input, METH_VARARGS},
                                {"add_parameter", add_parameter, METH_VARARGS},
                                {"run", run, METH_NOARGS},
                                {"cancel", cancel, METH_NOARGS},
                                {"output", get_output, METH_O},
                                {"origin", get_origin, METH_NOARGS},
                                {0}};

PyType_Spec prediction_spec = {
    "conch._core.Prediction", sizeof(prediction_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_methods, methods}, {Py_tp_dealloc, free_prediction}, {0}}};
