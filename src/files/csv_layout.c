#include "files/csv_layout.h"

#include <inttypes.h>

#include "files/csv_survey.h"

enum { SURVEYED_BYTES = 256 << 10, FEWEST_SURVEYED_LINES = 8, MOST_NAMES_LISTED = 8 };

// Looks ahead far enough to see `lines` whole lines, or all that is left.
static conch_status peek_lines(conch_source *source, int64_t lines, conch_text *out_text) {
  for (size_t wanted = SURVEYED_BYTES;; wanted *= 4) {
    CONCH_TRY(conch_source_peek(source, wanted, out_text));
    if (out_text->size < wanted) return CONCH_OK;
    while (out_text->size && !conch_csv_is_line_end(out_text->data[out_text->size - 1])) {
      out_text->size--;
    }
    bool at_limit = wanted >= CONCH_CSV_LONGEST_RECORD;
    if (conch_csv_count_line_ends(*out_text) > lines || (at_limit && out_text->size)) {
      return CONCH_OK;
    }
    if (at_limit) return conch_fail(CONCH_RESOURCE_EXHAUSTED, "a line is longer than 64 MiB");
  }
}

// Passes the lines that the user asked to skip, and then Excel's hint at the separator, "sep=;".
static conch_status pass_preamble(conch_reader *reader, conch_csv_layout *layout) {
  conch_text text;
  CONCH_TRY(peek_lines(reader->source, 1, &text));
  for (bool skipping = true; skipping && text.size;) {
    conch_csv_scanner scanner = {text.data, text.data + text.size};
    conch_csv_pass_rest_of_line(&scanner);
    conch_text line = {text.data, (size_t)(scanner.at - text.data)};
    size_t quoted = conch_text_starts_with(line, "\"");
    bool hint = line.size >= 5 + quoted &&
                conch_text_is_caseless((conch_text){line.data + quoted, 4}, "sep=");
    if (hint && !layout->separator) layout->separator = line.data[4 + quoted];
    skipping = layout->line <= reader->options.csv.skip_lines;
    if (!skipping && !hint) break;
    conch_csv_pass_line_end(&scanner);
    conch_source_skip(reader->source, (size_t)(scanner.at - text.data));
    layout->line++;
    text = (conch_text){scanner.at, (size_t)(scanner.end - scanner.at)};
    if (text.size < 2 || !memchr(text.data, '\n', text.size)) {
      CONCH_TRY(peek_lines(reader->source, 1, &text));
    }
  }
  return CONCH_OK;
}

static conch_status read_header(conch_reader *reader, const conch_csv_survey *survey,
                                conch_csv_layout *layout) {
  conch_csv_line header = *survey->header;
  layout->header = header.text = conch_arena_copy_text(&reader->arena, header.text);
  conch_text *names = CONCH_ARENA_NEW(&reader->arena, conch_text, header.cells);
  if (!header.text.data || !names) return conch_out_of_memory();
  conch_csv_scanner scanner = conch_csv_survey_scan(survey, &header);
  conch_csv_cell cell;
  for (size_t i = 0; i < header.cells && conch_csv_next_cell(&scanner, &cell); i++) {
    CONCH_TRY(conch_csv_cell_name(survey, &header, cell, &reader->arena, &names[i]));
    if (cell.text.size) layout->columns = i + 1;
  }
  layout->names = names;
  return CONCH_OK;
}

static conch_status refuse_missing(const conch_names *features, const uint8_t *matches,
                                   conch_arena *arena) {
  const char *listed = "";
  size_t missing = 0;
  for (size_t i = 0; listed && i < features->count; i++) {
    if (matches[i] || missing++ >= MOST_NAMES_LISTED) continue;
    listed = conch_arena_printf(arena, "%s%s'%.*s'", listed, missing > 1 ? ", " : "",
                                CONCH_SHOW(features->names[i]));
  }
  if (!listed) return conch_out_of_memory();
  if (!missing) return CONCH_OK;
  return conch_invalid(
      "the header lacks %zu of the model's %zu features: %s%s; rename the "
      "columns, or give --by-position",
      missing, features->count, listed, missing > MOST_NAMES_LISTED ? "..." : "");
}

