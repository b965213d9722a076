#include "device/accelerator/memory_pool.h"

#include "base/memory.h"

// Sizes are powers of two up to 16 MiB, so that batches of unequal size share blocks. Above that
// there are four to a doubling, so that little is wasted.
enum { SMALLEST_SHIFT = 8, LARGEST_COARSE_SHIFT = 24, LARGEST_SHIFT = 56 };

typedef struct block {
  conch_device_buffer base;
  conch_memory_pool *pool;
  size_t capacity, size_class;
  conch_link in_class, in_age;
} block;

void conch_device_buffer_destroy(conch_buffer *buffer) {
  conch_device_buffer *whole = CONCH_CONTAINER_OF(buffer, conch_device_buffer, buffer);
  whole->destroy(whole);
}

static size_t class_for(size_t size, size_t *out_capacity) {
  size_t shift = size <= (1u << SMALLEST_SHIFT) ? SMALLEST_SHIFT : 64 - __builtin_clzll(size - 1);
  size_t step_shift = shift <= LARGEST_COARSE_SHIFT ? shift : shift - 3;
  *out_capacity = conch_round_up(CONCH_MAX(size, 1), (size_t)1 << step_shift);
  return 4 * shift + (*out_capacity >> step_shift) % 4;
}

static void remove_idle(conch_memory_pool *pool, block *idle) {
  conch_list_remove(&pool->by_class[idle->size_class], &idle->in_class);
  conch_list_remove(&pool->by_age, &idle->in_age);
  pool->idle_bytes -= idle->capacity;
}

// The blocks that have been idle the longest go first.
static void trim_to(conch_memory_pool *pool, size_t bytes) {
  pthread_mutex_lock(&pool->mutex);
  while (pool->idle_bytes > bytes) {
    block *oldest = CONCH_CONTAINER_OF(pool->by_age.first, block, in_age);
    remove_idle(pool, oldest);
    pthread_mutex_unlock(&pool->mutex);
    pool->driver->release(pool->device, &oldest->base.buffer);
    conch_free(oldest);
    pthread_mutex_lock(&pool->mutex);
  }
  pthread_mutex_unlock(&pool->mutex);
}

static void trim_to_cap(conch_task *task) {
  conch_memory_pool *pool = CONCH_CONTAINER_OF(task, conch_memory_pool, trim);
  trim_to(pool, pool->most_idle_bytes);
}

static void give_back(conch_device_buffer *buffer) {
  block *idle = CONCH_CONTAINER_OF(buffer, block, base);
  conch_memory_pool *pool = idle->pool;
  pthread_mutex_lock(&pool->mutex);
  conch_list_append(&pool->by_class[idle->size_class], &idle->in_class);
  // One that could never be kept must not push out all the others first.
  bool too_large = idle->capacity > pool->most_idle_bytes;
  conch_list_insert(&pool->by_age, too_large ? pool->by_age.first : NULL, &idle->in_age);
  pool->idle_bytes += idle->capacity;
  bool over_cap = pool->idle_bytes > pool->most_idle_bytes;
  if (!pool->trim.run) pool->trim.run = trim_to_cap;
  pthread_mutex_unlock(&pool->mutex);
  if (over_cap) conch_completer_post(pool->janitor, &pool->trim);
}

static block *take_idle(conch_memory_pool *pool, size_t size_class) {
  pthread_mutex_lock(&pool->mutex);
  conch_link *newest = pool->by_class[size_class].last;
  block *idle = newest ? CONCH_CONTAINER_OF(newest, block, in_class) : NULL;
  if (idle) remove_idle(pool, idle);
  pthread_mutex_unlock(&pool->mutex);
  return idle;
}

static conch_status allocate(conch_memory_pool *pool, block *fresh) {
  conch_buffer *buffer = &fresh->base.buffer;
  conch_status status = pool->driver->allocate(pool->device, fresh->capacity, pool->pinned, buffer);
  if (conch_status_code(status) != CONCH_RESOURCE_EXHAUSTED) return status;
  conch_status_free(status);
  trim_to(pool, 0);
  return pool->driver->allocate(pool->device, fresh->capacity, pool->pinned, buffer);
}

static conch_status take_block(conch_memory_pool *pool, size_t size, block **out_block) {
  if (size >> LARGEST_SHIFT) return conch_fail(CONCH_RESOURCE_EXHAUSTED, "out of device memory");
  size_t capacity, size_class = class_for(size, &capacity);
  if ((*out_block = take_idle(pool, size_class))) return CONCH_OK;
  block *fresh = conch_malloc(sizeof(*fresh));
  if (!fresh) return conch_out_of_memory();
  *fresh = (block){{{.ops = pool->ops}, give_back}, pool, capacity, size_class};
  conch_status status = allocate(pool, fresh);
  if (status) conch_free(fresh);
  *out_block = status ? NULL : fresh;
  return status;
}

conch_status conch_memory_pool_take(conch_memory_pool *pool, size_t size,
                                    conch_buffer **out_buffer) {
  block *taken = NULL;
  conch_status status = take_block(pool, size, &taken);
  *out_buffer = taken ? &taken->base.buffer : NULL;
  if (!taken) return conch_status_wrap(status, "%zu bytes of %s memory", size, pool->ops->name);
  atomic_store_explicit(&taken->base.buffer.references, 1, memory_order_relaxed);
  taken->base.buffer.size = size;
  return CONCH_OK;
}
