// An encoded message on its way out. Large values are not copied into it but borrowed, so it is
// sent as a few pieces:
//
//   bytes   | JSON or tags | small values, more tags |
//   loans                  ^ 4 MB of output 0        ^ 1 MB of output 2
//
// Zeroed, it is empty. Writers append; a failure to grow sticks, as in base/bytes.h.
#pragma once

#include <stddef.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/compress.h"

enum { CONCH_SMALLEST_LOAN = 16 << 10 };  // below this, a copy is cheaper than another piece

typedef struct conch_outgoing {
  conch_bytes bytes;  // the whole message, unless it borrows
  conch_bytes loans;  // the records of what it borrows
  size_t borrowed;    // bytes; while not 0, their owner must outlive the sending
} conch_outgoing;

static inline size_t conch_outgoing_size(const conch_outgoing *outgoing) {
  return outgoing->bytes.size + outgoing->borrowed;
}

// Appends `values`, by reference if they are large.
void conch_outgoing_lend(conch_outgoing *outgoing, conch_text values);
conch_status conch_outgoing_status(const conch_outgoing *outgoing);

// The message is its pieces in order. Even ones lie in `bytes` and may be empty; odd ones are
// borrowed.
size_t conch_outgoing_piece_count(const conch_outgoing *outgoing);
conch_text conch_outgoing_piece(const conch_outgoing *outgoing, size_t index);

// Both leave a message that borrows nothing.
conch_status conch_outgoing_flatten(conch_outgoing *outgoing);
conch_status conch_outgoing_compress(conch_outgoing *outgoing, conch_compression compression);

// Gives the memory back, and leaves it empty and usable.
void conch_outgoing_clear(conch_outgoing *outgoing);
