// The part of CUDA's driver API that conch calls, declared here so that building needs no toolkit.
#pragma once

#include <stdint.h>

#include "device/accelerator/symbols.h"

// Each is CUDA's constant of that name, after CUDA_ for an error and else after CU_.
#define CONCH_CUDA_ERRORS(C)         \
  C(ERROR_INVALID_VALUE, 1)          \
  C(ERROR_OUT_OF_MEMORY, 2)          \
  C(ERROR_NO_DEVICE, 100)            \
  C(ERROR_ECC_UNCORRECTABLE, 214)    \
  C(ERROR_NOT_READY, 600)            \
  C(ERROR_ILLEGAL_ADDRESS, 700)      \
  C(ERROR_LAUNCH_TIMEOUT, 702)       \
  C(ERROR_ASSERT, 710)               \
  C(ERROR_HARDWARE_STACK_ERROR, 714) \
  C(ERROR_LAUNCH_FAILED, 719)
#define CONCH_CUDA_CONSTANTS(C)                    \
  C(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  C(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  C(FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)       \
  C(STREAM_NON_BLOCKING, 1)                        \
  C(EVENT_BLOCKING_SYNC, 1)                        \
  C(EVENT_DISABLE_TIMING, 2)                       \
  C(JIT_INPUT_PTX, 1)                              \
  C(JIT_ERROR_LOG_BUFFER, 5)                       \
  C(JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)            \
  C(IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

#define CONCH_CUDA_CONSTANT(name, value) NV_##name = (value),
enum { CONCH_CUDA_ERRORS(CONCH_CUDA_CONSTANT) CONCH_CUDA_CONSTANTS(CONCH_CUDA_CONSTANT) };

// A cudaIpcMemHandle_t.
typedef struct conch_cuda_handle {
  char bytes[64];
} conch_cuda_handle;

// Handles are `void *`, and addresses on the device `char *`, which travel as its 64-bit integers.
// clang-format off
#define CONCH_CUDA_FUNCTIONS(F)                                                                    \
  F(int, cuInit, (unsigned))                                                                       \
  F(int, cuGetErrorString, (int, const char **))                                                   \
  F(int, cuDriverGetVersion, (int *))                                                              \
  F(int, cuDeviceGetCount, (int *))                                                                \
  F(int, cuDeviceGet, (int *, int))                                                                \
  F(int, cuDeviceGetName, (char *, int, int))                                                      \
  F(int, cuDeviceGetAttribute, (int *, int, int))                                                  \
  F(int, cuDeviceTotalMem_v2, (size_t *, int))                                                     \
  F(int, cuDevicePrimaryCtxRetain, (void **, int))                                                 \
  F(int, cuCtxPushCurrent_v2, (void *))                                                            \
  F(int, cuCtxPopCurrent_v2, (void **))                                                            \
  F(int, cuMemAlloc_v2, (void **, size_t))                                                         \
  F(int, cuMemFree_v2, (void *))                                                                   \
  F(int, cuMemHostAlloc, (void **, size_t, unsigned))                                              \
  F(int, cuMemFreeHost, (void *))                                                                  \
  F(int, cuMemGetAddressRange_v2, (void **, size_t *, void *))                                     \
  F(int, cuMemcpyHtoDAsync_v2, (char *, const void *, size_t, void *))                             \
  F(int, cuMemcpyDtoHAsync_v2, (void *, char *, size_t, void *))                                   \
  F(int, cuMemcpyDtoDAsync_v2, (char *, char *, size_t, void *))                                   \
  F(int, cuMemsetD8Async, (char *, unsigned char, size_t, void *))                                 \
  F(int, cuStreamCreate, (void **, unsigned))                                                      \
  F(int, cuStreamSynchronize, (void *))                                                            \
  F(int, cuEventCreate, (void **, unsigned))                                                       \
  F(int, cuEventDestroy_v2, (void *))                                                              \
  F(int, cuEventRecord, (void *, void *))                                                          \
  F(int, cuEventQuery, (void *))                                                                   \
  F(int, cuEventSynchronize, (void *))                                                             \
  F(int, cuLinkCreate_v2, (unsigned, int *, void **, void **))                                     \
  F(int, cuLinkAddData_v2,                                                                         \
    (void *, int, const void *, size_t, const char *, unsigned, int *, void **))                   \
  F(int, cuLinkComplete, (void *, void **, size_t *))                                              \
  F(int, cuLinkDestroy, (void *))                                                                  \
  F(int, cuModuleLoadData, (void **, const void *))                                                \
  F(int, cuModuleGetFunction, (void **, void *, const char *))                                     \
  F(int, cuFuncGetAttribute, (int *, int, void *))                                                 \
  F(int, cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
                          unsigned, void *, void **, void **))                                     \
  F(int, cuIpcGetMemHandle, (conch_cuda_handle *, void *))                                         \
  F(int, cuIpcOpenMemHandle_v2, (void **, conch_cuda_handle, unsigned))                            \
  F(int, cuIpcCloseMemHandle, (void *))
// clang-format on

typedef struct conch_cuda_api {
  CONCH_CUDA_FUNCTIONS(CONCH_SYMBOL_MEMBER)
} conch_cuda_api;

// Filled by conch_cuda_load, which one thread calls at a time.
extern conch_cuda_api conch_cuda;
conch_status conch_cuda_load(void);

CONCH_FAILURE conch_status conch_cuda_failure(int result, const char *function);

// The status for what `function` returned.
static inline conch_status conch_cuda_status(int result, const char *function) {
  return result ? conch_cuda_failure(result, function) : CONCH_OK;
}

#define CONCH_CUDA_CALL(function, ...) \
  conch_cuda_status(conch_cuda.function(__VA_ARGS__), #function)
