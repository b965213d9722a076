#include "core.h"

core_state core;

PyObject *text_or_none(const char *text) {
  if (!text) Py_RETURN_NONE;
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

void raise_error(conch_error_code code, const char *message) {
  PyObject *exception = PyObject_CallFunction(core.make_error, "iN", code, text_or_none(message));
  if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
  Py_XDECREF(exception);
}

bool succeeded(conch_error *error) {
  if (!error) return true;
  raise_error(conch_error_get_code(error), conch_error_get_message(error));
  conch_error_free(error);
  return false;
}

void free_object(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

static bool import(const char *module_name, const char *name, PyObject **out_object) {
  PyObject *module = PyImport_ImportModule(module_name);
  *out_object = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return *out_object != NULL;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out_type) {
  *out_type = (PyTypeObject *)PyType_FromSpec(spec);
  return *out_type && PyModule_AddType(module, *out_type) == 0;
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "conch._core", .m_size = -1};
  PyObject *module = PyModule_Create(&definition);
  PyTypeObject *predictor_type;
  if (module && import("numpy", "empty", &core.empty) &&
      import("numpy", "frombuffer", &core.frombuffer) &&
      import("conch._dtypes", "STORED_AS", &core.dtypes) &&
      import("conch._errors", "from_code", &core.make_error) &&
      add_type(module, &predictor_spec, &predictor_type) &&
      add_type(module, &prediction_spec, &core.prediction_type) &&
      add_type(module, &values_spec, &core.values_type)) {
    return module;
  }
  Py_XDECREF(module);
  return NULL;
}
