#include "files/csv_survey.h"

#include <inttypes.h>

#include "codec/number.h"
#include "files/cell_value.h"

enum { MOST_TITLE_LINES = 64 };

int64_t conch_csv_survey_line_number(const conch_csv_survey *survey, const char *at) {
  conch_text before = {survey->text.data, (size_t)(at - survey->text.data)};
  return survey->first_line + conch_csv_count_line_ends(before);
}

// numpy.savetxt puts "# " before a header.
conch_csv_scanner conch_csv_survey_scan(const conch_csv_survey *survey,
                                        const conch_csv_line *line) {
  size_t marker = conch_text_starts_with(line->text, "# ") ? 2 : 0;
  return (conch_csv_scanner){line->text.data + marker, line->text.data + line->text.size,
                             survey->separator, true};
}

static bool is_comment(const conch_csv_line *line) {
  return conch_text_starts_with(line->text, "# ");
}

static conch_text tidy_name(conch_text name) {
  name = conch_text_trim(name);
  for (size_t before = 0; before != name.size;) {
    before = name.size;
    if (conch_text_ends_with(name, "\u00a0")) name.size -= 2;
    if (conch_text_starts_with(name, "\u00a0")) name = (conch_text){name.data + 2, name.size - 2};
    if (conch_text_starts_with(name, "\ufeff")) name = (conch_text){name.data + 3, name.size - 3};
  }
  return conch_text_starts_with(name, "Unnamed: ") ? CONCH_TEXT("") : name;
}

// With the spaces around it, and the "# " before a line's first.
static conch_csv_cell as_written(const conch_csv_line *line, conch_csv_cell cell) {
  const char *start = cell.text.data, *end = start + cell.text.size;
  while (start > line->text.data && start[-1] == ' ') start--;
  while (end < line->text.data + line->text.size && *end == ' ') end++;
  if (is_comment(line) && start == line->text.data + 1) start--;
  return (conch_csv_cell){{start, (size_t)(end - start)}, cell.quoted};
}

conch_status conch_csv_cell_name(const conch_csv_survey *survey, const conch_csv_line *line,
                                 conch_csv_cell cell, conch_arena *arena, conch_text *out_name) {
  CONCH_TRY(conch_csv_cell_string(cell, arena, out_name));
  *out_name = tidy_name(*out_name);
  if (!survey->features->count) return CONCH_OK;
  // pandas tidies nothing, so a model trained on this very file has the untidy names.
  conch_text written;
  if (survey->separator != ' ') cell = as_written(line, cell);
  CONCH_TRY(conch_csv_cell_string(cell, arena, &written));
  if (written.size == out_name->size) return CONCH_OK;
  conch_name_match match = conch_names_find(survey->features, written, &(size_t){0});
  if (match && match >= conch_names_find(survey->features, *out_name, &(size_t){0})) {
    *out_name = written;
  }
  return CONCH_OK;
}

static conch_status tally_cell(const conch_csv_survey *survey, conch_csv_cell cell,
                               conch_arena *arena, conch_csv_line *line) {
  conch_notation notation;
  conch_cell_kind kind = conch_cell_classify(cell.text, &notation);
  line->numbers += kind == CONCH_CELL_NUMBER;
  line->garbled += kind == CONCH_CELL_GARBLED;
  line->words += kind == CONCH_CELL_WORD;

  uint64_t number;
  bool whole = conch_parse_uint64(cell.text, &number), leading = line->leading_empty == line->cells;
  line->has_fractions |= kind == CONCH_CELL_NUMBER &&
                         (memchr(cell.text.data, '.', cell.text.size) || notation.decimal);
  if (cell.text.size) {
    line->counts_up =
        whole && number == line->cells - line->leading_empty && (leading || line->counts_up);
  }
  line->leading_empty += leading && !cell.text.size;
  line->trailing_empty = cell.text.size ? 0 : line->trailing_empty + 1;
  line->cells++;

  if (!survey->features->count || survey->line_count >= MOST_TITLE_LINES) return CONCH_OK;
  conch_text name;
  CONCH_TRY(conch_csv_cell_name(survey, line, cell, arena, &name));
  line->features += conch_names_find(survey->features, name, &(size_t){0}) != CONCH_NAME_UNKNOWN;
  return CONCH_OK;
}

