// CSV. Taking a batch only cuts the text after a record, so the parsing can be shared among
// threads. Each line then becomes an entry or an error, unless it is blank, a comment or a repeat
// of the header.
#include <inttypes.h>

#include "codec/number.h"
#include "files/convert.h"
#include "files/csv_layout.h"
#include "files/csv_scanner.h"
#include "files/named_tensors.h"

typedef struct csv_state {
  conch_csv_layout layout;
  atomic_bool warned_of_comment, warned_of_empty_row, warned_of_total;
} csv_state;

// It starts at the line end of the record before, if there is one, and has a line end after it.
typedef struct csv_chunk {
  conch_text text;
  int64_t first_line, line_ends;
} csv_chunk;

typedef struct csv_parser {
  conch_reader *reader;
  const conch_csv_layout *layout;
  const csv_chunk *chunk;
  conch_csv_scanner scanner;
  conch_arena *arena;
  char *row;  // where this row's numbers go
  conch_bytes strings;
  bool row_has_text;
} csv_parser;

static conch_status open_csv(conch_reader *reader) {
  conch_csv_layout *layout = &((csv_state *)reader->state)->layout;
  CONCH_TRY(conch_csv_layout_find(reader, layout));
  return reader->options.by_name ? conch_named_tensors_of_csv(reader, layout) : CONCH_OK;
}

static conch_status cut_records(conch_reader *reader, conch_text *out_text) {
  const conch_csv_layout *layout = &((csv_state *)reader->state)->layout;
  for (size_t wanted = reader->options.batch_bytes;; wanted *= 2) {
    CONCH_TRY(conch_source_peek(reader->source, wanted, out_text));
    if (out_text->size < wanted) return CONCH_OK;
    out_text->size =
        conch_csv_last_record_end((conch_text){out_text->data, wanted}, layout->separator);
    if (out_text->size) return CONCH_OK;
    if (wanted >= CONCH_CSV_LONGEST_RECORD) {
      return conch_fail(CONCH_RESOURCE_EXHAUSTED,
                        "after line %" PRId64
                        ": a record is longer than 64 MiB, or a quote is never closed",
                        layout->line);
    }
  }
}

static conch_status take_csv(conch_reader *reader, conch_file_batch *batch, bool *out_taken) {
  conch_csv_layout *layout = &((csv_state *)reader->state)->layout;
  conch_text text;
  CONCH_TRY(cut_records(reader, &text));
  if (!text.size) return CONCH_OK;
  csv_chunk *chunk = batch->undecoded = CONCH_ARENA_NEW(&batch->arena, csv_chunk, 1);
  char *copy = conch_arena_alloc(&batch->arena, text.size + 1);
  if (!chunk || !copy) return conch_out_of_memory();
  memcpy(copy, text.data, text.size);
  copy[text.size] = '\n';
  *chunk = (csv_chunk){{copy, text.size}, layout->line, conch_csv_count_line_ends(text)};
  layout->line += chunk->line_ends;
  conch_source_skip(reader->source, text.size);
  *out_taken = true;
  return CONCH_OK;
}

static int64_t line_at(const csv_parser *parser, const char *at) {
  conch_text before = {parser->chunk->text.data, (size_t)(at - parser->chunk->text.data)};
  return parser->chunk->first_line + conch_csv_count_line_ends(before);
}

static void warn_once(const csv_parser *parser, atomic_bool *warned, const char *at,
                      const char *what) {
  if (atomic_exchange(warned, true)) return;
  CONCH_LOG(parser->reader->options.logger, WARNING, "%s: line %" PRId64 " %s",
            parser->reader->name, line_at(parser, at), what);
}

// The row counts, since "Total" may be a name like any other.
static void warn_if_total(const csv_parser *parser, conch_text label) {
  static const char *const labels[] = {
      "total", "totals", "total:", "sum", "grand total", "subtotal"};
  csv_state *state = parser->reader->state;
  for (size_t i = 0; i < CONCH_COUNT_OF(labels); i++) {
    if (!conch_text_is_caseless(label, labels[i])) continue;
    warn_once(parser, &state->warned_of_total, label.data,
              "looks like a total, but counts as a row");
  }
}

