// Each allocation has a header, and slack for kernels that read a little past their tensor:
//
//   | header, 64 bytes | values | slack, 64 bytes |
#include "ort/memory.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/blocks.h"
#include "base/cgroup.h"
#include "base/memory.h"
#include "ort/large_blocks.h"
#include "ort/scope.h"

enum {
  OVERHEAD = 2 * CONCH_ALIGNMENT,
  // Only tensors from this size take a lock, and count towards the total of all runs.
  LARGE = 1 << 20,
};

typedef struct header {
  size_t size, capacity;
  bool recycled, in_total;
} header;

static size_t allowance;
static atomic_size_t total_held;

static void read_allowance(void) {
  allowance = conch_memory_allowance();
}

size_t conch_ort_default_memory_limit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_allowance);
  return allowance / 4;
}

static bool exceeds_limit(const conch_ort_scope *scope, size_t size) {
  if (size > PTRDIFF_MAX / 4) return true;
  return scope && scope->memory_limit && size > scope->memory_limit - scope->memory_held;
}

static bool add_to_total(const conch_ort_scope *scope, header *wanted) {
  wanted->in_total = scope && scope->memory_limit && wanted->size >= LARGE;
  if (!wanted->in_total) return true;
  size_t total = atomic_fetch_add(&total_held, wanted->size) + wanted->size;
  return total <= CONCH_MAX(allowance / 2, scope->memory_limit);
}

static void *acquire_block(header *wanted) {
  size_t size = wanted->size + OVERHEAD;
  if (!wanted->recycled) return conch_malloc_aligned(size);
  return wanted->size < LARGE ? conch_block_acquire(size, &wanted->capacity)
                              : conch_ort_large_block_acquire(size, &wanted->capacity);
}

static void *allocate(OrtAllocator *base, size_t size) {
  conch_ort_scope *scope = conch_ort_scope_current();
  header wanted = {.size = size, .recycled = scope && scope->recycles};
  bool allowed = !exceeds_limit(scope, size);
  header *block = allowed && add_to_total(scope, &wanted) ? acquire_block(&wanted) : NULL;
  if (!block) {
    if (wanted.in_total) atomic_fetch_sub(&total_held, size);
    if (scope) {
      scope->memory_refused = size;
      scope->crowded_out = allowed;
    }
    CONCH_CONTAINER_OF(base, conch_ort_allocator, base)->throw_bad_alloc();
    return NULL;
  }
  if (scope && !scope->helps) scope->memory_held += size;
  *block = wanted;
  return (char *)block + CONCH_ALIGNMENT;
}

static void release(OrtAllocator *base, void *memory) {
  (void)base;
  if (!memory) return;
  header *block = (void *)((char *)memory - CONCH_ALIGNMENT);
  conch_ort_scope *scope = conch_ort_scope_current();
  if (scope) scope->memory_held -= CONCH_MIN(scope->memory_held, block->size);
  if (block->in_total) atomic_fetch_sub(&total_held, block->size);
  if (!block->recycled) {
    conch_free(block);
  } else if (block->size < LARGE) {
    conch_block_release(block, block->capacity);
  } else {
    conch_ort_large_block_release(block, block->capacity, allowance / 8);
  }
}

static const OrtMemoryInfo *describe(const OrtAllocator *base) {
  return CONCH_CONTAINER_OF(base, conch_ort_allocator, base)->host_memory;
}

void conch_ort_allocator_init(conch_ort_allocator *allocator) {
  conch_ort_default_memory_limit();  // reads the allowance
  allocator->base = (OrtAllocator){ORT_API_VERSION, allocate, release, describe};
}