static conch_status place_by_name(const conch_names *features, conch_arena *arena,
                                  conch_csv_layout *layout) {
  uint8_t *matches = CONCH_ARENA_NEW(arena, uint8_t, features->count);
  if (!matches) return conch_out_of_memory();
  for (conch_name_match quality = CONCH_NAME_EXACT; quality; quality--) {
    for (size_t column = 0, feature = 0; column < layout->columns; column++) {
      conch_name_match match = conch_names_find(features, layout->names[column], &feature);
      if (match != quality || matches[feature] > match) continue;
      if (matches[feature]) {
        return conch_invalid("the header has two columns '%.*s'",
                             CONCH_SHOW(layout->names[column]));
      }
      matches[feature] = (uint8_t)match;
      layout->places[column] = (int32_t)feature;
    }
  }
  layout->width = features->count;
  return refuse_missing(features, matches, arena);
}

// A table may stand some columns in from the edge, or have a separator after each row. Returns the
// first column of values, and lowers `columns` to their end.
static size_t trim_margins(const conch_csv_survey *survey, size_t *columns) {
  if (survey->width < 0 || *columns <= (size_t)survey->width) return 0;
  size_t excess = *columns - (size_t)survey->width, left = *columns, right = *columns;
  for (size_t i = survey->first_data; i < survey->line_count; i++) {
    const conch_csv_line *line = &survey->lines[i];
    if (line->cells != *columns) continue;
    left = CONCH_MIN(left, line->leading_empty);
    right = CONCH_MIN(right, line->trailing_empty);
  }
  if (left + right < excess || (left && right && left + right != excess)) return 0;
  left = CONCH_MIN(left, excess);
  *columns -= excess - left;
  return left;
}

static conch_status place_in_order(const conch_csv_survey *survey, conch_csv_layout *layout) {
  size_t first = layout->names ? 0 : trim_margins(survey, &layout->columns);
  // Unnamed columns in front are pandas' index.
  while (layout->names && first < layout->columns && !layout->names[first].size) first++;
  for (size_t column = 0; column < layout->columns; column++) {
    if (column >= first) layout->places[column] = (int32_t)(column - first);
    if (column < first && !layout->names) layout->places[column] = CONCH_CSV_MUST_BE_EMPTY;
  }
  layout->width = layout->columns - first;
  if (survey->width < 0 || layout->width == (size_t)survey->width) return CONCH_OK;
  const char *hint = "";
  if (layout->width > (size_t)survey->width) {
    hint = layout->names || survey->width > 1 || survey->separator != ','
               ? "; columns go by position here, so remove any labels or ids"
               : "; if the comma is a decimal mark, give --decimal ,";
  }
  return conch_invalid("there %s %zu column%s, but '%.*s' takes %" PRId64 "%s",
                       layout->width == 1 ? "is" : "are", layout->width,
                       layout->width == 1 ? "" : "s", CONCH_SHOW(layout->spec->name), survey->width,
                       hint);
}

static conch_status place_columns(conch_reader *reader, const conch_csv_survey *survey,
                                  conch_csv_layout *layout) {
  if (survey->header) CONCH_TRY(read_header(reader, survey, layout));
  if (!survey->header) layout->columns = survey->lines[survey->first_data].cells;
  layout->places = CONCH_ARENA_NEW(&reader->arena, int32_t, layout->columns);
  if (!layout->places) return conch_out_of_memory();
  for (size_t i = 0; i < layout->columns; i++) layout->places[i] = CONCH_CSV_IGNORED;
  CONCH_TRY(survey->header && survey->features->count
                ? place_by_name(survey->features, &reader->arena, layout)
                : place_in_order(survey, layout));
  if (!layout->width) return conch_invalid("the header names no column");
  return conch_spec_fit(layout->spec, &(int64_t){(int64_t)layout->width}, 1, layout->entry_shape);
}

