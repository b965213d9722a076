// A libcuda.so.1 with two GPUs that are the CPU. It is as strict as it can be: the host cannot
// reach a device address, every copy's bounds are checked, a call needs a context, and a stream's
// commands run only once somebody waits for them. A kernel runs as its plain C.
#pragma once

#include <stdbool.h>

#include "device/cuda/api.h"
#include "device/mocks/faults.h"

#define MOCK_DECLARE(result, name, parameters) MOCK_EXPORT result name parameters;
CONCH_CUDA_FUNCTIONS(MOCK_DECLARE)

#define MOCK_MEMORY_SIZE ((size_t)1 << 30)

// Takes the one lock. Gives the error for a call: a fault, a lost device, or no context.
int mock_enter(const char *function);
void mock_leave(const int *entered);
// Begins a function that needs a context, and holds the lock until it returns.
#define MOCK_CALL()                                                         \
  __attribute__((cleanup(mock_leave))) int refusal_ = mock_enter(__func__); \
  if (refusal_) return refusal_

// The host's address for `size` bytes of device memory, or NULL if they are not all allocated.
void *mock_reach(const void *address, size_t size);
// Runs every stream's commands.
void mock_run_all(void);
