// Files of values: NumPy's, CSV, JSON, and tables of conditions.
#include "detector/table.h"
#include "files/reader.h"
#include "fuzz/targets.h"

// So a compressed file of a few bytes cannot take minutes.
enum { MOST_BATCHES = 64 };

static void check_column(const conch_column *column, int64_t entries) {
  CHECK(column->rank >= 1 && column->shape[0] == entries);
  size_t unit = conch_dtype_size(column->type);
  if (column->offsets) CHECK((size_t)column->offsets[entries] * unit == column->size);
  // The sanitizer sees whether the values are all there.
  const volatile char *values = column->data;
  if (column->size) (void)(values[0] + values[column->size - 1]);
}

static void read_batches(const char *path, const conch_read_options *options) {
  conch_reader *reader;
  if (!accepted(conch_reader_open(path, options, &reader))) return;
  conch_file_batch batch = {0};
  for (int count = 0; count < MOST_BATCHES; count++) {
    if (!accepted(conch_reader_read(reader, &batch)) || !batch.entries) break;
    for (size_t i = 0; i < batch.column_count; i++) check_column(&batch.columns[i], batch.entries);
  }
  conch_arena_clear(&batch.arena);
  conch_reader_close(reader);
}

void fuzz_batches(conch_text input) {
  static const int64_t row[] = {2}, any[] = {-1};
  const conch_tensor_spec tensors[] = {
      {CONCH_TEXT("a"), CONCH_TYPE_FP32, 1, row},
      {CONCH_TEXT("b"), CONCH_TYPE_INT16, 1, any, .optional = true}};
  const conch_text features[] = {CONCH_TEXT("a"), CONCH_TEXT("b")};
  const conch_read_options ways[] = {
      {.batch_bytes = 64},
      {.by_name = true},
      {tensors, 2, .batch_bytes = 256},
      {tensors, 1, features, 2},
  };
  const char *path = as_file(input);
  for (size_t i = 0; i < CONCH_COUNT_OF(ways); i++) read_batches(path, &ways[i]);
}

void fuzz_table(conch_text input) {
  static const conch_table_field fields[] = {{"id", CONCH_TYPE_UINT32},
                                             {"mean", CONCH_TYPE_FP32, .optional = true},
                                             {"used", CONCH_TYPE_INT8, 2, true}};
  conch_table table;
  const uint32_t *channels;
  int8_t used[100][2];
  if (accepted(conch_table_read(as_file(input), fields, CONCH_COUNT_OF(fields), &table)) &&
      accepted(conch_table_find_channels(&table, 0, NULL, CONCH_COUNT_OF(used), &channels)))
    conch_table_scatter(&table, 2, channels, 2, 1, used);
  conch_table_clear(&table);
}
