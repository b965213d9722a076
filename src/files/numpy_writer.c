// .npy and .npz files. An array's header needs its final shape, and a zip file holds its arrays one
// after another, so values wait in a scratch file per tensor until the finish. Only the commonest
// case goes straight out, numbers to an .npy file, whose header is then written again.
#include "codec/utf8.h"
#include "files/convert.h"
#include "files/npy_header.h"
#include "files/writer_format.h"
#include "files/zip.h"

enum { PIECE = 64 << 10 };

typedef struct spooled_tensor {
  conch_sink *values;
  conch_sink *shapes;  // every entry's, if they may differ
  int64_t elements;
  // Strings are stored as Unicode if all are UTF-8, and padded to the longest.
  size_t most_bytes, most_characters;
  bool binary;
} spooled_tensor;

typedef struct numpy_output {
  spooled_tensor *spools;
  bool direct;
  conch_zip_writer zip;
  conch_source *reading;  // a scratch file
  conch_bytes pending;    // for the array being written
} numpy_output;

static conch_status open_numpy(conch_writer *writer) {
  numpy_output *output = writer->state;
  bool zipped = writer->kind == CONCH_FILE_NPZ;
  if (!zipped && writer->tensor_count > 1) {
    return conch_invalid("an .npy file holds one tensor, not %zu; write an .npz file",
                         writer->tensor_count);
  }
  output->zip.sink = writer->sink;
  output->spools = CONCH_ARENA_NEW(&writer->arena, spooled_tensor, writer->tensor_count);
  if (!output->spools) return conch_out_of_memory();
  conch_dtype type = writer->tensors[0].spec->type;
  output->direct = !zipped && conch_sink_is_file(writer->sink) && type != CONCH_TYPE_BYTES &&
                   type != CONCH_TYPE_BF16;
  for (size_t i = 0; !output->direct && i < writer->tensor_count; i++) {
    const conch_tensor_spec *spec = writer->tensors[i].spec;
    if (zipped && conch_text_is(spec->name, "_meta")) {
      return conch_invalid("'_meta' is a reserved name");
    }
    CONCH_TRY(conch_sink_open_scratch(writer->sink, &output->spools[i].values));
    if (!zipped || conch_spec_width(spec) >= 0) continue;
    CONCH_TRY(conch_sink_open_scratch(writer->sink, &output->spools[i].shapes));
  }
  return CONCH_OK;
}

static void close_numpy(conch_writer *writer) {
  numpy_output *output = writer->state;
  conch_source_close(output->reading);
  for (size_t i = 0; output->spools && i < writer->tensor_count; i++) {
    conch_sink_close(output->spools[i].values);
    conch_sink_close(output->spools[i].shapes);
  }
  conch_bytes_clear(&output->zip.directory);
  conch_bytes_clear(&output->pending);
}

static conch_status measure_strings(spooled_tensor *spool, conch_text values) {
  for (conch_text string; values.size && conch_bytes_element_next(&values, &string);) {
    if (string.size && !string.data[string.size - 1]) {
      return conch_invalid("a string ends in a zero byte, which NumPy would drop");
    }
    spool->binary |= !conch_utf8_is_valid(string);
    spool->most_bytes = CONCH_MAX(spool->most_bytes, string.size);
    spool->most_characters = CONCH_MAX(spool->most_characters, conch_utf8_count(string));
    spool->elements++;
  }
  return CONCH_OK;
}

static conch_status spool_column(spooled_tensor *spool, const conch_column *column) {
  if (column->type == CONCH_TYPE_BYTES) {
    CONCH_TRY(measure_strings(spool, (conch_text){column->data, column->size}));
  } else {
    spool->elements += (int64_t)(column->size / conch_dtype_size(column->type));
  }
  for (int64_t entry = 0; spool->shapes && entry < column->shape[0]; entry++) {
    CONCH_TRY(conch_sink_write(spool->shapes, conch_column_entry_shape(column, entry),
                               (column->rank - 1) * sizeof(int64_t)));
  }
  return conch_sink_write(spool->values, column->data, column->size);
}

// The header of a tensor's values, as if it were rectangular.
static conch_npy_header describe(const conch_writer *writer, size_t index) {
  const conch_written_tensor *tensor = &writer->tensors[index];
  const spooled_tensor *spool = &((numpy_output *)writer->state)->spools[index];
  conch_npy_header header = {.rank = tensor->rank + 1, .shape = {writer->entries}};
  memcpy(header.shape + 1, tensor->first_shape, tensor->rank * sizeof(int64_t));
  conch_npy_header_set_type(&header, tensor->spec->type);
  if (tensor->spec->type == CONCH_TYPE_BYTES) {
    header.kind = spool->binary ? 'S' : 'U';
    header.item_size = spool->binary ? spool->most_bytes : 4 * CONCH_MAX(spool->most_characters, 1);
  }
  return header;
}

