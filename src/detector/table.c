#include "detector/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/file.h"
#include "codec/encoding.h"
#include "codec/number.h"
#include "files/csv_scanner.h"

enum { LARGEST_FILE = 1 << 30, FORMAT_VERSION = 1 };
#define UNNAMED SIZE_MAX

// A column of the file.
typedef struct column {
  conch_text name;
  size_t field, element;  // UNNAMED if it has no name, and then it must be empty
} column;

typedef struct parser {
  conch_table *table;
  conch_csv_scanner scanner;
  uint32_t line;
  conch_text header;
  char header_mark;
  char point;  // the decimal mark, once a cell has shown it
  column *columns;
  size_t column_count, named_count;
} parser;

static size_t width_of(const conch_table_field *field) {
  return CONCH_MAX(field->width, 1);
}

static conch_status refuse_cell(const parser *in, const column *at, conch_text cell,
                                const char *problem) {
  return conch_invalid("line %" PRIu32 ", column '%.*s': '%.*s' %s", in->line, CONCH_SHOW(at->name),
                       CONCH_SHOW(cell), problem);
}

static conch_text peek_line(const parser *in) {
  conch_csv_scanner ahead = in->scanner;
  conch_csv_pass_rest_of_line(&ahead);
  return (conch_text){in->scanner.at, (size_t)(ahead.at - in->scanner.at)};
}

static void next_line(parser *in) {
  conch_csv_pass_rest_of_line(&in->scanner);
  conch_csv_pass_line_end(&in->scanner);
  in->line++;
}

static conch_status check_version(const parser *in, conch_text comment) {
  conch_text_cut(&comment, '#');
  if (!conch_text_is(conch_text_trim(conch_text_cut(&comment, ':')), "format_version")) {
    return CONCH_OK;
  }
  double version;
  conch_scan_double(conch_text_trim(comment), '.', &version);
  if (version == FORMAT_VERSION) return CONCH_OK;
  return conch_fail(CONCH_UNSUPPORTED, "line %" PRIu32 ": this conch reads only format_version %d",
                    in->line, FORMAT_VERSION);
}

// The line's first character that is not padding, or 0. A spreadsheet saves an empty row as
// separators alone.
static char first_mark(const parser *in) {
  const char *at = in->scanner.at;
  while (at < in->scanner.end && *at && strchr(" \t,;|\"\x1a", *at)) at++;
  if (at == in->scanner.end || conch_csv_is_line_end(*at)) return 0;
  return *at ? *at : '?';
}

// A spreadsheet's "#N/A", "#REF!" or "####" before a number starts a row, not a comment.
static bool starts_with_failed_cell(conch_csv_scanner line) {
  conch_csv_cell first = {0}, second = {0};
  line.in_record = true;
  if (!conch_csv_next_cell(&line, &first) || !conch_csv_next_cell(&line, &second)) return false;
  if (first.text.size < 3 || !second.text.size || !strchr("0123456789+-.#", *second.text.data))
    return false;
  for (size_t i = 0; i < first.text.size; i++) {
    char c = first.text.data[i];
    if ((c < 'A' || c > 'Z') && !strchr("#/0!?", c)) return false;
  }
  return first.text.data[1] != '0';
}

// Goes to the next row. Tables that were joined repeat their header.
static conch_status find_row(parser *in, bool *out_found) {
  for (next_line(in); in->scanner.at < in->scanner.end; next_line(in)) {
    char mark = first_mark(in);
    if (mark == '#' && starts_with_failed_cell(in->scanner)) break;
    if (mark == '#') CONCH_TRY(check_version(in, peek_line(in)));
    bool is_header = mark == in->header_mark && conch_text_equal(peek_line(in), in->header);
    if (mark && mark != '#' && !is_header) break;
  }
  in->scanner.in_record = *out_found = in->scanner.at < in->scanner.end;
  return CONCH_OK;
}

static char find_separator(conch_text header) {
  for (const char *separator = "\t;,|"; *separator; separator++) {
    if (memchr(header.data, *separator, header.size)) return *separator;
  }
  return ' ';
}

static bool names_field(conch_text name, const conch_table_field *field, size_t *out_element) {
  *out_element = 0;
  if (!field->width) return conch_text_is_caseless(name, field->name);
  size_t length = strlen(field->name);
  uint64_t element;
  if (name.size <= length ||
      !conch_text_is_caseless((conch_text){name.data, length}, field->name) ||
      !conch_parse_uint64((conch_text){name.data + length, name.size - length}, &element)) {
    return false;
  }
  *out_element = element;
  return element < field->width;
}

