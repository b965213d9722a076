// What gRPC adds to HTTP/2: framed messages and a few header values.
//
//   | compressed: 1 byte | size: 4 bytes, big-endian | message |
//
// A conch_code is its own `grpc-status`.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/compress.h"
#include "protocol/outgoing.h"

enum { CONCH_GRPC_PREFIX_SIZE = 5, CONCH_GRPC_MESSAGE_LIMIT = INT32_MAX };
#define CONCH_GRPC_ACCEPT_ENCODING "identity,deflate,gzip"

typedef struct conch_grpc_frame {
  size_t size;  // with the prefix; 0 until the prefix is there
  bool complete;
  bool compressed;
  conch_text payload;  // in the input, once complete
} conch_grpc_frame;

// Looks at the frame that starts `input`. A payload above `limit` is refused from its prefix alone.
// The size is only a claim: let memory grow with the bytes that arrive.
conch_status conch_grpc_read_frame(conch_text input, size_t limit, conch_grpc_frame *out_frame);

// Appends a prefix and returns its place in `bytes`. Once the message has been appended, the
// second call fills in its size, and reports any failure to write it.
typedef struct conch_grpc_mark {
  size_t place, size_before;
} conch_grpc_mark;
conch_grpc_mark conch_grpc_begin_frame(conch_outgoing *outgoing);
conch_status conch_grpc_end_frame(conch_outgoing *outgoing, conch_grpc_mark mark);

// Whether `content-type` is gRPC with protobuf messages.
bool conch_grpc_is_content_type(conch_text value);
// `grpc-encoding`. An unknown one is CONCH_UNSUPPORTED.
conch_status conch_grpc_read_encoding(conch_text value, conch_compression *out_encoding);
// `grpc-timeout`, as a deadline on the clock that gave `now`.
conch_status conch_grpc_read_timeout(conch_text value, int64_t now, int64_t *out_deadline);
// `grpc-message`, cut short to fit any client's limit on trailers. The status is borrowed.
void conch_grpc_write_status_message(conch_status status, conch_bytes *out_bytes);
