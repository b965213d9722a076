// One .npy array, read a few rows at a time. A row is one step along the first axis, and an array
// without axes has one row.
#pragma once

#include "files/npy_header.h"
#include "tensor/column.h"

typedef struct conch_npy_array {
  conch_source *source;  // owned, so close it
  conch_npy_header header;
  int64_t rows, row_items, rows_read;
  conch_region values;  // only in Fortran order
} conch_npy_array;

// Reads the header from `array->source`.
conch_status conch_npy_array_start(conch_npy_array *array);
// Sets the column's values to the next `rows`, row-major and in the column's type.
conch_status conch_npy_array_read(conch_npy_array *array, int64_t rows, conch_arena *arena,
                                  conch_column *column);
// Checks that nothing follows the last row.
conch_status conch_npy_array_finish(conch_npy_array *array);