// Reads cells from `column` on while they are bare numbers, as nearly all are, and returns
// the column that it stopped at.
static inline size_t read_plain_cells(csv_parser *parser, size_t column, bool doubles) {
  const conch_csv_layout *layout = parser->layout;
  const char *at = parser->scanner.at, *end = parser->scanner.end;
  char separator = layout->separator, decimal = layout->notation.decimal;
  for (bool more = parser->scanner.in_record;
       more && column < layout->columns && layout->places[column] >= 0; column++) {
    conch_text rest = {at, (size_t)(end - at)};
    int32_t place = layout->places[column];
    const char *after =
        at + (doubles ? conch_scan_double(rest, decimal, (double *)parser->row + place)
                      : conch_scan_float(rest, decimal, (float *)parser->row + place));
    more = *after == separator;
    if (after == at || (!more && !conch_csv_is_line_end(*after))) break;
    if (more && separator == ' ' && (unsigned char)after[1] <= ' ') break;
    at = after + more;
    parser->scanner.in_record = more;
    parser->row_has_text = true;
  }
  parser->scanner.at = at;
  return column;
}

static conch_status read_cell(csv_parser *parser, size_t column, conch_csv_cell cell) {
  const conch_csv_layout *layout = parser->layout;
  int32_t place = layout->places[column];
  parser->row_has_text |= cell.text.size || cell.quoted;
  if (parser->scanner.problem) return conch_invalid("%s", parser->scanner.problem);
  if (place == CONCH_CSV_MUST_BE_EMPTY && cell.text.size) {
    return conch_invalid("'%.*s' is left of the table", CONCH_SHOW(cell.text));
  }
  if (place < 0 && !column) warn_if_total(parser, cell.text);
  if (place < 0) return CONCH_OK;
  if (layout->type != CONCH_TYPE_BYTES) {
    return conch_cell_read(cell.text, layout->notation, layout->type,
                           parser->row + place * conch_dtype_size(layout->type));
  }
  conch_text string;
  CONCH_TRY(conch_csv_cell_string(cell, parser->arena, &string));
  conch_element_append_string(&parser->strings, string);
  return CONCH_OK;
}

static conch_status refuse_cell(const csv_parser *parser, const char *start, size_t column,
                                conch_status status) {
  const conch_text *names = parser->layout->names;
  if (names && names[column].size) {
    return conch_status_wrap(status, "line %" PRId64 ", column '%.*s'", line_at(parser, start),
                             CONCH_SHOW(names[column]));
  }
  return conch_status_wrap(status, "line %" PRId64 ", column %zu", line_at(parser, start),
                           column + 1);
}

static conch_status read_row(csv_parser *parser) {
  const conch_csv_layout *layout = parser->layout;
  const char *start = parser->scanner.at;
  bool plain = layout->notation.decimal && layout->notation.decimal != layout->separator;
  parser->scanner.in_record = true;
  parser->row_has_text = false;
  size_t column = 0;
  conch_csv_cell cell;
  for (; column < layout->columns; column++) {
    if (plain && layout->type == CONCH_TYPE_FP64) column = read_plain_cells(parser, column, true);
    if (plain && layout->type == CONCH_TYPE_FP32) column = read_plain_cells(parser, column, false);
    if (column == layout->columns || !conch_csv_next_cell(&parser->scanner, &cell)) break;
    conch_status status = read_cell(parser, column, cell);
    if (status) return refuse_cell(parser, start, column, status);
  }
  for (size_t extra = column + 1; parser->scanner.in_record; extra++) {
    if (conch_csv_next_cell(&parser->scanner, &cell) && cell.text.size) column = extra;
  }
  if (column == layout->columns) return CONCH_OK;
  bool commas = column > layout->columns && layout->separator == ',' && layout->columns == 1;
  int shown = (int)CONCH_MIN(parser->scanner.at - start, 100);
  return conch_invalid("line %" PRId64 " has %zu cell%s, but the table has %zu: '%.*s'%s",
                       line_at(parser, start), column, column == 1 ? "" : "s", layout->columns,
                       shown, start, commas ? "; for decimal commas, give --decimal ," : "");
}

