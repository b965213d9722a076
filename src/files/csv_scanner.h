// Cuts CSV text into records and cells. LF, CRLF and CR all end a line. A quote matters only at the
// start of a cell; the cell may then hold separators, line ends and doubled quotes.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"

enum { CONCH_CSV_LONGEST_RECORD = 64 << 20 };

typedef struct conch_csv_scanner {
  const char *at, *end;
  char separator;       // ' ' is any run of spaces and tabs
  bool in_record;       // set it at the start of a record
  const char *problem;  // a misplaced quote
} conch_csv_scanner;

typedef struct conch_csv_cell {
  conch_text text;  // without its quotes or the spaces around it
  bool quoted;
} conch_csv_cell;

static inline bool conch_csv_is_line_end(char c) {
  return c == '\n' || c == '\r';
}

// False once the record is over, and then the scanner is at its line end.
bool conch_csv_next_cell(conch_csv_scanner *scanner, conch_csv_cell *out_cell);
// Passes the line end that the scanner is at, if any.
void conch_csv_pass_line_end(conch_csv_scanner *scanner);
// Passes a line, with its end, if that holds only spaces.
bool conch_csv_pass_blank_line(conch_csv_scanner *scanner);
// Goes to the line end, whatever quotes there are.
void conch_csv_pass_rest_of_line(conch_csv_scanner *scanner);

// The cell as UTF-8, with single quotes for doubled ones.
conch_status conch_csv_cell_string(conch_csv_cell cell, conch_arena *arena, conch_text *out_string);

// Where the last record that `text` holds whole ends: before its line end and any blank lines after
// it. 0 if there is none.
size_t conch_csv_last_record_end(conch_text text, char separator);
int64_t conch_csv_count_line_ends(conch_text text);
