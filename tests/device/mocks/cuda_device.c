// The mock's devices, contexts and modules.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "device/kernel.h"
#include "device/mocks/cuda.h"

enum { GPUS = 2, INVALID_DEVICE = 101, INVALID_IMAGE = 200, NO_CONTEXT = 201, NOT_FOUND = 500 };

extern conch_kernel *const mock_kernels[];  // all of the project's, and then NULL

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int contexts;
static int fatal_error;
static const char binary[] = "mock cubin";

int mock_enter(const char *function) {
  pthread_mutex_lock(&mutex);
  int error = fatal_error ?: mock_fault(function);
  if (error == NV_ERROR_ILLEGAL_ADDRESS || error == NV_ERROR_LAUNCH_FAILED) fatal_error = error;
  return error ?: contexts ? 0 : NO_CONTEXT;
}

void mock_leave(const int *entered) {
  (void)entered;
  pthread_mutex_unlock(&mutex);
}

int cuInit(unsigned flags) {
  return flags ? NV_ERROR_INVALID_VALUE : mock_fault(__func__);
}

int cuGetErrorString(int error, const char **out_text) {
  *out_text = error == NV_ERROR_INVALID_VALUE     ? "invalid argument"
              : error == NV_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                                  : "the mock refuses";
  return 0;
}

// The real NVRTC asks whichever libcuda it finds.
MOCK_EXPORT int cuGetExportTable(const void **out_table, const void *id);
int cuGetExportTable(const void **out_table, const void *id) {
  (void)id;
  *out_table = NULL;
  return NOT_FOUND;
}

int cuDriverGetVersion(int *out_version) {
  *out_version = 12040;
  return 0;
}

int cuDeviceGetCount(int *out_count) {
  *out_count = GPUS;
  return 0;
}

int cuDeviceGet(int *out_device, int index) {
  *out_device = index;
  return index >= 0 && index < GPUS ? 0 : INVALID_DEVICE;
}

int cuDeviceGetName(char *out_name, int size, int device) {
  snprintf(out_name, (size_t)size, "Mock GPU %c", 'A' + device);
  return 0;
}

int cuDeviceGetAttribute(int *out_value, int attribute, int device) {
  (void)device;
  *out_value = attribute == NV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : 0;
  return 0;
}

int cuDeviceTotalMem_v2(size_t *out_size, int device) {
  (void)device;
  *out_size = MOCK_MEMORY_SIZE;
  return 0;
}

int cuDevicePrimaryCtxRetain(void **out_context, int device) {
  static char primary[GPUS];
  int error = mock_fault(__func__);
  if (!error) *out_context = &primary[device];
  return error;
}

int cuCtxPushCurrent_v2(void *context) {
  contexts += context != NULL;
  return context ? 0 : NO_CONTEXT;
}

int cuCtxPopCurrent_v2(void **out_context) {
  *out_context = NULL;
  return contexts ? (contexts--, 0) : NO_CONTEXT;
}

// The link is its log.
int cuLinkCreate_v2(unsigned count, int *options, void **values, void **out_link) {
  MOCK_CALL();
  *out_link = count && options[0] == NV_JIT_ERROR_LOG_BUFFER ? values[0] : NULL;
  return *out_link ? 0 : NV_ERROR_INVALID_VALUE;
}

int cuLinkAddData_v2(void *link, int type, const void *text, size_t size, const char *name,
                     unsigned count, int *options, void **values) {
  (void)count, (void)options, (void)values;
  int error = type == NV_JIT_INPUT_PTX && memmem(text, size, ".entry", 6) ? mock_fault(__func__)
                                                                          : INVALID_IMAGE;
  if (error) sprintf(link, "ptxas %s: the mock refuses", name);
  return error;
}

int cuLinkComplete(void *link, void **out_code, size_t *out_size) {
  (void)link;
  *out_code = (void *)binary;
  *out_size = sizeof(binary);
  return 0;
}

int cuLinkDestroy(void *link) {
  return link ? 0 : NV_ERROR_INVALID_VALUE;
}

int cuModuleLoadData(void **out_module, const void *image) {
  MOCK_CALL();
  *out_module = (void *)mock_kernels;
  return !strncmp(image, "\177ELF", 4) || !strcmp(image, binary) ? 0 : INVALID_IMAGE;
}

int cuModuleGetFunction(void **out_function, void *module, const char *name) {
  MOCK_CALL();
  for (conch_kernel **kernel = module; (*out_function = *kernel); kernel++) {
    if (!strcmp((*kernel)->name, name)) return 0;
  }
  return NOT_FOUND;
}

int cuFuncGetAttribute(int *out_value, int attribute, void *function) {
  *out_value = 512;
  return function && attribute == NV_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 0
                                                                          : NV_ERROR_INVALID_VALUE;
}
