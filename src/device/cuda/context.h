// An open CUDA device. It uses the primary context, so that it shares memory with the CUDA runtime
// of a host program or of ONNX Runtime.
#pragma once

#include <pthread.h>

#include "base/bytes.h"
#include "device/cuda/api.h"
#include "device/kernel.h"

enum { CONCH_MOST_IDLE_EVENTS = 256 };

typedef struct conch_cuda_device {
  void *context;
  int architecture;  // 90 for compute capability 9.0
  pthread_mutex_t mutex;
  void *idle_events[CONCH_MOST_IDLE_EVENTS];
  size_t idle_event_count;
} conch_cuda_device;

// A thread's context is the host program's, so it is put back after each call. If entering fails,
// the call does not happen.
static inline int conch_cuda_enter(const conch_cuda_device *device) {
  return conch_cuda.cuCtxPushCurrent_v2(device->context);
}

static inline int conch_cuda_leave(int result) {
  void *left;
  conch_cuda.cuCtxPopCurrent_v2(&left);
  return result;
}

#define CONCH_CUDA_RESULT_ON(device, function, ...) \
  (conch_cuda_enter(device) ?: conch_cuda_leave(conch_cuda.function(__VA_ARGS__)))
#define CONCH_CUDA_CALL_ON(device, function, ...) \
  conch_cuda_status(CONCH_CUDA_RESULT_ON(device, function, __VA_ARGS__), #function)

// In compile.c. The embedded PTX where the driver takes it, and else the source through NVRTC.
void conch_cuda_append_recipe(const conch_program *program, conch_bytes *recipe);
conch_status conch_cuda_compile(const conch_cuda_device *device, const conch_program *program,
                                conch_bytes *binary);
