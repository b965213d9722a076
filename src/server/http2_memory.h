// An allocator for nghttp2, which makes a dozen small allocations per call. One thread at a time;
// zeroed, it is ready.
#pragma once

#include <nghttp2/nghttp2.h>

enum { CONCH_HTTP2_SIZE_CLASSES = 160 };

typedef struct conch_http2_memory {
  struct conch_http2_chunk *spares[CONCH_HTTP2_SIZE_CLASSES];
  size_t spare_bytes;
} conch_http2_memory;

nghttp2_mem conch_http2_allocator(conch_http2_memory *memory);
// Frees what was kept for reuse.
void conch_http2_memory_clear(conch_http2_memory *memory);
