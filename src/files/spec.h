// What a reader should deliver or a writer will be given, and how a file's shapes map onto that.
#pragma once

#include "tensor/column.h"

// One entry may take this many bytes, in a file and in memory.
enum { CONCH_LARGEST_ENTRY = 1 << 30 };

typedef struct conch_tensor_spec {
  conch_text name;
  conch_dtype type;
  size_t rank;            // of one entry, so below CONCH_MAX_RANK
  const int64_t *dims;    // -1 where any size will do
  bool optional;          // for readers: a file may lack it
  bool ragged;            // for writers: store it as ragged even if its entries turn out alike
  conch_text cell_names;  // for writers, optional: of a row's values, between commas
} conch_tensor_spec;

// The elements in an entry, or -1 if that varies.
int64_t conch_spec_width(const conch_tensor_spec *spec);

// Gives the spec's shape for an entry that a file holds as `shape`. Besides an exact match, a flat
// row is folded and axes of length 1 come and go, since neither can reorder values.
conch_status conch_spec_fit(const conch_tensor_spec *spec, const int64_t *shape, size_t rank,
                            int64_t *out_shape);

// Whether a whole tensor of `shape` is a single entry, saved without the axis that counts entries.
bool conch_spec_is_one_entry(const conch_tensor_spec *spec, const int64_t *shape, size_t rank);

// The one tensor that a file without names feeds, or NULL if there is no such.
const conch_tensor_spec *conch_spec_sole(const conch_tensor_spec *specs, size_t count);

// Sets the shape of a column of `entries` alike entries.
conch_status conch_column_shape_alike(conch_column *column, int64_t entries, const int64_t *shape,
                                      size_t rank, conch_arena *arena);
// The same from each entry's shape, for a column whose type and values are set. It comes out ragged
// only if they differ, and then points to `shapes`.
conch_status conch_column_shape_each(conch_column *column, int64_t entries, const int64_t *shapes,
                                     size_t rank, conch_arena *arena);
