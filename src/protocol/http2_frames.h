// Follows the frames that a client sends, since nghttp2 has no call that says whether it holds part
// of one. Zeroed, it is at the start of a connection.
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/macros.h"
#include "base/text.h"

enum { CONCH_HTTP2_FRAME_HEADER_SIZE = 9 };

typedef struct conch_http2_frames {
  uint32_t left;  // of the preface, or of a frame's payload
  uint8_t header[CONCH_HTTP2_FRAME_HEADER_SIZE], header_seen;
  bool begun, in_header_block;
} conch_http2_frames;

// Returns whether the bytes end in the middle of the preface, a frame or a block of headers.
static inline bool conch_http2_frames_follow(conch_http2_frames *self, conch_text bytes) {
  if (CONCH_UNLIKELY(!self->begun)) self->left = NGHTTP2_CLIENT_MAGIC_LEN;
  self->begun = true;
  for (size_t at = 0; at < bytes.size;) {
    size_t skipped = CONCH_MIN(self->left, bytes.size - at);
    self->left -= (uint32_t)skipped;
    at += skipped;
    while (at < bytes.size && self->header_seen < sizeof(self->header))
      self->header[self->header_seen++] = (uint8_t)bytes.data[at++];
    if (self->header_seen < sizeof(self->header)) break;
    const uint8_t *header = self->header;
    self->header_seen = 0;
    self->left = (uint32_t)header[0] << 16 | (uint32_t)header[1] << 8 | header[2];
    self->in_header_block = (header[3] == NGHTTP2_HEADERS || header[3] == NGHTTP2_CONTINUATION) &&
                            !(header[4] & NGHTTP2_FLAG_END_HEADERS);
  }
  return self->left || self->header_seen || self->in_header_block;
}
