// One event on its way through a menu: its products, and what has been worked out from them.
#pragma once

#include "backends/trigger/menu.h"

// One event's share of a product.
typedef struct conch_share {
  const char *values;    // NULL if they are on a device, in `buffer`
  conch_buffer *buffer;  // borrowed
  size_t start;
  uint32_t rows, width;
  bool present;
} conch_share;

// A definition's result.
typedef struct conch_memo {
  bool known, broken;
  uint32_t count;  // of a collection's rows
  union {
    double value;
    uint32_t *rows;  // of a collection
    double *values;  // of a field, and after them a flag for each that is known
  };
} conch_memo;

typedef struct conch_event {
  conch_arena *arena;
  conch_share *shares;  // by product
  conch_memo *memos;    // by definition
  // Set by an evaluation that meets two tensors of one collection with different lengths, or runs
  // out of memory.
  bool broken, out_of_memory;

  conch_producer_set done, failed;  // a failed one is done too
  conch_producer_set wanted;        // by a path, or for an output
  conch_producer_set alone;         // have failed for a batch that held this event
  bool accepted_only;               // its request wants products only if it is accepted
  uint16_t *results;                // by path: 4 * step + state, with state 0 while it goes on
  uint8_t *places;                  // by module
  float *seconds;                   // by module; NULL if nobody asks
} conch_event;

static inline size_t conch_share_size(const conch_share *share, conch_dtype type) {
  return (size_t)share->rows * share->width * conch_dtype_size(type);
}
