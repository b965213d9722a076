// Counted memory, on the host or not. Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/fence.h"
#include "base/status.h"

typedef struct conch_buffer conch_buffer;

// One kind of memory. Its address is its identity.
typedef struct conch_memory_ops {
  const char *name;
  void (*destroy)(conch_buffer *buffer);
  // Only for memory that the host cannot address. Each starts a copy, and gives the fence of its
  // end, until which the host's memory must last.
  conch_status (*read)(conch_buffer *buffer, size_t start, size_t size, void *destination,
                       conch_fence **out_done);
  conch_status (*write)(conch_buffer *buffer, size_t start, size_t size, const void *source,
                        conch_fence **out_done);
} conch_memory_ops;

struct conch_buffer {
  atomic_int references;
  void *host;    // NULL if the host cannot address it
  void *handle;  // the owner's
  size_t size;
  const conch_memory_ops *ops;
};

// Uninitialised, recycled host memory aligned to CONCH_ALIGNMENT; NULL without memory.
CONCH_MUST_USE conch_buffer *conch_buffer_create(size_t size);

static inline conch_buffer *conch_buffer_retain(conch_buffer *buffer) {
  if (buffer) atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
  return buffer;
}

static inline void conch_buffer_release(conch_buffer *buffer) {
  if (buffer && atomic_fetch_sub(&buffer->references, 1) == 1) buffer->ops->destroy(buffer);
}