static bool find_field(const conch_table *table, column *named) {
  for (named->field = 0; named->field < table->field_count; named->field++) {
    if (names_field(named->name, &table->fields[named->field], &named->element)) return true;
  }
  return false;
}

static conch_status refuse_name(const parser *in, conch_text name) {
  conch_bytes known = {0};
  for (size_t i = 0; i < in->table->field_count; i++) {
    const conch_table_field *field = &in->table->fields[i];
    conch_bytes_printf(&known, "%s%s", i ? ", " : "", field->name);
    if (field->width) conch_bytes_printf(&known, "0 to %s%" PRIu32, field->name, field->width - 1);
  }
  conch_status status = conch_invalid(
      "line %" PRIu32 ", column '%.*s': there is no such column; the header can have %.*s",
      in->line, CONCH_SHOW(name), (int)known.size, known.data ? known.data : "");
  conch_bytes_clear(&known);
  return status;
}

static bool has_column(const parser *in, size_t field, size_t element) {
  for (size_t i = 0; i < in->column_count; i++) {
    if (in->columns[i].field == field && in->columns[i].element == element) return true;
  }
  return false;
}

static void begin_header(parser *in) {
  in->header = peek_line(in);
  in->header_mark = first_mark(in);
  in->scanner.separator = find_separator(in->header);
  in->scanner.in_record = true;
}

static bool names_a_field(parser line) {
  begin_header(&line);
  for (conch_csv_cell cell; conch_csv_next_cell(&line.scanner, &cell);) {
    if (find_field(line.table, &(column){conch_text_trim(cell.text)})) return true;
  }
  return false;
}

// Passes over titles. If numbers come before any header, it is in the last comment that names a
// field, as NumPy saves it; failing that, the likeliest line is taken, for the sake of the message.
static conch_status find_header(parser *in) {
  parser likeliest = {0};
  for (; in->scanner.at < in->scanner.end; next_line(in)) {
    char mark = first_mark(in);
    if (mark == '#') {
      CONCH_TRY(check_version(in, peek_line(in)));
      parser comment = *in;
      comment.scanner.at = strchr(in->scanner.at, '#') + 1;
      if (names_a_field(comment)) likeliest = comment;
    } else if (mark) {
      if (names_a_field(*in)) return CONCH_OK;
      bool is_number = strchr("0123456789+-.", mark);
      if (!is_number || !likeliest.table) likeliest = *in;
      if (is_number) break;
    }
  }
  if (!likeliest.table) return conch_invalid("there is no header line");
  *in = likeliest;
  return CONCH_OK;
}

static conch_status read_header(parser *in) {
  CONCH_TRY(find_header(in));
  begin_header(in);
  for (conch_csv_cell cell; conch_csv_next_cell(&in->scanner, &cell); in->column_count++) {
    column named = {conch_text_trim(cell.text), UNNAMED};
    if (named.name.size && !find_field(in->table, &named)) return refuse_name(in, named.name);
    if (named.name.size && has_column(in, named.field, named.element)) {
      return conch_invalid("line %" PRIu32 ", column '%.*s': it comes twice", in->line,
                           CONCH_SHOW(named.name));
    }
    in->columns =
        conch_arena_extend(&in->table->arena, in->columns, in->column_count, sizeof(named));
    if (!in->columns) return conch_out_of_memory();
    in->columns[in->column_count] = named;
    in->named_count += named.field != UNNAMED;
  }
  return CONCH_OK;
}

static conch_status make_room(const parser *in, size_t index, size_t most_rows) {
  const conch_table_field *field = &in->table->fields[index];
  size_t found = 0, missing = 0;
  for (size_t i = 0; i < in->column_count; i++) found += in->columns[i].field == index;
  if (!found && field->optional) return CONCH_OK;
  if (found < width_of(field)) {
    char number[24] = "";
    while (has_column(in, index, missing)) missing++;
    if (field->width) snprintf(number, sizeof(number), "%zu", missing);
    return conch_invalid("line %" PRIu32 ": the header lacks the column '%s%s'", in->line,
                         field->name, number);
  }
  in->table->values[index] =
      conch_arena_alloc(&in->table->arena, most_rows * found * conch_dtype_size(field->type));
  return in->table->values[index] ? CONCH_OK : conch_out_of_memory();
}

static bool parse_hexadecimal(conch_text text, uint64_t *out_value) {
  *out_value = 0;
  if (text.size < 3 || text.size > 18 || !conch_text_starts_with(text, "0x")) return false;
  for (size_t i = 2; i < text.size; i++) {
    int digit = conch_hex_digit(text.data[i]);
    if (digit < 0) return false;
    *out_value = *out_value << 4 | (uint64_t)digit;
  }
  return true;
}

