// CSV and JSON, a line per entry. CSV gives each value a cell, except that a ragged tensor's entry
// is one cell of JSON.
#include <inttypes.h>
#include <math.h>

#include "codec/json_writer.h"
#include "codec/number.h"
#include "codec/utf8.h"
#include "files/convert.h"
#include "files/writer_format.h"

static void write_number(conch_bytes *out, conch_dtype type, conch_text *values) {
  char *room = conch_bytes_reserve(out, CONCH_NUMBER_ROOM);
  if (room) out->size += (size_t)(conch_element_print(room, type, values->data) - room);
  values->data += conch_dtype_size(type);
  values->size -= conch_dtype_size(type);
}

// Strict JSON has no words for these: NaN is missing, and the infinities overflow when read.
static const char *spell_non_finite(conch_dtype type, const void *element) {
  conch_scalar value = conch_scalar_load(type, element);
  if (value.kind != CONCH_SCALAR_REAL || isfinite(value.real)) return NULL;
  return isnan(value.real) ? "null" : value.real > 0 ? "2e308" : "-2e308";
}

static conch_status write_json_element(conch_bytes *out, conch_dtype type, conch_text *values) {
  if (type == CONCH_TYPE_BYTES) {
    conch_text string = {0};
    conch_bytes_element_next(values, &string);
    if (!conch_utf8_is_valid(string)) {
      return conch_invalid("a string is not UTF-8, so JSON cannot hold it; write an .npz file");
    }
    conch_json_write_text(&(conch_json_writer){.out = out}, string);
    return CONCH_OK;
  }
  size_t start = out->size;
  const char *spelling = spell_non_finite(type, values->data);
  write_number(out, type, values);
  if (spelling) {
    out->size = start;
    conch_bytes_append_string(out, spelling);
  }
  return CONCH_OK;
}

static conch_status write_nested(conch_bytes *out, conch_dtype type, const int64_t *shape,
                                 size_t rank, conch_text *values) {
  if (!rank) return write_json_element(out, type, values);
  conch_bytes_append_char(out, '[');
  for (int64_t i = 0; i < shape[0]; i++) {
    if (i) conch_bytes_append_char(out, ',');
    CONCH_TRY(write_nested(out, type, shape + 1, rank - 1, values));
  }
  conch_bytes_append_char(out, ']');
  return CONCH_OK;
}

static conch_status write_json_entry(conch_bytes *out, const conch_column *column, int64_t entry,
                                     conch_text *values) {
  return write_nested(out, column->type, conch_column_entry_shape(column, entry), column->rank - 1,
                      values);
}

// `rests` holds each column's values from this entry on.
typedef conch_status line_encoder(const conch_writer *writer, const conch_column *columns,
                                  int64_t entry, conch_text *rests, conch_bytes *out);

static conch_status encode_lines(const conch_writer *writer, const conch_column *columns,
                                 line_encoder *encode_line, conch_bytes *out) {
  conch_arena arena = {0};
  conch_text *rests = CONCH_ARENA_NEW(&arena, conch_text, writer->tensor_count);
  if (!rests) return conch_out_of_memory();
  for (size_t i = 0; i < writer->tensor_count; i++) {
    rests[i] = (conch_text){columns[i].data, columns[i].size};
  }
  conch_status status = CONCH_OK;
  for (int64_t entry = 0; !status && entry < columns->shape[0]; entry++) {
    status = encode_line(writer, columns, entry, rests, out);
  }
  conch_arena_clear(&arena);
  return status;
}

// In an array, each object comes after a comma; the first of those becomes the opening bracket.
static conch_status encode_json_line(const conch_writer *writer, const conch_column *columns,
                                     int64_t entry, conch_text *rests, conch_bytes *out) {
  if (writer->kind == CONCH_FILE_JSON) conch_bytes_append(out, ",\n", 2);
  for (size_t i = 0; i < writer->tensor_count; i++) {
    conch_bytes_append_char(out, i ? ',' : '{');
    conch_json_key_text(&(conch_json_writer){.out = out}, writer->tensors[i].spec->name);
    CONCH_TRY(write_json_entry(out, &columns[i], entry, &rests[i]));
  }
  conch_bytes_append(out, "}\n", writer->kind == CONCH_FILE_JSON ? 1 : 2);
  return CONCH_OK;
}

static conch_status encode_json(const conch_writer *writer, const conch_column *columns,
                                conch_bytes *out) {
  return encode_lines(writer, columns, encode_json_line, out);
}

static conch_status append_json(conch_writer *writer, const conch_column *columns,
                                conch_text encoded) {
  (void)columns;
  if (writer->kind == CONCH_FILE_JSON && !writer->entries) {
    CONCH_TRY(conch_sink_write(writer->sink, "[", 1));
    if (encoded.size) encoded = (conch_text){encoded.data + 1, encoded.size - 1};
  }
  return conch_sink_write(writer->sink, encoded.data, encoded.size);
}

