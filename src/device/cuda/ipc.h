// CUDA memory that processes share. `device` is an open CUDA device, and the buffers are of its
// memory; `handle` is their address on it. Each call, and a buffer's last release, may take a
// millisecond or wait for the device. Thread-safe.
#pragma once

#include "device/device.h"

enum { CONCH_CUDA_HANDLE_SIZE = 64 };  // of a cudaIpcMemHandle_t

// The first `size` bytes of the allocation that the handle names; more than it has is an error. A
// handle may be open several times, and may be one that this process exported. The mapping ends
// with the last release of the last such buffer.
conch_status conch_cuda_ipc_open(const conch_device *device,
                                 const char handle[CONCH_CUDA_HANDLE_SIZE], size_t size,
                                 conch_buffer **out_buffer);

// An uninitialised allocation of its own, with the handle that opens it.
conch_status conch_cuda_ipc_create(const conch_device *device, size_t size,
                                   char out_handle[CONCH_CUDA_HANDLE_SIZE],
                                   conch_buffer **out_buffer);
