#include "cli/gather.h"

static conch_status read_parts(conch_reader *reader, int64_t enough_entries, size_t enough_bytes,
                               conch_file_batch *whole, conch_file_batch **parts, size_t *count) {
  for (size_t bytes = 0; whole->entries < enough_entries || bytes < enough_bytes;) {
    conch_file_batch *grown = conch_arena_extend(&whole->arena, *parts, *count, sizeof(**parts));
    if (!grown) return conch_out_of_memory();
    *parts = grown;
    conch_file_batch *part = &grown[(*count)++];
    CONCH_TRY(conch_reader_read(reader, part));
    if (!part->entries) break;
    whole->entries += part->entries;
    for (size_t i = 0; i < part->column_count; i++) bytes += part->columns[i].size;
    if (bytes > CONCH_LARGEST_ENTRY) {
      return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                        "more than 1 GiB of input would have to be held at once; a model needs a "
                        "max_batch_size to take a file in parts");
    }
  }
  return CONCH_OK;
}

static conch_status join_parts(const conch_file_batch *parts, size_t count,
                               conch_file_batch *whole) {
  const conch_column **pieces = CONCH_ARENA_NEW(&whole->arena, const conch_column *, count);
  whole->columns = CONCH_ARENA_NEW(&whole->arena, conch_column, parts->column_count);
  if (!pieces || !whole->columns) return conch_out_of_memory();
  whole->column_count = parts->column_count;
  count -= !parts[count - 1].entries;
  for (size_t i = 0; i < whole->column_count; i++) {
    for (size_t part = 0; part < count; part++) pieces[part] = &parts[part].columns[i];
    CONCH_TRY(conch_column_join(pieces, count, &whole->arena, &whole->columns[i]));
  }
  return CONCH_OK;
}

conch_status conch_gather_entries(conch_reader *reader, int64_t enough_entries, size_t enough_bytes,
                                  conch_file_batch *out_batch) {
  conch_file_batch *parts = NULL;
  size_t count = 0;
  conch_status status = read_parts(reader, enough_entries, enough_bytes, out_batch, &parts, &count);
  if (!status && parts && out_batch->entries) status = join_parts(parts, count, out_batch);
  for (size_t i = 0; i < count; i++) conch_arena_clear(&parts[i].arena);
  return status;
}
