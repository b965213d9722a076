// The inputs and outputs of one request that lie in shared memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/request.h"
#include "protocol/regions.h"

typedef struct conch_span {
  bool is_output;
  size_t index;  // among the request's inputs or outputs
  conch_text region_name;
  uint64_t offset, size;
  bool has_size;
  conch_buffer *region;  // once bound
} conch_span;

// Zeroed, there are none.
typedef struct conch_spans {
  conch_span *all;
  size_t count;
} conch_spans;

// Reading a request: a tensor's parameters that start with "shared_memory_" fill its span, and
// others are ignored.
conch_status conch_span_take_parameter(conch_span *span, const conch_parameter *parameter);
// Keeps the span, if it names a region.
conch_status conch_spans_add(conch_spans *spans, const conch_span *span, conch_arena *arena);

// Points the request's tensors into their regions, which stay mapped until the release.
// `regions` is NULL for a client that may not use them.
conch_status conch_spans_bind(conch_spans *spans, conch_regions *regions, conch_request *request);

// Strings are copied before the engine sees them, since the client could change their lengths.
size_t conch_spans_string_bytes(const conch_spans *spans, const conch_request *request);
conch_status conch_spans_copy_strings(const conch_spans *spans, conch_request *request);

// The engine copies an input that is not aligned for its type.
size_t conch_spans_unaligned_bytes(const conch_spans *spans, const conch_request *request);

// Once the model has finished. Fails if a region was shrunk while in use.
conch_status conch_spans_check(const conch_spans *spans);
void conch_spans_release(conch_spans *spans);
