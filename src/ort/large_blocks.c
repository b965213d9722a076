#include "ort/large_blocks.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/blocks.h"
#include "base/list.h"
#include "base/memory.h"

enum { HUGE_PAGE = 2 << 20 };

// Lies at the start of the block.
typedef struct spare {
  conch_link link;
  size_t capacity;
} spare;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static conch_list spares;  // oldest first
static size_t spare_bytes;

static void remove_spare(spare *block) {
  conch_list_remove(&spares, &block->link);
  spare_bytes -= block->capacity;
  CONCH_UNPOISON(block, block->capacity);
}

// The newest that is not wasteful, since that is the likeliest to be in a cache.
static spare *take_spare(size_t size) {
  spare *found = NULL;
  pthread_mutex_lock(&mutex);
  for (conch_link *link = spares.last; link && !found; link = link->previous) {
    spare *block = CONCH_CONTAINER_OF(link, spare, link);
    if (block->capacity >= size && block->capacity / 2 <= size) found = block;
  }
  if (found) remove_spare(found);
  pthread_mutex_unlock(&mutex);
  return found;
}

void *conch_ort_large_block_acquire(size_t size, size_t *out_capacity) {
  spare *block = take_spare(size);
  if (block) {
    *out_capacity = block->capacity;
    return block;
  }
  *out_capacity = size;
  char *memory = conch_malloc_aligned(size);
  if (memory && size >= 2 * HUGE_PAGE) {
    size_t lead = -(uintptr_t)memory & (HUGE_PAGE - 1);
    madvise(memory + lead, (size - lead) & ~(size_t)(HUGE_PAGE - 1), MADV_HUGEPAGE);
  }
  return memory;
}

static void keep_at_most(size_t bytes) {
  for (;;) {
    pthread_mutex_lock(&mutex);
    spare *oldest = spare_bytes > bytes ? CONCH_CONTAINER_OF(spares.first, spare, link) : NULL;
    if (oldest) remove_spare(oldest);
    pthread_mutex_unlock(&mutex);
    if (!oldest) return;
    conch_free(oldest);
  }
}

void conch_ort_large_block_release(void *block, size_t capacity, size_t most_kept) {
  if (capacity > most_kept) {
    conch_free(block);
    return;
  }
  spare *kept = block;
  kept->capacity = capacity;
  CONCH_POISON(kept + 1, capacity - sizeof(*kept));
  pthread_mutex_lock(&mutex);
  conch_list_append(&spares, &kept->link);
  spare_bytes += capacity;
  pthread_mutex_unlock(&mutex);
  keep_at_most(most_kept);
}

void conch_ort_large_blocks_trim(void) {
  keep_at_most(0);
}