// The first cell that can be read only one way decides. Semicolons mostly come with decimal commas,
// so with them a point is not taken for granted.
static conch_notation find_notation(const conch_csv_survey *survey,
                                    const conch_csv_layout *layout) {
  if (survey->options->decimal) return (conch_notation){survey->options->decimal, true};
  conch_notation found = {0}, shown;
  for (size_t i = survey->first_data; i < survey->line_count; i++) {
    conch_csv_scanner scanner = conch_csv_survey_scan(survey, &survey->lines[i]);
    conch_csv_cell cell;
    for (size_t column = 0; column < layout->columns && conch_csv_next_cell(&scanner, &cell);
         column++) {
      if (layout->places[column] < 0) continue;
      conch_cell_classify(cell.text, &shown);
      if (!found.decimal) found.decimal = shown.decimal;
      found.grouped |= shown.grouped && shown.decimal == found.decimal;
    }
  }
  found.grouped |= found.decimal == '.' && survey->separator == ',';
  if (!found.decimal && survey->separator != ';') found.decimal = '.';
  return found;
}

static void warn_of_titles(const conch_reader *reader, const conch_csv_survey *survey) {
  size_t titles = survey->first_data - (survey->header != NULL);
  if (!titles) return;
  const conch_csv_line *last = &survey->lines[titles - 1];
  CONCH_LOG(reader->options.logger, WARNING,
            "%s: skipped a title that ends at line %" PRId64 ": '%.*s'", reader->name,
            conch_csv_survey_line_number(survey, last->text.data),
            CONCH_SHOW(survey->lines[0].text));
}

static conch_status apply_survey(conch_reader *reader, const conch_csv_survey *survey,
                                 conch_csv_layout *layout) {
  layout->separator = survey->separator;
  if (!survey->line_count) return conch_invalid("has no header and no rows");
  const conch_csv_line *model =
      survey->header ? survey->header : &survey->lines[survey->first_data];
  CONCH_TRY(conch_status_wrap(place_columns(reader, survey, layout), "line %" PRId64,
                              conch_csv_survey_line_number(survey, model->text.data)));
  layout->notation = find_notation(survey, layout);
  warn_of_titles(reader, survey);
  const char *start = survey->first_data < survey->line_count
                          ? survey->lines[survey->first_data].text.data
                          : model->text.data + model->text.size;
  layout->line = conch_csv_survey_line_number(survey, start);
  conch_source_skip(reader->source, (size_t)(start - survey->text.data));
  return CONCH_OK;
}

conch_status conch_csv_layout_find(conch_reader *reader, conch_csv_layout *out_layout) {
  const conch_read_options *options = &reader->options;
  *out_layout = (conch_csv_layout){.separator = options->csv.separator, .line = 1};
  CONCH_TRY(conch_reader_sole_tensor(reader, &out_layout->spec));
  out_layout->type = conch_reader_type(reader, out_layout->spec, CONCH_TYPE_INVALID);
  CONCH_TRY(pass_preamble(reader, out_layout));

  conch_names features = {0};
  if (!options->csv.by_position && out_layout->type != CONCH_TYPE_BYTES) {
    CONCH_TRY(conch_names_index(options->feature_names, options->feature_name_count, &reader->arena,
                                &features));
  }
  conch_csv_survey survey = {.first_line = out_layout->line,
                             .options = &options->csv,
                             .features = &features,
                             .width = conch_spec_width(out_layout->spec),
                             .spec = out_layout->spec,
                             .separator = out_layout->separator};
  CONCH_TRY(peek_lines(reader->source, FEWEST_SURVEYED_LINES, &survey.text));
  conch_arena scratch = {0};
  conch_status status = conch_csv_survey_run(&survey, &scratch);
  conch_arena_clear(&scratch);
  return status ? status : apply_survey(reader, &survey, out_layout);
}
