// An NVRTC for the mock CUDA driver. It compiles nothing, but insists on exact rounding.
#include <string.h>

#include "device/cuda/nvrtc.h"
#include "device/mocks/faults.h"

#define DECLARE(result, name, parameters) MOCK_EXPORT result name parameters;
CONCH_NVRTC_FUNCTIONS(DECLARE)

enum { INVALID_OPTION = 5 };

static const char binary[] = "mock cubin", build_log[] = "line 1: error: the mock refuses";

const char *nvrtcGetErrorString(int error) {
  return error == INVALID_OPTION ? "NVRTC_ERROR_INVALID_OPTION" : "NVRTC_ERROR_COMPILATION";
}

int nvrtcCreateProgram(void **out_unit, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
  (void)name, (void)header_count, (void)headers, (void)header_names;
  *out_unit = (void *)source;
  return 0;
}

int nvrtcCompileProgram(void *unit, int count, const char *const *options) {
  (void)unit;
  for (int i = 0; i < count; i++) {
    if (!strcmp(options[i], "--fmad=false")) return mock_fault(__func__);
  }
  return INVALID_OPTION;
}

int nvrtcGetProgramLogSize(void *unit, size_t *out_size) {
  *out_size = sizeof(build_log);
  return !unit;
}

int nvrtcGetProgramLog(void *unit, char *out_log) {
  memcpy(out_log, build_log, sizeof(build_log));
  return !unit;
}

int nvrtcGetCUBINSize(void *unit, size_t *out_size) {
  *out_size = sizeof(binary);
  return !unit;
}

int nvrtcGetCUBIN(void *unit, char *out_binary) {
  memcpy(out_binary, binary, sizeof(binary));
  return !unit;
}

int nvrtcDestroyProgram(void **unit) {
  *unit = NULL;
  return 0;
}
