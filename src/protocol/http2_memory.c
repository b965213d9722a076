// Sizes go in fine steps rather than base/blocks.h's powers of two, because an idle connection
// keeps many of these. Each piece has its size in front of it.
#include "protocol/http2_memory.h"

#include <string.h>

#include "base/blocks.h"
#include "base/memory.h"

enum { STEP = 32, LARGEST = (CONCH_HTTP2_SIZE_CLASSES - 1) * STEP, MOST_SPARE_BYTES = 4 << 20 };

typedef struct conch_http2_chunk {
  size_t size;  // with this header
  struct conch_http2_chunk *next;
} chunk;

static chunk *take_small(conch_http2_memory *memory, size_t size) {
  chunk **spares = &memory->spares[size / STEP], *spare = *spares;
  if (!spare) return conch_malloc(size);
  if (conch_memory_fails_now()) return NULL;
  *spares = spare->next;
  memory->spare_bytes -= size;
  CONCH_UNPOISON(spare, size);
  return spare;
}

static void *allocate(size_t size, void *context) {
  conch_http2_allocator *allocator = context;
  if (size > PTRDIFF_MAX / 2) return NULL;
  size = conch_round_up(size + sizeof(chunk), STEP);
  chunk *piece = allocator->moving_in ? conch_http2_home_take(&allocator->home, size) : NULL;
  if (!piece) {
    piece = size <= LARGEST ? take_small(allocator->memory, size) : conch_block_acquire(size, NULL);
  }
  allocator->failed |= !piece;
  if (!piece) return NULL;
  piece->size = size;
  return piece + 1;
}

static void release(void *pointer, void *context) {
  conch_http2_allocator *allocator = context;
  if (!pointer || conch_http2_home_holds(&allocator->home, pointer)) return;
  conch_http2_memory *memory = allocator->memory;
  chunk *piece = (chunk *)pointer - 1;
  if (piece->size > LARGEST) {
    conch_block_release(piece, piece->size);
  } else if (memory->spare_bytes >= MOST_SPARE_BYTES) {
    conch_free(piece);
  } else {
    piece->next = memory->spares[piece->size / STEP];
    memory->spares[piece->size / STEP] = piece;
    memory->spare_bytes += piece->size;
    CONCH_POISON(piece + 1, piece->size - sizeof(*piece));
  }
}

static void *allocate_zeroed(size_t count, size_t size, void *context) {
  if (__builtin_mul_overflow(count, size, &size)) return NULL;
  void *pointer = allocate(size, context);
  return pointer ? memset(pointer, 0, size) : NULL;
}

static void *reallocate(void *pointer, size_t size, void *context) {
  size_t old_size = pointer ? ((chunk *)pointer - 1)->size - sizeof(chunk) : 0;
  if (pointer && size <= old_size) return pointer;
  void *moved = allocate(size, context);
  if (!moved || !pointer) return moved;
  memcpy(moved, pointer, old_size);
  release(pointer, context);
  return moved;
}

nghttp2_mem conch_http2_allocator_functions(conch_http2_allocator *allocator) {
  return (nghttp2_mem){allocator, allocate, release, allocate_zeroed, reallocate};
}

void conch_http2_memory_clear(conch_http2_memory *memory) {
  for (size_t i = 0; i < CONCH_HTTP2_SIZE_CLASSES; i++) {
    for (chunk *spare; (spare = memory->spares[i]);) {
      memory->spares[i] = spare->next;
      conch_free(spare);
    }
  }
  memory->spare_bytes = 0;
}
