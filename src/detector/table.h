// A table of numbers with a header line, read into one array per field.
//
// Columns are found by name, in any order and case. Tabs, commas, semicolons or spaces separate
// them; encoding, line ends, quotes, titles, blank lines and comments after '#' do not matter.
// Errors read "PATH: line L, column 'NAME': ...".
#pragma once

#include <float.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "tensor/dtype.h"

typedef struct conch_table_field {
  const char *name;
  conch_dtype type;  // an integer type, FP32 or FP64; a value that it cannot hold is an error
  uint32_t width;    // 0: one column; else that many, called NAME0, NAME1, ..., all or none
  bool optional;
  double least, most;  // of each value; no limit if both are 0
} conch_table_field;

// For a field's initialiser.
#define CONCH_TABLE_FROM_TO(low, high) .least = (low), .most = (high)
#define CONCH_TABLE_NOT_NEGATIVE CONCH_TABLE_FROM_TO(0, DBL_MAX)
#define CONCH_TABLE_POSITIVE CONCH_TABLE_FROM_TO(FLT_MIN, DBL_MAX)

// Zeroed, it is a table without rows.
typedef struct conch_table {
  conch_arena arena;
  const char *path;
  const conch_table_field *fields;
  size_t field_count, rows;
  void **values;    // per field, rows by width; NULL for an optional field that is absent
  uint32_t *lines;  // per row
} conch_table;

// A column that no field names is an error. `fields` must outlive the table, which must be cleared
// even after a failure.
conch_status conch_table_read(const char *path, const conch_table_field *fields, size_t field_count,
                              conch_table *out_table);
void conch_table_clear(conch_table *table);

// Of the field's type. NULL if the field is absent.
static inline const void *conch_table_values(const conch_table *table, size_t field) {
  return table->values ? table->values[field] : NULL;
}

// An error about one value, with its file, line and column.
CONCH_FAILURE CONCH_PRINTF(4, 5) conch_status
    conch_table_fail(const conch_table *table, size_t row, size_t field, const char *format, ...);

// Gives each row's channel, from the UINT32 field `key`. `index_of` returns a number below
// `channels`, or a negative one for a key that names none; NULL takes the key itself. Such a key,
// or one that comes twice, is an error. The result lives as long as the table.
conch_status conch_table_find_channels(conch_table *table, size_t key,
                                       int32_t (*index_of)(uint32_t), size_t channels,
                                       const uint32_t **out_channels);

// Copies a field, unless it is absent, into an array of its type: value k of a row goes to
// array[channel * channel_step + k * value_step].
void conch_table_scatter(const conch_table *table, size_t field, const uint32_t *channels,
                         size_t channel_step, size_t value_step, void *array);
