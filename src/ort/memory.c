// Each allocation has a header, and slack for kernels that read a little past their tensor:
//
//   | header, 64 bytes | values | slack, 64 bytes |
#include "ort/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/blocks.h"
#include "base/cgroup.h"
#include "base/memory.h"
#include "ort/scope.h"

enum {
  OVERHEAD = 2 * CONCH_ALIGNMENT,
  // Runs count only large tensors together, so that they seldom touch the same cache line.
  LARGE = 1 << 20,
  HUGE_PAGE = 2 << 20,
};

typedef struct header {
  size_t size;
  bool recycled, in_total;
} header;

static atomic_size_t total_held;
static size_t total_limit;

static void set_total_limit(void) {
  total_limit = conch_memory_allowance() / 2;
}

size_t conch_ort_default_memory_limit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, set_total_limit);
  return total_limit / 2;
}

static bool admit(conch_ort_scope *scope, header *wanted) {
  if (!scope || !scope->memory_limit) return true;
  scope->crowded_out = false;
  if (wanted->size > scope->memory_limit - scope->memory_held) return false;
  if (wanted->size < LARGE) return true;
  size_t total = atomic_fetch_add(&total_held, wanted->size) + wanted->size;
  wanted->in_total = true;
  scope->crowded_out = total > CONCH_MAX(total_limit, scope->memory_limit);
  return !scope->crowded_out;
}

// Fresh memory costs a fault per page, which for a large tensor can outweigh the arithmetic.
static void ask_for_huge_pages(char *memory, size_t size) {
  size_t lead = -(uintptr_t)memory & (HUGE_PAGE - 1);
  madvise(memory + lead, (size - lead) & ~(size_t)(HUGE_PAGE - 1), MADV_HUGEPAGE);
}

static void *allocate(OrtAllocator *base, size_t size) {
  conch_ort_scope *scope = conch_ort_scope_current();
  header wanted = {.size = size, .recycled = scope && scope->recycles};
  char *block = NULL;
  if (size <= PTRDIFF_MAX / 4 && admit(scope, &wanted)) {
    block = wanted.recycled ? conch_block_acquire(size + OVERHEAD, NULL)
                            : conch_malloc_aligned(size + OVERHEAD);
    if (!block && scope) scope->crowded_out = true;
  }
  if (!block) {
    if (wanted.in_total) atomic_fetch_sub(&total_held, size);
    if (scope) scope->memory_refused = size;
    CONCH_CONTAINER_OF(base, conch_ort_allocator, base)->throw_bad_alloc();
    return NULL;
  }
  if (size >= 16 * HUGE_PAGE) ask_for_huge_pages(block, size);
  if (scope && !scope->helps) scope->memory_held += size;
  *(header *)(void *)block = wanted;
  return block + CONCH_ALIGNMENT;
}

static void release(OrtAllocator *base, void *memory) {
  (void)base;
  if (!memory) return;
  header *block = (void *)((char *)memory - CONCH_ALIGNMENT);
  conch_ort_scope *scope = conch_ort_scope_current();
  if (scope) scope->memory_held -= CONCH_MIN(scope->memory_held, block->size);
  if (block->in_total) atomic_fetch_sub(&total_held, block->size);
  if (block->recycled) {
    conch_block_release(block, block->size + OVERHEAD);
  } else {
    conch_free(block);
  }
}

static const OrtMemoryInfo *describe(const OrtAllocator *base) {
  return CONCH_CONTAINER_OF(base, conch_ort_allocator, base)->host_memory;
}

void conch_ort_allocator_init(conch_ort_allocator *allocator) {
  conch_ort_default_memory_limit();  // sets the total's too
  allocator->base = (OrtAllocator){ORT_API_VERSION, allocate, release, describe};
}
