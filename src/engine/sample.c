#include "engine/sample.h"

#include <limits.h>

#include "base/file.h"

enum { LARGEST_SAMPLE = 1 << 30, LENGTH_SIZE = 4 };

static conch_status too_large(void) {
  return conch_invalid("it would be larger than 1 GiB");
}

static uint64_t bits_of_one(conch_dtype type) {
  switch (type) {
  case CONCH_TYPE_FP16: return 0x3c00;
  case CONCH_TYPE_BF16: return 0x3f80;
  case CONCH_TYPE_FP32: return 0x3f800000;
  case CONCH_TYPE_FP64: return 0x3ff0000000000000;
  default: return 1;
  }
}

static void scatter_ones(conch_column *column) {
  uint64_t one = bits_of_one(column->type), noise = 1;
  size_t unit = conch_dtype_size(column->type);
  for (size_t at = 0; at < column->size; at += unit) {
    noise = noise * 6364136223846793005u + 1442695040888963407u;
    if (noise >> 63) memcpy((char *)column->data + at, &one, unit);
  }
}

// `values` are one entry's, or NULL for zeros.
static conch_status repeat(conch_text values, size_t times, conch_arena *arena,
                           conch_column *column) {
  if (values.size > LARGEST_SAMPLE / times) return too_large();
  column->size = values.size * times;
  column->data = conch_arena_calloc(arena, times, values.size);
  if (!column->data) return conch_out_of_memory();
  for (size_t i = 0; values.data && i < times; i++) {
    memcpy((char *)column->data + i * values.size, values.data, values.size);
  }
  return CONCH_OK;
}

// As in Triton, a file of numbers may be longer than needed.
static conch_status repeat_file(const conch_sample *sample, size_t size, size_t times,
                                conch_arena *arena, conch_column *column) {
  conch_text file = sample->file;
  if (file.size >= PATH_MAX || memchr(file.data, '\0', file.size)) {
    return conch_invalid("'%.*s' is not a file's name", CONCH_SHOW(file));
  }
  const char *name =
      conch_arena_printf(arena, "%s/%.*s", sample->folder, (int)file.size, file.data);
  if (!name) return conch_out_of_memory();
  const char *path;
  CONCH_TRY(conch_repository_locate(sample->files, conch_text_of(name), arena, &path));
  conch_text content;
  CONCH_TRY(conch_file_read(path, LARGEST_SAMPLE, &content));
  conch_text values = {content.data, sample->type == CONCH_TYPE_BYTES ? content.size : size};
  conch_status status = content.size < size
                            ? conch_invalid("has %zu bytes, but %zu are needed", content.size, size)
                            : repeat(values, times, arena, column);
  conch_file_free(content);
  if (!status) status = conch_column_check(column);
  return conch_status_wrap(status, "%s", path);
}

conch_status conch_sample_make(const conch_sample *sample, conch_arena *arena,
                               conch_column *out_column) {
  size_t batch_rank = sample->entries > 0, times = (size_t)CONCH_MAX(sample->entries, 1);
  int64_t *shape = CONCH_ARENA_NEW(arena, int64_t, 1 + sample->rank), count;
  if (!shape) return conch_out_of_memory();
  shape[0] = sample->entries;
  for (size_t i = 0; i < sample->rank; i++) {
    shape[1 + i] = sample->dims[i] == -1 ? 1 : sample->dims[i];
  }
  if (!conch_shape_count(shape + 1, sample->rank, &count)) return too_large();
  bool strings = sample->type == CONCH_TYPE_BYTES;
  size_t size = (size_t)count * (strings ? LENGTH_SIZE : conch_dtype_size(sample->type));
  *out_column = (conch_column){
      .type = sample->type, .rank = batch_rank + sample->rank, .shape = shape + !batch_rank};
  if (sample->file.size) return repeat_file(sample, size, times, arena, out_column);
  CONCH_TRY(repeat((conch_text){NULL, size}, times, arena, out_column));
  if (sample->random && !strings) scatter_ones(out_column);
  return CONCH_OK;
}
