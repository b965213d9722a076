// The allocator that ONNX Runtime takes its tensors from, in place of its own arena, which never
// shrinks, makes concurrent runs share a lock, and cannot tell one run's memory from another's.
#pragma once

#include <stddef.h>

#include "ort/api.h"

typedef struct conch_ort_allocator {
  OrtAllocator base;
  OrtMemoryInfo *host_memory;
  // ONNX Runtime does not check for NULL: like its own allocator, this one fails by throwing.
  void (*throw_bad_alloc)(void);
} conch_ort_allocator;

// Fills in `base`. Allocations obey the current conch_ort_scope.
void conch_ort_allocator_init(conch_ort_allocator *allocator);

// For one run: a quarter of the memory that the process may use. All runs together get half of it,
// or one run's limit if that is more.
size_t conch_ort_default_memory_limit(void);
