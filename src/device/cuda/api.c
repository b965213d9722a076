#include "device/cuda/api.h"

#include <stdbool.h>

conch_cuda_api conch_cuda;

conch_status conch_cuda_load(void) {
  static const char *const files[] = {"libcuda.so.1", NULL};
  static const char *const names[] = {CONCH_CUDA_FUNCTIONS(CONCH_SYMBOL_NAME) NULL};
  return conch_status_wrap(conch_symbols_load(files, names, &conch_cuda),
                           "no CUDA driver; install NVIDIA's, for CUDA 11.1 or later");
}

// After these, every call in the context fails until the process ends.
static bool is_fatal(int result) {
  return result == NV_ERROR_ECC_UNCORRECTABLE || result == NV_ERROR_ILLEGAL_ADDRESS ||
         result == NV_ERROR_LAUNCH_TIMEOUT || result == NV_ERROR_ASSERT ||
         (result >= NV_ERROR_HARDWARE_STACK_ERROR && result <= NV_ERROR_LAUNCH_FAILED);
}

conch_status conch_cuda_failure(int result, const char *function) {
  const char *text = NULL;
  if (conch_cuda.cuGetErrorString(result, &text) || !text) text = "unknown error";
  if (result == NV_ERROR_OUT_OF_MEMORY) {
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "out of device memory (%s gave %d)", function,
                      result);
  }
  if (is_fatal(result)) {
    return conch_fail(CONCH_UNAVAILABLE, "the device is lost until conch restarts: %s (%s gave %d)",
                      text, function, result);
  }
  return conch_fail(CONCH_INTERNAL, "%s (%s gave %d)", text, function, result);
}
