// An allocator for nghttp2, which makes a dozen small allocations per call. One thread at a time;
// zeroed, it is ready.
#pragma once

#include <nghttp2/nghttp2.h>
#include <stdbool.h>

#include "protocol/http2_home.h"

enum { CONCH_HTTP2_SIZE_CLASSES = 160 };

typedef struct conch_http2_memory {
  struct conch_http2_chunk *spares[CONCH_HTTP2_SIZE_CLASSES];
  size_t spare_bytes;
} conch_http2_memory;

// One per nghttp2 session, which must not be used again once `failed` is set: nghttp2 can lose a
// frame or half-queue one when it runs out of memory, and does not always say so.
typedef struct conch_http2_allocator {
  conch_http2_memory *memory;
  conch_http2_home home;  // optional
  bool moving_in;         // while it is set, memory comes from there
  bool failed;
} conch_http2_allocator;

nghttp2_mem conch_http2_allocator_functions(conch_http2_allocator *allocator);
// Frees what was kept for reuse.
void conch_http2_memory_clear(conch_http2_memory *memory);