// Sends what is pending, if that is at least `least` bytes.
static conch_status send(conch_writer *writer, size_t least) {
  numpy_output *output = writer->state;
  CONCH_TRY(conch_bytes_status(&output->pending));
  size_t size = output->pending.size;
  if (size < least) return CONCH_OK;
  output->pending.size = 0;
  if (writer->kind == CONCH_FILE_NPZ) {
    return conch_zip_write(&output->zip, output->pending.data, size);
  }
  return conch_sink_write(writer->sink, output->pending.data, size);
}

static conch_status begin_array(conch_writer *writer, conch_text name, const char *suffix,
                                const conch_npy_header *header) {
  numpy_output *output = writer->state;
  if (writer->kind == CONCH_FILE_NPZ) {
    char *member =
        conch_arena_printf(&writer->arena, "%.*s%s.npy", (int)name.size, name.data, suffix);
    if (!member) return conch_out_of_memory();
    CONCH_TRY(conch_zip_begin_member(&output->zip, conch_text_of(member)));
  }
  conch_npy_header_write(header, &output->pending);
  return send(writer, 0);
}

static conch_status end_array(conch_writer *writer) {
  numpy_output *output = writer->state;
  CONCH_TRY(send(writer, 0));
  return writer->kind == CONCH_FILE_NPZ ? conch_zip_end_member(&output->zip) : CONCH_OK;
}

static conch_status append_numpy(conch_writer *writer, const conch_column *columns,
                                 conch_text encoded) {
  (void)encoded;
  numpy_output *output = writer->state;
  for (size_t i = 0; i < writer->tensor_count; i++) {
    if (!output->spools[i].shapes) CONCH_TRY(conch_written_tensor_check_alike(&writer->tensors[i]));
    if (!output->direct) CONCH_TRY(spool_column(&output->spools[i], &columns[i]));
  }
  if (!output->direct) return CONCH_OK;
  if (!writer->entries) {
    conch_npy_header header = describe(writer, 0);
    CONCH_TRY(begin_array(writer, (conch_text){0}, "", &header));
  }
  return conch_sink_write(writer->sink, columns->data, columns->size);
}

static conch_status start_reading(numpy_output *output, conch_sink *scratch) {
  conch_source_close(output->reading);
  output->reading = NULL;
  conch_region region;
  CONCH_TRY(conch_sink_region(scratch, &region));
  return conch_source_open_region(region, &output->reading);
}

static void put_string(conch_bytes *out, const conch_npy_header *header, conch_text string) {
  char *room = conch_bytes_reserve(out, header->item_size);
  if (!room) return;
  memset(room, 0, header->item_size);
  out->size += header->item_size;
  if (header->kind == 'S') memcpy(room, string.data, string.size);
  for (size_t at = 0; header->kind == 'U' && at < string.size; room += 4) {
    size_t length = conch_utf8_length(string.data + at, string.data + string.size);
    uint32_t character = (uint8_t)string.data[at++] & (length > 1 ? 0x7f >> length : 0x7f);
    for (; length > 1; length--) character = character << 6 | (string.data[at++] & 0x3f);
    memcpy(room, &character, 4);
  }
}

static conch_status copy_strings(conch_writer *writer, const conch_npy_header *header,
                                 int64_t count) {
  numpy_output *output = writer->state;
  while (count--) {
    uint32_t size;
    conch_text window;
    CONCH_TRY(conch_source_read(output->reading, &size, sizeof(size)));
    CONCH_TRY(conch_source_peek(output->reading, size, &window));
    put_string(&output->pending, header, (conch_text){window.data, size});
    conch_source_skip(output->reading, size);
    CONCH_TRY(send(writer, PIECE));
  }
  return CONCH_OK;
}

static conch_status copy_numbers(conch_writer *writer, conch_dtype type, conch_dtype stored) {
  numpy_output *output = writer->state;
  for (conch_text window;;) {
    CONCH_TRY(conch_source_peek(output->reading, PIECE, &window));
    size_t count = window.size / conch_dtype_size(type), size = count * conch_dtype_size(stored);
    if (!count) return CONCH_OK;
    char *room = conch_bytes_reserve(&output->pending, size);
    if (!room) return conch_out_of_memory();
    if (type == stored) {
      memcpy(room, window.data, size);
    } else {
      conch_convert(type, window.data, count, stored, room);
    }
    output->pending.size += size;
    conch_source_skip(output->reading, count * conch_dtype_size(type));
    CONCH_TRY(send(writer, 0));
  }
}