// pandas saves integers as "7.0", and NumPy as "7.000000000000000000e+00". Fewer digits before an
// exponent may be what a spreadsheet has left of an id, as in "8.39E+08".
static bool parse_whole(conch_text text, char point, int64_t *out_value) {
  if (conch_parse_int64(text, out_value)) return true;
  double real;
  if (conch_scan_double(text, point, &real) != text.size || !(fabs(real) <= 0x1p53)) return false;
  *out_value = (int64_t)real;
  size_t digits = 0;
  for (size_t i = 0; i < text.size && (text.data[i] | 0x20) != 'e'; i++) {
    digits += text.data[i] >= '0' && text.data[i] <= '9';
  }
  double limit = 1;
  for (size_t i = 0; i < CONCH_MIN(digits, 17); i++) limit *= 10;
  return real == (double)*out_value && fabs(real) < limit;
}

// These return the problem, or NULL. `out_number` is the value as a double.
static const char *parse_integer(conch_text text, char point, conch_dtype type, void *out_value,
                                 double *out_number) {
  bool is_signed = type >= CONCH_TYPE_INT8;
  size_t size = conch_dtype_size(type);
  uint64_t bits, most = UINT64_MAX >> (64 - 8 * size + is_signed);
  int64_t value = 0;
  if (!conch_parse_uint64(text, &bits) && !parse_hexadecimal(text, &bits)) {
    if (!parse_whole(text, point, &value)) return "is not a whole number with all its digits";
    bits = (uint64_t)value;
  }
  if (value < 0 ? !is_signed || ~bits > most : bits > most) return "is out of range";
  memcpy(out_value, &bits, size);
  *out_number = value < 0 ? (double)value : (double)bits;
  return NULL;
}

static const char *parse_real(conch_text text, char point, conch_dtype type, void *out_value,
                              double *out_number) {
  bool single = type == CONCH_TYPE_FP32;
  size_t length =
      single ? conch_scan_float(text, point, out_value) : conch_scan_double(text, point, out_value);
  if (length != text.size) return "is not a number";
  *out_number = single ? *(float *)out_value : *(double *)out_value;
  return isfinite(*out_number) ? NULL : "is not a finite number";
}

// A limit is rounded as the values are, so that a cell may equal it.
static double limit_as(conch_dtype type, double limit) {
  return type == CONCH_TYPE_FP32 && fabs(limit) <= FLT_MAX ? (float)limit : limit;
}

static conch_status check_limits(const parser *in, const column *at, conch_text cell,
                                 double number) {
  const conch_table_field *field = &in->table->fields[at->field];
  if (field->least == 0 && field->most == 0) return CONCH_OK;
  if (number >= limit_as(field->type, field->least) && number <= limit_as(field->type, field->most))
    return CONCH_OK;
  if (field->most == DBL_MAX)
    return refuse_cell(in, at, cell, field->least > 0 ? "is not positive" : "is negative");
  char problem[3 * CONCH_NUMBER_ROOM];
  snprintf(problem, sizeof(problem), "is not from %s to %s",
           conch_double_show_briefly(field->least).text,
           conch_double_show_briefly(field->most).text);
  return refuse_cell(in, at, cell, problem);
}

static conch_status read_cell(parser *in, const column *at, conch_text cell) {
  if (!cell.size) {
    return conch_invalid("line %" PRIu32 ", column '%.*s': there is no value", in->line,
                         CONCH_SHOW(at->name));
  }
  const conch_table *table = in->table;
  const conch_table_field *field = &table->fields[at->field];
  void *place = (char *)table->values[at->field] +
                (table->rows * width_of(field) + at->element) * conch_dtype_size(field->type);
  bool is_real = field->type == CONCH_TYPE_FP32 || field->type == CONCH_TYPE_FP64;
  // In an integer, or between quotes in a file of commas, a comma is more likely to group
  // thousands.
  char point =
      is_real && in->scanner.separator != ',' && memchr(cell.data, ',', cell.size) ? ',' : '.';
  double number = 0;
  const char *problem = is_real ? parse_real(cell, point, field->type, place, &number)
                                : parse_integer(cell, point, field->type, place, &number);
  if (!problem && is_real && memchr(cell.data, point, cell.size)) {
    if (in->point && in->point != point)
      problem = "has another decimal mark than the cells before it";
    in->point = point;
  }
  return problem ? refuse_cell(in, at, cell, problem) : check_limits(in, at, cell, number);
}

