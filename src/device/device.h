// Where a model instance runs. Work reaches a device through queue.h.
#pragma once

#include <stdint.h>

#include "base/cpu.h"
#include "base/pool.h"
#include "base/status.h"
#include "base/text.h"
#include "tensor/buffer.h"

typedef enum conch_device_kind {
  CONCH_DEVICE_CPU,
  CONCH_DEVICE_OPENCL,
  CONCH_DEVICE_CUDA,
} conch_device_kind;

// An OpenCL or CUDA device. It is opened once, and stays open for the life of the process.
typedef struct conch_accelerator conch_accelerator;

// A small value, to be copied freely.
typedef struct conch_device {
  conch_device_kind kind;
  int index;  // among the devices of its kind
  conch_cpu_level cpu_level;
  bool automatic;    // nobody asked for it, so a back end may keep small batches on the CPU
  conch_pool *pool;  // shares out the CPU's launches; NULL keeps them on one thread
  conch_accelerator *accelerator;  // NULL for the CPU, and where a back end has its own runtime
} conch_device;

// "cpu", "opencl" or "cuda".
const char *conch_device_kind_name(conch_device_kind kind);
conch_status conch_device_kind_parse(conch_text name, conch_device_kind *out_kind);

typedef struct conch_device_facts {
  char name[256], driver[256];
  size_t memory;  // in bytes
  bool is_gpu;
} conch_device_facts;

// These load the kind's driver, but open no device. Finding none is an error that says why.
// OpenCL's devices are numbered with GPUs first and CPUs last. Thread-safe.
conch_status conch_device_count(conch_device_kind kind, int *out_count);
conch_status conch_device_describe(conch_device_kind kind, int index,
                                   conch_device_facts *out_facts);

// A device that is absent, or fails the known-answer kernel, is an error, never a quiet run on the
// CPU. The first call for a device may take seconds. Thread-safe.
conch_status conch_device_open(conch_device_kind kind, int index, conch_device *out_device);
// The first real GPU that is usable, CUDA before OpenCL; never an OpenCL device that is a CPU.
// The error says why there is none.
conch_status conch_device_open_gpu(conch_device *out_device);

// The kind of memory that the device's buffers are; NULL for the host's.
const conch_memory_ops *conch_device_memory(const conch_device *device);
// Uninitialised memory that outlasts a queue. On the CPU it is a host buffer.
conch_status conch_device_allocate(const conch_device *device, size_t size,
                                   conch_buffer **out_buffer);
// A copy of host memory, complete on return. It waits, so it is for loads.
conch_status conch_device_store(const conch_device *device, const void *data, size_t size,
                                conch_buffer **out_buffer);

// How many kernels the process has launched on an OpenCL or CUDA device.
uint64_t conch_device_launches(const conch_device *device);