static conch_status tally_lines(conch_csv_survey *survey, conch_arena *arena) {
  conch_csv_scanner records = {survey->text.data, survey->text.data + survey->text.size,
                               survey->separator};
  conch_csv_cell cell;
  for (survey->line_count = 0; survey->line_count < CONCH_CSV_SURVEYED_LINES;
       survey->line_count++) {
    while (conch_csv_pass_blank_line(&records)) continue;
    if (records.at == records.end) break;
    conch_csv_line *line = &survey->lines[survey->line_count];
    *line = (conch_csv_line){.text = {records.at, (size_t)(records.end - records.at)}};
    records = conch_csv_survey_scan(survey, line);
    while (conch_csv_next_cell(&records, &cell)) CONCH_TRY(tally_cell(survey, cell, arena, line));
    line->text.size = (size_t)(records.at - line->text.data);
  }
  return CONCH_OK;
}

// Compared in this order.
typedef struct separator_score {
  int64_t features, clean_lines, balance;
} separator_score;

static separator_score score_lines(const conch_csv_survey *survey) {
  separator_score score = {0};
  for (const conch_csv_line *line = survey->lines; line < survey->lines + survey->line_count;
       line++) {
    if (survey->spec->type == CONCH_TYPE_BYTES) {
      score.clean_lines +=
          line->cells > 1 && (survey->width < 0 || (int64_t)line->cells == survey->width);
      continue;
    }
    if (line->words) score.features = CONCH_MAX(score.features, (int64_t)line->features);
    score.clean_lines += line->numbers && !line->words && !line->garbled;
    score.balance += 2 * (int64_t)line->numbers - (int64_t)line->garbled;
    score.balance += line == survey->lines && survey->line_count == 1 ? (int64_t)line->words : 0;
  }
  return score;
}

static bool is_better(separator_score a, separator_score b) {
  if (a.features != b.features) return a.features > b.features;
  return a.clean_lines != b.clean_lines ? a.clean_lines > b.clean_lines : a.balance > b.balance;
}

// The one under which the most cells make sense. A file with one column is said to have commas.
static conch_status choose_separator(conch_csv_survey *survey, conch_arena *arena) {
  bool decimal_commas = survey->options->decimal == ',';
  char best = '\0';
  separator_score best_score = {0};
  for (const char *candidate = ",\t;| "; *candidate; candidate++) {
    bool present = memchr(survey->text.data, *candidate, survey->text.size);
    if ((best && !present) || (*candidate == ' ' && survey->spec->type == CONCH_TYPE_BYTES)) {
      continue;
    }
    if (*candidate == ',' && decimal_commas && survey->width == 1 && !survey->features->count) {
      continue;
    }
    survey->separator = *candidate;
    CONCH_TRY(tally_lines(survey, arena));
    separator_score score = score_lines(survey);
    if (best && !is_better(score, best_score)) continue;
    best = *candidate;
    best_score = score;
  }
  survey->separator = best;
  return CONCH_OK;
}

static size_t filled_span(const conch_csv_line *line) {
  return line->leading_empty == line->cells
             ? 0
             : line->cells - line->leading_empty - line->trailing_empty;
}

// The fewest cells that a line must have to be a row and not a title.
static size_t least_cells(const conch_csv_survey *survey) {
  size_t most = 0;
  for (size_t i = 0; i < survey->line_count; i++) {
    most = CONCH_MAX(most, filled_span(&survey->lines[i]));
  }
  return survey->width < 0 ? most : CONCH_MIN(most, (size_t)survey->width);
}

// `purely` leaves out rows that have text in some cells, as a title may too.
static bool is_row(const conch_csv_line *line, size_t least, bool purely) {
  if (line->cells < least || !filled_span(line) || is_comment(line)) return false;
  return !line->words || (!purely && line->numbers >= line->words && filled_span(line) >= least);
}

// Its first cells may be empty, as over pandas' index.
static bool could_be_header(const conch_csv_line *line, size_t least) {
  return line->words && !line->numbers && line->cells - line->trailing_empty >= least &&
         2 * (line->words + line->garbled) > filled_span(line);
}

