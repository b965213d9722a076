#include "tensor/buffer.h"

#include <stdint.h>

#include "base/blocks.h"
#include "base/memory.h"

// The description and the values share one block.
_Static_assert(sizeof(conch_buffer) <= CONCH_ALIGNMENT, "the values start one cache line in");

static void destroy_host_buffer(conch_buffer *buffer) {
  conch_block_release(buffer, CONCH_ALIGNMENT + buffer->size);
}

static const conch_memory_ops host_memory = {.name = "host", .destroy = destroy_host_buffer};

conch_buffer *conch_buffer_create(size_t size) {
  size_t capacity;
  if (size > PTRDIFF_MAX / 2) return NULL;
  conch_buffer *buffer = conch_block_acquire(CONCH_ALIGNMENT + size, &capacity);
  if (!buffer) return NULL;
  char *values = (char *)buffer + CONCH_ALIGNMENT;
  *buffer = (conch_buffer){.references = 1, .host = values, .size = size, .ops = &host_memory};
  CONCH_POISON(values + size, capacity - CONCH_ALIGNMENT - size);
  return buffer;
}
