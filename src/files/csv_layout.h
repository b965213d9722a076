// Which cell of a CSV file's rows holds which value, and how its numbers are written.
#pragma once

#include "files/cell_value.h"
#include "files/reader_format.h"

enum { CONCH_CSV_IGNORED = -1, CONCH_CSV_MUST_BE_EMPTY = -2 };

typedef struct conch_csv_layout {
  char separator;
  conch_notation notation;
  conch_dtype type;
  const conch_tensor_spec *spec;
  int64_t entry_shape[CONCH_MAX_RANK];
  size_t width;  // the values in an entry

  size_t columns;           // further cells must be empty
  int32_t *places;          // for each column, its place in the entry or one of the two above
  const conch_text *names;  // of the columns; NULL without a header
  conch_text header;        // as it is written
  int64_t line;             // the number of the line that the source is at
} conch_csv_layout;

// Leaves the source at the first row of data.
conch_status conch_csv_layout_find(conch_reader *reader, conch_csv_layout *out_layout);
