// The one type that carries values, from file or socket to kernel. A batch is one column per
// tensor, and a column is its entries' values end to end. The first axis counts the entries.
//
//   rectangular: shape [3,2]     | a a | b b | c c |
//   ragged:      shape [3,-1]    | a | b b b | c c |    offsets 0 1 4 6, entry_shapes 1 3 2
//
// So a rectangular column is an ordinary tensor. A column is a view: it owns nothing it points to.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"
#include "tensor/buffer.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

typedef struct conch_column {
  conch_text name;
  conch_dtype type;
  size_t rank;
  const int64_t *shape;  // -1 where ragged entries differ
  // Both NULL when rectangular. Offsets start at 0 and count units of conch_dtype_size.
  const int64_t *offsets;       // entries + 1
  const int64_t *entry_shapes;  // entries by (rank - 1)

  void *data;   // NULL when the values are not on the host
  size_t size;  // in bytes
  // The counted memory that holds the values, `start` bytes in. NULL when they are only borrowed.
  conch_buffer *buffer;
  size_t start;
} conch_column;

static inline int64_t conch_column_entries(const conch_column *column) {
  return column->rank ? column->shape[0] : 1;
}

static inline bool conch_column_is_ragged(const conch_column *column) {
  return column->offsets != NULL;
}

static inline bool conch_column_on_host(const conch_column *column) {
  return !column->buffer || column->buffer->host;
}

// The rank - 1 dimensions of one entry.
static inline const int64_t *conch_column_entry_shape(const conch_column *column, int64_t entry) {
  return column->offsets ? column->entry_shapes + entry * (int64_t)(column->rank - 1)
                         : column->shape + 1;
}

// Whether shape, offsets and size agree, BYTES lengths included. Messages do not name the column.
// The functions below need columns that pass.
conch_status conch_column_check(const conch_column *column);

// Whether the two could be joined and stay rectangular.
bool conch_column_entries_alike(const conch_column *a, const conch_column *b);

// How many entries from `first` of a ragged column have that one's shape, up to `most`.
int64_t conch_column_count_alike(const conch_column *column, int64_t first, int64_t most);

// A view of `count` entries from `first`, rectangular if they agree. BYTES must be on the host.
conch_status conch_column_slice(const conch_column *column, int64_t first, int64_t count,
                                conch_arena *arena, conch_column *out_slice);

// Copies host columns of one type and rank end to end into `arena`; ragged if their entries differ.
conch_status conch_column_join(const conch_column *const *parts, size_t count, conch_arena *arena,
                               conch_column *out_joined);

// Takes the next element from the values of a BYTES column. False if they are cut short.
bool conch_bytes_element_next(conch_text *values, conch_text *out_element);

// Writes an element of a BYTES tensor, and returns its end.
static inline char *conch_bytes_element_put(conch_text element, char *destination) {
  uint32_t length = (uint32_t)element.size;
  memcpy(destination, &length, sizeof(length));
  if (length) memcpy(destination + sizeof(length), element.data, length);
  return destination + sizeof(length) + length;
}