static const conch_csv_line *find_header(const conch_csv_survey *survey, size_t least) {
  const conch_csv_line *start = survey->lines, *found = NULL;
  const conch_csv_line *end = start + CONCH_MIN(survey->line_count, MOST_TITLE_LINES);
  for (const conch_csv_line *line = start; line < end && !is_row(line, least, true); line++) {
    if (line->features && line->features >= survey->features->count) return line;
    if (2 * line->features > survey->features->count && !found) found = line;
  }
  if (found) return found;
  const conch_csv_line *row = start;
  while (row < end && !is_row(row, least, false)) row++;
  // The nearest to the data, since a title may have as many cells; but not a comment after it.
  for (const conch_csv_line *line = start; line < row; line++) {
    if (!could_be_header(line, least)) continue;
    if (!found || (row < end && (!is_comment(line) || is_comment(found)))) found = line;
  }
  // Among cells cut at spaces, a comment's words are no sign of a header.
  bool chance = found && is_comment(found) && row < end && found->cells != row->cells;
  return chance ? NULL : found;
}

static size_t count_titles(const conch_csv_survey *survey) {
  size_t count = 0;
  for (size_t i = 0; i + 1 < CONCH_MIN(survey->line_count, MOST_TITLE_LINES); i++) {
    const conch_csv_line *line = &survey->lines[i];
    bool prose = is_comment(line) || (line->words && !line->numbers);
    if (!prose && filled_span(line)) break;
    if (prose || count) count = i + 1;
  }
  return count;
}

static conch_status ask_about_header(const conch_csv_survey *survey, const conch_csv_line *line) {
  return conch_invalid(
      "line %" PRId64 ": '%.*s' may be a header or data; give --header or --header=false",
      conch_csv_survey_line_number(survey, line->text.data), CONCH_SHOW(line->text));
}

// A row of zeros has as many features' names as cells, if one is called "0", so each counts once.
static conch_status names_every_feature(const conch_csv_survey *survey, const conch_csv_line *line,
                                        conch_arena *arena, bool *out_every) {
  size_t unnamed = survey->features->count;
  *out_every = false;
  if (!unnamed || line->features < unnamed) return CONCH_OK;
  bool *named = CONCH_ARENA_NEW(arena, bool, unnamed);
  if (!named) return conch_out_of_memory();
  conch_csv_scanner scanner = conch_csv_survey_scan(survey, line);
  for (conch_csv_cell cell; conch_csv_next_cell(&scanner, &cell);) {
    conch_text name;
    size_t feature = 0;
    CONCH_TRY(conch_csv_cell_name(survey, line, cell, arena, &name));
    if (!conch_names_find(survey->features, name, &feature)) continue;
    unnamed -= !named[feature];
    named[feature] = true;
  }
  *out_every = !unnamed;
  return CONCH_OK;
}

// For a file in which no line stands out as a header.
static conch_status judge_first_row(conch_csv_survey *survey, conch_arena *arena) {
  const conch_csv_line *line = &survey->lines[survey->first_data];
  bool is_header = survey->options->has_header, has_names;
  bool followed = survey->first_data + 1 < survey->line_count;
  CONCH_TRY(names_every_feature(survey, line, arena, &has_names));
  if (!is_header && survey->spec->type == CONCH_TYPE_BYTES) {
    is_header = conch_text_equal(line->text, survey->spec->name);
    if (!is_header) return ask_about_header(survey, line);
  } else if (!is_header && has_names && followed) {
    is_header = line->leading_empty && !line[1].leading_empty;
    if (!is_header) return ask_about_header(survey, line);
  } else if (!is_header && line->counts_up && line->numbers == filled_span(line) &&
             !line->trailing_empty) {
    is_header = followed && line->leading_empty && !line[1].leading_empty &&
                (int64_t)line->numbers == survey->width;
    bool suspect = followed && (line->numbers > 2 || line[1].has_fractions);
    if (!is_header && suspect) return ask_about_header(survey, line);
  }
  if (is_header) survey->header = line;
  return CONCH_OK;
}

conch_status conch_csv_survey_run(conch_csv_survey *survey, conch_arena *arena) {
  if (!survey->separator) CONCH_TRY(choose_separator(survey, arena));
  CONCH_TRY(tally_lines(survey, arena));
  if (!survey->line_count || (survey->options->header_known && !survey->options->has_header)) {
    return CONCH_OK;
  }
  if (survey->spec->type != CONCH_TYPE_BYTES) {
    survey->header = find_header(survey, least_cells(survey));
    survey->first_data = count_titles(survey);
  }
  if (!survey->header) CONCH_TRY(judge_first_row(survey, arena));
  if (survey->header) survey->first_data = (size_t)(survey->header - survey->lines) + 1;
  return CONCH_OK;
}
