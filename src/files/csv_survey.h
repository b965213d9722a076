// A look at the first lines of a CSV file, to tell its separator, titles and header from its data.
#pragma once

#include "files/csv_scanner.h"
#include "files/names.h"
#include "files/reader.h"

enum { CONCH_CSV_SURVEYED_LINES = 256 };

// A record that is not blank.
typedef struct conch_csv_line {
  conch_text text;
  size_t cells;
  size_t leading_empty, trailing_empty;  // each is `cells` if all are empty
  size_t numbers, garbled, words;        // see conch_cell_kind
  size_t features;                       // the cells that name one
  bool counts_up;                        // 0, 1, 2...: how pandas heads columns without names
  bool has_fractions;
} conch_csv_line;

typedef struct conch_csv_survey {
  // Given.
  conch_text text;  // whole records
  int64_t first_line;
  const conch_csv_options *options;
  const conch_names *features;  // empty if columns go by position
  int64_t width;                // the values in an entry, or -1
  const conch_tensor_spec *spec;

  // Found.
  char separator;
  conch_csv_line lines[CONCH_CSV_SURVEYED_LINES];
  size_t line_count;
  const conch_csv_line *header;  // NULL if there is none
  size_t first_data;             // lines before it are titles, but for the header
} conch_csv_survey;

// `separator` is 0 unless it is known. Fails where the file is ambiguous.
conch_status conch_csv_survey_run(conch_csv_survey *survey, conch_arena *arena);

conch_csv_scanner conch_csv_survey_scan(const conch_csv_survey *survey, const conch_csv_line *line);
int64_t conch_csv_survey_line_number(const conch_csv_survey *survey, const char *at);
// A header's cell as a name: trimmed, and empty for pandas' "Unnamed: 0", unless it names a feature
// as it stands.
conch_status conch_csv_cell_name(const conch_csv_survey *survey, const conch_csv_line *line,
                                 conch_csv_cell cell, conch_arena *arena, conch_text *out_name);
