#include "files/writer.h"

#include "base/file.h"
#include "files/writer_format.h"

const char *const conch_file_format_names[] = {"csv", "tsv", "json", "jsonl", "npy", "npz", NULL};

bool conch_file_format_of_path(const char *path, conch_file_format *out_format) {
  conch_text name = conch_path_name(path);
  const char *dot = memrchr(name.data, '.', name.size);
  *out_format = CONCH_FILE_CSV;
  if (!dot || dot == name.data) return true;
  conch_text extension = {dot + 1, (size_t)(name.data + name.size - dot - 1)};
  for (conch_file_format format = 0; conch_file_format_names[format]; format++) {
    if (!conch_text_is_caseless(extension, conch_file_format_names[format])) continue;
    *out_format = format;
    return true;
  }
  return conch_text_is_caseless(extension, "txt");
}

conch_status conch_written_tensor_check_alike(const conch_written_tensor *tensor) {
  if (!tensor->varying_axes) return CONCH_OK;
  return conch_invalid("the entries of '%.*s' differ in shape; write them to an .npz or JSON file",
                       CONCH_SHOW(tensor->spec->name));
}

static conch_status start(conch_writer *writer, const char *path, const conch_tensor_spec *specs) {
  writer->format = writer->kind <= CONCH_FILE_TSV     ? &conch_csv_output
                   : writer->kind <= CONCH_FILE_JSONL ? &conch_json_output
                                                      : &conch_numpy_output;
  writer->tensors = CONCH_ARENA_NEW(&writer->arena, conch_written_tensor, writer->tensor_count);
  if (!writer->name || !writer->tensors) return conch_out_of_memory();
  if (!writer->tensor_count) return conch_invalid("there are no tensors to write");
  for (size_t i = 0; i < writer->tensor_count; i++) writer->tensors[i].spec = &specs[i];
  CONCH_TRY(path ? conch_sink_open(path, &writer->sink)
                 : conch_sink_open_scratch(NULL, &writer->sink));
  writer->state = conch_arena_calloc(&writer->arena, 1, writer->format->state_size);
  if (!writer->state) return conch_out_of_memory();
  return writer->format->open ? writer->format->open(writer) : CONCH_OK;
}

conch_status conch_writer_open(const char *path, conch_file_format format,
                               const conch_tensor_spec *tensors, size_t tensor_count,
                               conch_writer **out_writer) {
  conch_writer *writer = conch_arena_create_owner(sizeof(*writer));
  if (!writer) return conch_out_of_memory();
  const char *name = !path ? "the results" : strcmp(path, "-") ? path : "standard output";
  writer->name = conch_arena_printf(&writer->arena, "%s", name);
  writer->kind = format;
  writer->tensor_count = tensor_count;
  conch_status status = start(writer, path, tensors);
  if (status) {
    conch_writer_close(writer);
    return conch_status_wrap(status, "%s", name);
  }
  *out_writer = writer;
  return CONCH_OK;
}

void conch_writer_close(conch_writer *writer) {
  if (!writer) return;
  if (writer->state && writer->format->close) writer->format->close(writer);
  conch_sink_close(writer->sink);
  conch_arena_destroy_owner(writer);
}

static conch_status check_columns(const conch_writer *writer, const conch_column *columns) {
  for (size_t i = 0; i < writer->tensor_count; i++) {
    const conch_tensor_spec *spec = writer->tensors[i].spec;
    if (columns[i].type != spec->type) {
      return conch_invalid("'%.*s' is %s, not %s", CONCH_SHOW(spec->name),
                           conch_dtype_name(columns[i].type), conch_dtype_name(spec->type));
    }
    if (!columns[i].rank || columns[i].shape[0] != conch_column_entries(columns)) {
      return conch_invalid("'%.*s' and '%.*s' differ in their first axis, which counts the entries",
                           CONCH_SHOW(writer->tensors[0].spec->name), CONCH_SHOW(spec->name));
    }
  }
  return CONCH_OK;
}

conch_status conch_writer_encode(const conch_writer *writer, const conch_column *columns,
                                 conch_bytes *out) {
  conch_status status = check_columns(writer, columns);
  if (!status && writer->format->encode) status = writer->format->encode(writer, columns, out);
  return conch_status_wrap(status ? status : conch_bytes_status(out), "%s", writer->name);
}

static conch_status note_shapes(conch_written_tensor *tensor, const conch_column *column,
                                bool first) {
  const int64_t *shape = conch_column_entry_shape(column, 0);
  if (first) {
    tensor->rank = column->rank - 1;
    memcpy(tensor->first_shape, shape, tensor->rank * sizeof(*shape));
  }
  if (column->rank - 1 != tensor->rank) {
    return conch_invalid("the entries of '%.*s' differ in rank", CONCH_SHOW(tensor->spec->name));
  }
  int64_t shapes = conch_column_is_ragged(column) ? column->shape[0] : 1;
  for (int64_t entry = 0; entry < shapes; entry++) {
    for (size_t axis = 0; axis < tensor->rank; axis++) {
      tensor->varying_axes |= (uint32_t)(*shape++ != tensor->first_shape[axis]) << axis;
    }
  }
  return CONCH_OK;
}

static conch_status append(conch_writer *writer, const conch_column *columns, conch_text encoded) {
  for (size_t i = 0; i < writer->tensor_count; i++) {
    CONCH_TRY(note_shapes(&writer->tensors[i], &columns[i], !writer->entries));
  }
  CONCH_TRY(writer->format->append(writer, columns, encoded));
  writer->entries += columns->shape[0];
  return CONCH_OK;
}

conch_status conch_writer_append(conch_writer *writer, const conch_column *columns,
                                 conch_text encoded) {
  if (!columns->shape[0]) return CONCH_OK;
  return conch_status_wrap(append(writer, columns, encoded), "%s", writer->name);
}

conch_status conch_writer_write(conch_writer *writer, const conch_column *columns) {
  conch_bytes encoded = {0};
  conch_status status = conch_writer_encode(writer, columns, &encoded);
  if (!status) status = conch_writer_append(writer, columns, conch_bytes_text(&encoded));
  conch_bytes_clear(&encoded);
  return status;
}

// A file without entries still has its header, with the specs' shapes.
static conch_status append_nothing(conch_writer *writer) {
  conch_column *columns = CONCH_ARENA_NEW(&writer->arena, conch_column, writer->tensor_count);
  if (!columns) return conch_out_of_memory();
  for (size_t i = 0; i < writer->tensor_count; i++) {
    const conch_tensor_spec *spec = writer->tensors[i].spec;
    int64_t shape[CONCH_MAX_RANK];
    for (size_t axis = 0; axis < spec->rank; axis++) shape[axis] = CONCH_MAX(spec->dims[axis], 0);
    columns[i].type = spec->type;
    CONCH_TRY(conch_column_shape_alike(&columns[i], 0, shape, spec->rank, &writer->arena));
  }
  return append(writer, columns, (conch_text){0});
}

conch_status conch_writer_finish(conch_writer *writer, conch_text meta) {
  conch_status status = writer->entries ? CONCH_OK : append_nothing(writer);
  if (!status && writer->format->finish) status = writer->format->finish(writer, meta);
  if (!status) status = conch_sink_commit(writer->sink);
  return conch_status_wrap(status, "%s", writer->name);
}

conch_status conch_writer_region(conch_writer *writer, conch_region *out_region) {
  return conch_sink_region(writer->sink, out_region);
}

const char *conch_writer_partial_path(const conch_writer *writer) {
  return conch_sink_partial_path(writer->sink);
}