// Passes a line that was no row, if it is a comment or, as where files were joined, the header.
static bool pass_aside(csv_parser *parser, const char *start) {
  conch_csv_scanner scanner = {start, parser->scanner.end, parser->scanner.separator};
  conch_csv_pass_rest_of_line(&scanner);
  conch_text line = {start, (size_t)(scanner.at - start)};
  if (conch_text_starts_with(line, "\ufeff")) line = (conch_text){line.data + 3, line.size - 3};
  bool comment = conch_text_starts_with(line, "# ") || conch_text_is(line, "#");
  if (parser->layout->type == CONCH_TYPE_BYTES) return false;
  if (!comment && !(parser->layout->names && conch_text_equal(line, parser->layout->header))) {
    return false;
  }
  csv_state *state = parser->reader->state;
  if (comment) {
    warn_once(parser, &state->warned_of_comment, start, "is a comment; such lines are skipped");
  }
  parser->scanner = scanner;
  return true;
}

// In a file of one column, a blank line is also how a spreadsheet saves an empty cell.
static conch_status pass_blank_lines(csv_parser *parser) {
  conch_csv_scanner *scanner = &parser->scanner;
  conch_csv_pass_line_end(scanner);
  const char *start = scanner->at;
  while (conch_csv_pass_blank_line(scanner)) continue;
  if (scanner->at == start || scanner->at == scanner->end || parser->layout->columns > 1) {
    return CONCH_OK;
  }
  return conch_invalid("line %" PRId64
                       " is blank, which in a single column may be a missing value; "
                       "write \"\" there, or remove the line",
                       line_at(parser, start));
}

static conch_status read_rows(csv_parser *parser, int64_t *out_count) {
  csv_state *state = parser->reader->state;
  size_t row_size = parser->layout->width * conch_dtype_size(parser->layout->type);
  for (;;) {
    CONCH_TRY(pass_blank_lines(parser));
    const char *start = parser->scanner.at;
    if (start == parser->scanner.end) return conch_bytes_status(&parser->strings);
    conch_status status = read_row(parser);
    if (status) {
      if (conch_status_code(status) != CONCH_INVALID_ARGUMENT || !pass_aside(parser, start)) {
        return status;
      }
      conch_status_free(status);
      continue;
    }
    if (!parser->row_has_text) {
      warn_once(parser, &state->warned_of_empty_row, start,
                "has only empty cells; such lines count as rows of missing values");
    }
    parser->row += row_size;
    ++*out_count;
  }
}

static conch_status decode_csv(conch_reader *reader, conch_file_batch *batch) {
  const conch_csv_layout *layout = &((csv_state *)reader->state)->layout;
  const csv_chunk *chunk = batch->undecoded;
  // A row has a byte for each column, if only the separator.
  size_t most_rows =
      CONCH_MIN((size_t)chunk->line_ends, chunk->text.size / layout->columns + 1) + 1;
  size_t row_size = layout->width * conch_dtype_size(layout->type);
  char *values = conch_arena_alloc(&batch->arena, most_rows * row_size);
  conch_column *column = CONCH_ARENA_NEW(&batch->arena, conch_column, 1);
  if (!values || !column) return conch_out_of_memory();
  csv_parser parser = {
      reader,        layout,
      chunk,         {chunk->text.data, chunk->text.data + chunk->text.size, layout->separator},
      &batch->arena, values};
  conch_status status = read_rows(&parser, &batch->entries);
  *column = (conch_column){.name = layout->spec->name,
                           .type = layout->type,
                           .data = values,
                           .size = batch->entries * row_size};
  if (layout->type == CONCH_TYPE_BYTES) {
    column->size = parser.strings.size;
    column->data = conch_arena_copy(&batch->arena, parser.strings.data, column->size);
    conch_bytes_clear(&parser.strings);
  }
  if (status || !batch->entries) return status;
  if (!column->data) return conch_out_of_memory();
  batch->columns = column;
  batch->column_count = 1;
  CONCH_TRY(conch_column_shape_alike(column, batch->entries, layout->entry_shape,
                                     layout->spec->rank, &batch->arena));
  return reader->contents.named ? conch_named_tensors_split(reader, batch) : CONCH_OK;
}

const conch_reader_format conch_csv_format = {sizeof(csv_state), open_csv, take_csv, decode_csv};