// Adds up the entries' lengths along their first axis, and writes the sums if `write` is set.
static conch_status sum_lengths(conch_writer *writer, size_t index, bool write,
                                int64_t *out_total) {
  numpy_output *output = writer->state;
  CONCH_TRY(start_reading(output, output->spools[index].shapes));
  *out_total = 0;
  for (int64_t entry = 0, shape[CONCH_MAX_RANK];; entry++) {
    if (write) conch_bytes_append(&output->pending, out_total, sizeof(*out_total));
    if (entry == writer->entries) return CONCH_OK;
    CONCH_TRY(send(writer, PIECE));
    CONCH_TRY(
        conch_source_read(output->reading, shape, writer->tensors[index].rank * sizeof(*shape)));
    *out_total += shape[0];
  }
}

static conch_status write_index(conch_writer *writer, size_t index, bool by_shapes) {
  numpy_output *output = writer->state;
  const conch_written_tensor *tensor = &writer->tensors[index];
  conch_npy_header header = {'i', sizeof(int64_t), .rank = by_shapes ? 2 : 1,
                             .shape = {writer->entries + !by_shapes, (int64_t)tensor->rank}};
  CONCH_TRY(begin_array(writer, tensor->spec->name, by_shapes ? ".shapes" : ".offsets", &header));
  if (by_shapes) {
    CONCH_TRY(start_reading(output, output->spools[index].shapes));
    CONCH_TRY(copy_numbers(writer, CONCH_TYPE_INT64, CONCH_TYPE_INT64));
  } else {
    CONCH_TRY(sum_lengths(writer, index, true, &(int64_t){0}));
  }
  return end_array(writer);
}

static conch_status write_tensor(conch_writer *writer, size_t index) {
  numpy_output *output = writer->state;
  const conch_written_tensor *tensor = &writer->tensors[index];
  const conch_tensor_spec *spec = tensor->spec;
  spooled_tensor *spool = &output->spools[index];
  bool ragged = spool->shapes && tensor->rank && (spec->ragged || tensor->varying_axes);
  bool by_shapes = ragged && (tensor->varying_axes > 1 || spec->dims[0] >= 0);

  conch_npy_header header = describe(writer, index);
  if (ragged) {
    header.rank = by_shapes ? 1 : tensor->rank;
    memcpy(header.shape, tensor->first_shape, sizeof(header.shape));
    header.shape[0] = spool->elements;
    if (!by_shapes) CONCH_TRY(sum_lengths(writer, index, false, &header.shape[0]));
  }
  CONCH_TRY(begin_array(writer, spec->name, "", &header));
  CONCH_TRY(start_reading(output, spool->values));
  CONCH_TRY(spec->type == CONCH_TYPE_BYTES
                ? copy_strings(writer, &header, spool->elements)
                : copy_numbers(writer, spec->type, conch_npy_header_type(&header)));
  CONCH_TRY(end_array(writer));
  return ragged ? write_index(writer, index, by_shapes) : CONCH_OK;
}

static conch_status write_meta(conch_writer *writer, conch_text meta) {
  numpy_output *output = writer->state;
  if (!conch_utf8_is_valid(meta)) return conch_invalid("'_meta' is not UTF-8");
  conch_npy_header header = {'U', 4 * conch_utf8_count(meta)};
  CONCH_TRY(begin_array(writer, CONCH_TEXT("_meta"), "", &header));
  put_string(&output->pending, &header, meta);
  return end_array(writer);
}

static conch_status finish_numpy(conch_writer *writer, conch_text meta) {
  numpy_output *output = writer->state;
  if (output->direct) {
    conch_npy_header header = describe(writer, 0);
    conch_npy_header_write(&header, &output->pending);
    CONCH_TRY(conch_bytes_status(&output->pending));
    return conch_sink_rewrite_start(writer->sink, output->pending.data, output->pending.size);
  }
  for (size_t i = 0; i < writer->tensor_count; i++) CONCH_TRY(write_tensor(writer, i));
  if (writer->kind != CONCH_FILE_NPZ) return CONCH_OK;
  if (meta.size) CONCH_TRY(write_meta(writer, meta));
  return conch_zip_finish(&output->zip);
}

const conch_writer_format conch_numpy_output = {.state_size = sizeof(numpy_output),
                                                .open = open_numpy,
                                                .append = append_numpy,
                                                .finish = finish_numpy,
                                                .close = close_numpy};
