#include "base/memory.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static atomic_int_least64_t successes_left = -1;  // negative: nothing is to fail
static atomic_uint_least64_t heap_calls;

void conch_memory_fail_after(int64_t successes) {
  atomic_store(&successes_left, successes);
}

bool conch_memory_stop_failing(void) {
  return atomic_exchange(&successes_left, -1) < 0;
}

bool conch_memory_fails_now(void) {
  return CONCH_UNLIKELY(atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0) &&
         atomic_fetch_sub(&successes_left, 1) == 0;
}

uint64_t conch_memory_heap_calls(void) {
  return atomic_load(&heap_calls);
}

static bool may_allocate(size_t count, size_t size, size_t *out_total) {
  atomic_fetch_add_explicit(&heap_calls, 1, memory_order_relaxed);
  if (__builtin_mul_overflow(count, size, out_total) || *out_total > PTRDIFF_MAX / 2) return false;
  if (*out_total == 0) *out_total = 1;
  return !conch_memory_fails_now();
}

void *conch_malloc(size_t size) {
  return may_allocate(1, size, &size) ? malloc(size) : NULL;
}

void *conch_calloc(size_t count, size_t size) {
  return may_allocate(count, size, &size) ? calloc(1, size) : NULL;
}

void *conch_malloc_aligned(size_t size) {
  void *memory = NULL;
  if (!may_allocate(1, size, &size) || posix_memalign(&memory, CONCH_ALIGNMENT, size)) return NULL;
  return memory;
}

void *conch_calloc_aligned(size_t count, size_t size) {
  if (__builtin_mul_overflow(count, size, &size)) return NULL;
  void *memory = conch_malloc_aligned(size);
  return memory ? memset(memory, 0, size) : NULL;
}

void *conch_calloc_table(size_t count, size_t size) {
  enum { HUGE_PAGE = 2 << 20 };
  size_t total;
  if (__builtin_mul_overflow(count, size, &total) || total < 2 * (size_t)HUGE_PAGE)
    return conch_calloc_aligned(count, size);
  void *memory = NULL;
  if (!may_allocate(1, total, &total) || posix_memalign(&memory, HUGE_PAGE, total)) return NULL;
  madvise(memory, total / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
  return memset(memory, 0, total);
}

char *conch_strdup(const char *text) {
  size_t size = strlen(text) + 1;
  char *copy = conch_malloc(size);
  return copy ? memcpy(copy, text, size) : NULL;
}

void conch_free(void *memory) {
  free(memory);
}

void conch_memory_trim(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

bool conch_grow(void *array, size_t *capacity, size_t needed, size_t item_size) {
  if (needed <= *capacity) return true;
  size_t count = CONCH_MAX(needed, *capacity + *capacity / 2 + 8);
  size_t size;
  if (!may_allocate(count, item_size, &size)) return false;
  void *items;
  memcpy(&items, array, sizeof(items));
  items = realloc(items, size);
  if (!items) return false;
  memcpy(array, &items, sizeof(items));
  *capacity = count;
  return true;
}
