// The heap, for things that live long. Per-request memory comes from blocks.h and arena.h.
// All of conch's allocations pass through here or there, so tests can count them and fail them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

enum { CONCH_ALIGNMENT = 64 };  // a cache line, and the widest vector

// These return NULL on failure or overflow, never for a size of 0. conch_free frees them all.
CONCH_MUST_USE void *conch_malloc(size_t size);
CONCH_MUST_USE void *conch_calloc(size_t count, size_t size);
CONCH_MUST_USE void *conch_calloc_aligned(size_t count, size_t size);
// The same for what is read at random, and so gains from huge pages if it is large.
CONCH_MUST_USE void *conch_calloc_table(size_t count, size_t size);
CONCH_MUST_USE void *conch_malloc_aligned(size_t size);
CONCH_MUST_USE char *conch_strdup(const char *text);
void conch_free(void *memory);
// Gives the system the pages that malloc holds unused.
void conch_memory_trim(void);

// Makes a heap array hold at least `needed` items, growing geometrically. On failure the array is
// unchanged. `array` is the address of the array's pointer.
CONCH_MUST_USE bool conch_grow(void *array, size_t *capacity, size_t needed, size_t item_size);
#define CONCH_GROW(array, capacity, needed) \
  conch_grow(&(array), &(capacity), (needed), sizeof(*(array)))

// For tests: lets `successes` allocations through, pooled ones too, and fails the next one.
void conch_memory_fail_after(int64_t successes);
// Ends that, and says whether the failure was reached.
bool conch_memory_stop_failing(void);
// Whether the allocation about to be made is the one to fail.
bool conch_memory_fails_now(void);
// How often the process has gone to the heap through these functions.
uint64_t conch_memory_heap_calls(void);
