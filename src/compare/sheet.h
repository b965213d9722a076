// A table of text, which the terminal and the report each lay out in their own way.
#pragma once

#include "base/bytes.h"
#include "compare/findings.h"

enum { CONCH_MOST_SHEET_COLUMNS = 10 };

typedef struct conch_sheet_row {
  conch_text cells[CONCH_MOST_SHEET_COLUMNS];  // as conch_utf8_append_visible leaves them
  conch_verdict verdict;
  const struct conch_plot *plot;          // which shows what the row sums up
  double bars[CONCH_MOST_SHEET_COLUMNS];  // from 0 to 1, where a number has a bar behind it
} conch_sheet_row;

// A failure to allocate sticks, in `cell`.
typedef struct conch_sheet {
  conch_arena arena;
  const char *title;
  const char *const *headings;  // ends with NULL; those of numbers start with '>'
  conch_sheet_row *rows;
  size_t row_count;
  size_t column;     // of the last row, which is written next
  conch_bytes cell;  // what that gets
} conch_sheet;

void conch_sheet_add_row(conch_sheet *sheet, conch_verdict verdict);
// Moves what has been appended to `cell` into the row.
void conch_sheet_end_cell(conch_sheet *sheet);
// Both add to `cell`, and end it.
void conch_sheet_text(conch_sheet *sheet, conch_text text);
CONCH_PRINTF(2, 3) void conch_sheet_printf(conch_sheet *sheet, const char *format, ...);

// Whether any row has something in the column.
bool conch_sheet_uses(const conch_sheet *sheet, size_t column);
// Frees it, and says whether it was whole.
conch_status conch_sheet_finish(conch_sheet *sheet);
