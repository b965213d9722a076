// One of the two files, read a batch at a time.
#pragma once

#include "compare/compare.h"

// Entries that follow one another in a file, from entry `first` of `columns` on. Their count is
// given apart, since both sides share it.
typedef struct conch_span {
  const conch_column *columns;
  int64_t first;
  int64_t number;  // of that entry in its file
} conch_span;

// Values end to end. Those of BYTES are conch_text, so that each has a fixed size.
typedef struct conch_values {
  conch_dtype type;
  const char *data;
  size_t count;
  const int64_t *shape;  // of an entry
  size_t rank;
} conch_values;

typedef struct conch_side {
  conch_reader *reader;
  conch_file_contents contents;
  // For each tensor, the type to round it to, or 0: untyped text takes the other side's.
  conch_dtype *adopted_types;
  conch_text rounded;  // a tensor whose text may have held integers that a double cannot
  const char *name;
  conch_file_batch batch;
  conch_span head;  // what comes next
} conch_side;

// The side starts zeroed. Close it even after a failure, which zeroes it again.
conch_status conch_side_open(const conch_result_file *file, const conch_read_options *options,
                             conch_arena *arena, conch_side *side);
void conch_side_close(conch_side *side);

// Says how many entries the head has, after reading a batch if it has none. It is 0 at the end.
conch_status conch_side_fill(conch_side *side, int64_t *out_count);

static inline void conch_span_advance(conch_span *span, int64_t count) {
  span->first += count;
  span->number += count;
}

// The stored bytes of one tensor's entries.
conch_text conch_span_bytes(const conch_span *span, size_t tensor, int64_t count);
// The same as values, with the shape of the first entry. The arena is used only for BYTES.
conch_status conch_span_values(const conch_span *span, size_t tensor, int64_t count,
                               conch_arena *arena, conch_values *out_values);

static inline const char *conch_values_at(const conch_values *values, size_t index) {
  size_t size =
      values->type == CONCH_TYPE_BYTES ? sizeof(conch_text) : conch_dtype_size(values->type);
  return values->data + index * size;
}

static inline size_t conch_values_rows(const conch_values *values) {
  return values->rank ? (size_t)values->shape[0] : 1;
}

// The values in one row of an entry.
static inline size_t conch_values_width(const conch_values *values) {
  return values->count ? values->count / conch_values_rows(values) : 0;
}

// A number as 64 bits that are the same in every type that holds it.
uint64_t conch_element_key(conch_dtype type, const void *element);

static inline uint64_t conch_key_mix(uint64_t hash, uint64_t key) {
  hash = (hash ^ key) * 0x9e3779b97f4a7c15u;
  return hash ^ hash >> 29;
}
