// Sizes are powers of two. Each thread keeps a few small blocks without locking; behind those is
// one shared list per size, which carries blocks from threads that free to threads that allocate.
#include "base/blocks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
  SMALLEST_SHIFT = 8,
  LARGEST_SHIFT = 26,
  LARGEST_LOCAL_SHIFT = 16,
  LOCAL_BYTES_PER_SIZE = 256 << 10,
  // Apart, so that a burst of large blocks cannot leave small ones without room.
  SHARED_SMALL_BYTES = 32 << 20,
  SHARED_LARGE_BYTES = 224 << 20,
};
// A large block that has lain unused for this long is given up once the pool has to grow. So memory
// follows what is needed of late, and not the sum of all the rare needs that there ever were.
#define STALE_AFTER (250 * CONCH_MILLISECOND)

typedef struct free_block {
  struct free_block *next;
  int64_t idle_since;  // in a shared list
} free_block;

typedef struct block_list {
  free_block *first;
  size_t count;
} block_list;

typedef struct thread_cache {
  block_list lists[LARGEST_LOCAL_SHIFT + 1];
  unsigned trims_seen;
  bool flushed_at_exit;
} thread_cache;

static _Thread_local thread_cache local;

static struct {
  pthread_mutex_t mutex;
  block_list lists[LARGEST_SHIFT + 1];
  size_t small_bytes, large_bytes;
  pthread_once_t once;
  pthread_key_t exit_key;
} shared = {.mutex = PTHREAD_MUTEX_INITIALIZER, .once = PTHREAD_ONCE_INIT};

// Each trim makes the threads give up what they hold, or a rare burst would stay with them.
static _Alignas(CONCH_ALIGNMENT) atomic_uint trims;

static void lock_shared(void) {
  pthread_mutex_lock(&shared.mutex);
}

static void unlock_shared(void) {
  pthread_mutex_unlock(&shared.mutex);
}

__attribute__((constructor)) static void keep_usable_after_fork(void) {
  pthread_atfork(lock_shared, unlock_shared, unlock_shared);
}

static int shift_for(size_t size) {
  return size <= (1u << SMALLEST_SHIFT) ? SMALLEST_SHIFT : 64 - __builtin_clzll(size - 1);
}

static void push(block_list *list, void *memory, int shift) {
  free_block *block = memory;
  CONCH_UNPOISON(block, sizeof(*block));
  block->next = list->first;
  // The link stays readable, for LeakSanitizer follows no pointer in poisoned memory.
  CONCH_POISON(block + 1, ((size_t)1 << shift) - sizeof(*block));
  list->first = block;
  list->count++;
}

static void *pop(block_list *list, int shift) {
  free_block *block = list->first;
  if (!block) return NULL;
  list->first = block->next;
  list->count--;
  CONCH_UNPOISON(block, (size_t)1 << shift);
  return block;
}

static size_t *shared_bytes(int shift) {
  return shift <= LARGEST_LOCAL_SHIFT ? &shared.small_bytes : &shared.large_bytes;
}

static void *take_shared(int shift) {
  pthread_mutex_lock(&shared.mutex);
  void *block = pop(&shared.lists[shift], shift);
  if (block) *shared_bytes(shift) -= (size_t)1 << shift;
  pthread_mutex_unlock(&shared.mutex);
  return block;
}

static int64_t coarse_now(void) {
  return conch_read_clock(CLOCK_MONOTONIC_COARSE);
}

static void give_shared(void *block, int shift) {
  size_t size = (size_t)1 << shift;
  pthread_mutex_lock(&shared.mutex);
  bool kept = *shared_bytes(shift) + size <=
              (shift <= LARGEST_LOCAL_SHIFT ? SHARED_SMALL_BYTES : SHARED_LARGE_BYTES);
  if (kept) {
    push(&shared.lists[shift], block, shift);
    ((free_block *)block)->idle_since = coarse_now();
    *shared_bytes(shift) += size;
  }
  pthread_mutex_unlock(&shared.mutex);
  if (!kept) conch_free(block);
}

// malloc would keep them.
static void give_pages_back(void *block, size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)block % page;
  madvise((char *)block + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

// Returns whether there were any.
static bool drop_stale(int shift, int64_t before) {
  size_t size = (size_t)1 << shift, count = 0;
  pthread_mutex_lock(&shared.mutex);
  free_block **at = &shared.lists[shift].first;  // the newest
  for (; *at && (*at)->idle_since >= before; at = &(*at)->next) count++;
  free_block *stale = *at;
  *at = NULL;
  *shared_bytes(shift) -= (shared.lists[shift].count - count) * size;
  shared.lists[shift].count = count;
  pthread_mutex_unlock(&shared.mutex);
  bool found = stale != NULL;
  for (free_block *block; (block = stale); conch_free(block)) {
    stale = block->next;
    if (shift > LARGEST_LOCAL_SHIFT) give_pages_back(block, size);
  }
  return found;
}

void conch_blocks_trim(int64_t idle_time) {
  int64_t before = coarse_now() - idle_time;
  bool freed = false;
  atomic_fetch_add_explicit(&trims, 1, memory_order_relaxed);
  for (int shift = SMALLEST_SHIFT; shift <= LARGEST_SHIFT; shift++)
    freed |= drop_stale(shift, before);
  if (freed) conch_memory_trim();
}

static void *allocate(size_t size) {
  if (size <= 1 << LARGEST_LOCAL_SHIFT) return conch_malloc_aligned(size);
  int64_t before = coarse_now() - STALE_AFTER;
  for (int shift = LARGEST_LOCAL_SHIFT + 1; shift <= LARGEST_SHIFT; shift++)
    drop_stale(shift, before);
  return conch_malloc_aligned(size);
}

static void flush_thread_cache(void *context) {
  thread_cache *cache = context;
  cache->flushed_at_exit = false;
  for (int shift = SMALLEST_SHIFT; shift <= LARGEST_LOCAL_SHIFT; shift++) {
    for (void *block; (block = pop(&cache->lists[shift], shift));) give_shared(block, shift);
  }
}

static void create_exit_key(void) {
  pthread_key_create(&shared.exit_key, flush_thread_cache);
}

void *conch_block_acquire(size_t size, size_t *out_capacity) {
  if (conch_memory_fails_now()) return NULL;
  int shift = shift_for(size);
  void *block = NULL;
  if (shift <= LARGEST_SHIFT) {
    size = (size_t)1 << shift;
    if (shift <= LARGEST_LOCAL_SHIFT) block = pop(&local.lists[shift], shift);
    if (!block) block = take_shared(shift);
  }
  if (out_capacity) *out_capacity = size;
  return block ? block : allocate(size);
}

void conch_block_release(void *block, size_t size) {
  if (!block) return;
  int shift = shift_for(size);
  if (shift > LARGEST_SHIFT) {
    conch_free(block);
  } else if (shift > LARGEST_LOCAL_SHIFT ||
             local.lists[shift].count << shift >= LOCAL_BYTES_PER_SIZE) {
    give_shared(block, shift);
  } else {
    unsigned trims_now = atomic_load_explicit(&trims, memory_order_relaxed);
    if (CONCH_UNLIKELY(local.trims_seen != trims_now)) {
      local.trims_seen = trims_now;
      flush_thread_cache(&local);
    }
    if (CONCH_UNLIKELY(!local.flushed_at_exit)) {
      pthread_once(&shared.once, create_exit_key);
      local.flushed_at_exit = pthread_setspecific(shared.exit_key, &local) == 0;
    }
    push(&local.lists[shift], block, shift);
  }
}