static conch_status read_row(parser *in) {
  for (size_t i = 0; i < in->column_count || in->scanner.in_record; i++) {
    conch_csv_cell cell = {0};
    conch_csv_next_cell(&in->scanner, &cell);
    conch_text text = cell.quoted ? conch_text_trim(cell.text) : cell.text;
    if (i < in->column_count && in->columns[i].field != UNNAMED) {
      CONCH_TRY(read_cell(in, &in->columns[i], text));
    } else if (text.size && (i || in->column_count < 2)) {  // pandas numbers the rows in front
      return conch_invalid("line %" PRIu32 ", column %zu: '%.*s' has no name in the header",
                           in->line, i + 1, CONCH_SHOW(text));
    }
  }
  // In the rows' numbers, which are not read, a stray quote would swallow the rows after it.
  if (in->scanner.problem)
    return conch_invalid("line %" PRIu32 ": %s", in->line, in->scanner.problem);
  in->table->lines[in->table->rows++] = in->line;
  return CONCH_OK;
}

static conch_status parse(conch_text text, conch_table *table) {
  parser in = {table, {text.data, text.data + text.size}, 1};
  CONCH_TRY(read_header(&in));
  // A row has a byte for each named column, which bounds the memory for a wide file of blank lines.
  size_t most_rows =
      CONCH_MIN((size_t)conch_csv_count_line_ends(text), text.size / CONCH_MAX(in.named_count, 1));
  table->values = CONCH_ARENA_NEW(&table->arena, void *, table->field_count);
  table->lines = CONCH_ARENA_NEW(&table->arena, uint32_t, most_rows + 1);
  if (!table->values || !table->lines) return conch_out_of_memory();
  for (size_t i = 0; i < table->field_count; i++) CONCH_TRY(make_room(&in, i, most_rows + 1));
  for (bool found;;) {
    CONCH_TRY(find_row(&in, &found));
    if (!found) return CONCH_OK;
    CONCH_TRY(read_row(&in));
  }
}

conch_status conch_table_read(const char *path, const conch_table_field *fields, size_t field_count,
                              conch_table *out_table) {
  *out_table = (conch_table){.fields = fields, .field_count = field_count};
  out_table->path = conch_arena_copy_text(&out_table->arena, conch_text_of(path)).data;
  if (!out_table->path) return conch_out_of_memory();
  conch_text file, text;
  CONCH_TRY(conch_file_read(path, LARGEST_FILE, &file));
  conch_status status = conch_encoding_to_utf8(file, &out_table->arena, &text);
  if (!status) status = parse(text, out_table);
  conch_file_free(file);
  return conch_status_wrap(status, "%s", path);
}

void conch_table_clear(conch_table *table) {
  conch_arena_clear(&table->arena);
  *table = (conch_table){0};
}

conch_status conch_table_fail(const conch_table *table, size_t row, size_t field,
                              const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  conch_status status = conch_vfail(CONCH_INVALID_ARGUMENT, format, arguments);
  va_end(arguments);
  return conch_status_wrap(status, "%s: line %" PRIu32 ", column '%s'", table->path,
                           table->lines[row], table->fields[field].name);
}

conch_status conch_table_find_channels(conch_table *table, size_t key,
                                       int32_t (*index_of)(uint32_t), size_t channels,
                                       const uint32_t **out_channels) {
  uint32_t *found = CONCH_ARENA_NEW(&table->arena, uint32_t, table->rows);
  uint32_t *first_lines = CONCH_ARENA_NEW(&table->arena, uint32_t, table->rows ? channels : 0);
  if (!found || !first_lines) return conch_out_of_memory();
  const uint32_t *keys = conch_table_values(table, key);
  for (size_t row = 0; row < table->rows; row++) {
    found[row] = index_of ? (uint32_t)index_of(keys[row]) : keys[row];
    if (found[row] >= channels) {
      return conch_table_fail(table, row, key, "%" PRIu32 " is not in the detector", keys[row]);
    }
    if (first_lines[found[row]]) {
      return conch_table_fail(table, row, key, "%" PRIu32 " is also on line %" PRIu32, keys[row],
                              first_lines[found[row]]);
    }
    first_lines[found[row]] = table->lines[row];
  }
  *out_channels = found;
  return CONCH_OK;
}

void conch_table_scatter(const conch_table *table, size_t field, const uint32_t *channels,
                         size_t channel_step, size_t value_step, void *array) {
  const char *value = conch_table_values(table, field);
  if (!value) return;
  size_t size = conch_dtype_size(table->fields[field].type);
  for (size_t row = 0; row < table->rows; row++) {
    for (size_t k = 0; k < width_of(&table->fields[field]); k++, value += size) {
      memcpy((char *)array + (channels[row] * channel_step + k * value_step) * size, value, size);
    }
  }
}