static conch_status finish_json(conch_writer *writer, conch_text meta) {
  (void)meta;
  return writer->kind == CONCH_FILE_JSON ? conch_sink_write(writer->sink, "\n]\n", 3) : CONCH_OK;
}

const conch_writer_format conch_json_output = {
    .encode = encode_json, .append = append_json, .finish = finish_json};

static char separator_of(const conch_writer *writer) {
  return writer->kind == CONCH_FILE_TSV ? '\t' : ',';
}

// A spreadsheet would run text that starts like a formula, quoted or not; an apostrophe stops that.
static void write_text_cell(conch_bytes *out, conch_text text) {
  conch_text visible = conch_text_trim(text);
  bool formula = (visible.size && visible.data[0] && strchr("=+-@", visible.data[0])) ||
                 conch_text_starts_with(text, "\t") || conch_text_starts_with(text, "\r");
  bool quoted = !text.size || visible.size != text.size;
  for (size_t i = 0; i < text.size; i++) quoted |= strchr("\",;|\t\r\n", text.data[i]) != NULL;
  if (quoted) conch_bytes_append_char(out, '"');
  if (formula) conch_bytes_append_char(out, '\'');
  for (size_t i = 0; i < text.size; i++) {
    conch_bytes_append(out, text.data[i] == '"' ? "\"\"" : text.data + i,
                       1 + (text.data[i] == '"'));
  }
  if (quoted) conch_bytes_append_char(out, '"');
}

// Takes `text`.
static conch_status write_built_cell(conch_bytes *out, conch_bytes *text, conch_status status) {
  write_text_cell(out, conch_bytes_text(text));
  if (!status) status = conch_bytes_status(text);
  conch_bytes_clear(text);
  return status;
}

static int64_t count_cells(const conch_column *column, int64_t entry) {
  int64_t count = 0;
  conch_shape_count(conch_column_entry_shape(column, entry), column->rank - 1, &count);
  return count;
}

// Each cell is followed by a separator, and the last of those becomes the line's end.
static void end_line(conch_bytes *out, size_t start) {
  if (out->size > start) out->size--;
  conch_bytes_append_char(out, '\n');
}

static conch_status encode_csv_line(const conch_writer *writer, const conch_column *columns,
                                    int64_t entry, conch_text *rests, conch_bytes *out) {
  size_t start = out->size;
  for (size_t i = 0; i < writer->tensor_count; i++) {
    bool whole = writer->tensors[i].spec->ragged && columns[i].rank > 1;
    for (int64_t cells = whole ? 1 : count_cells(&columns[i], entry); cells--;) {
      conch_bytes json = {0};
      conch_text string = {0};
      if (whole) {
        CONCH_TRY(
            write_built_cell(out, &json, write_json_entry(&json, &columns[i], entry, &rests[i])));
      } else if (columns[i].type == CONCH_TYPE_BYTES) {
        conch_bytes_element_next(&rests[i], &string);
        write_text_cell(out, string);
      } else {
        write_number(out, columns[i].type, &rests[i]);
      }
      conch_bytes_append_char(out, separator_of(writer));
    }
  }
  end_line(out, start);
  return CONCH_OK;
}

static conch_status encode_csv(const conch_writer *writer, const conch_column *columns,
                               conch_bytes *out) {
  return encode_lines(writer, columns, encode_csv_line, out);
}

static conch_status encode_header(const conch_writer *writer, const conch_column *columns,
                                  conch_bytes *out) {
  for (size_t i = 0; i < writer->tensor_count; i++) {
    const conch_tensor_spec *spec = writer->tensors[i].spec;
    int64_t cells = spec->ragged ? 1 : count_cells(&columns[i], 0);
    conch_text names = spec->cell_names;
    for (int64_t cell = 0; cell < cells; cell++) {
      conch_bytes name = {0};
      conch_text own = conch_text_cut(&names, ',');
      conch_bytes_append_text(&name, own.size ? own : spec->name);
      if (cells > 1 && !own.size) conch_bytes_printf(&name, "[%" PRId64 "]", cell);
      CONCH_TRY(write_built_cell(out, &name, CONCH_OK));
      conch_bytes_append_char(out, separator_of(writer));
    }
  }
  end_line(out, 0);
  return conch_bytes_status(out);
}

static conch_status append_csv(conch_writer *writer, const conch_column *columns,
                               conch_text encoded) {
  for (size_t i = 0; i < writer->tensor_count; i++) {
    const conch_written_tensor *tensor = &writer->tensors[i];
    if (!tensor->spec->ragged) CONCH_TRY(conch_written_tensor_check_alike(tensor));
  }
  conch_bytes header = {0};
  conch_status status = writer->entries ? CONCH_OK : encode_header(writer, columns, &header);
  if (!status) status = conch_sink_write(writer->sink, header.data, header.size);
  conch_bytes_clear(&header);
  return status ? status : conch_sink_write(writer->sink, encoded.data, encoded.size);
}

const conch_writer_format conch_csv_output = {.encode = encode_csv, .append = append_csv};
