#include "codec/utf8.h"
#include "compare/render.h"
#include "compare/summary.h"
#include "compare/words.h"

// A longer cell pushes its own row out, and does not widen the others.
enum { WIDEST_COLUMN = 60 };

static void write_row(const conch_sheet *sheet, const conch_text *cells, const size_t *widths,
                      conch_bytes *out) {
  int owed = 0;
  for (size_t i = 0; sheet->headings[i]; i++) {
    if (!widths[i]) continue;
    int padding = (int)(widths[i] - CONCH_MIN(widths[i], conch_utf8_count(cells[i])));
    int before = sheet->headings[i][0] == '>' ? padding : 0;
    owed += before;
    if (cells[i].size) {
      conch_bytes_printf(out, "%*s", owed, "");
      conch_bytes_append_text(out, cells[i]);
      owed = 0;
    }
    owed += padding - before + 2;
  }
  conch_bytes_append_char(out, '\n');
}

static conch_status write_sheet(conch_sheet *sheet, conch_bytes *out) {
  conch_text headings[CONCH_MOST_SHEET_COLUMNS] = {{0}};
  size_t widths[CONCH_MOST_SHEET_COLUMNS] = {0};
  for (size_t i = 0; sheet->headings[i]; i++) {
    if (!conch_sheet_uses(sheet, i)) continue;
    const char *heading = i || *sheet->headings[0] ? sheet->headings[i] : sheet->title;
    headings[i] = conch_text_of(heading + (*heading == '>'));
    widths[i] = CONCH_MAX(headings[i].size, 1);
    for (size_t row = 0; row < sheet->row_count; row++) {
      size_t width = conch_utf8_count(sheet->rows[row].cells[i]);
      if (width <= WIDEST_COLUMN) widths[i] = CONCH_MAX(widths[i], width);
    }
  }
  if (sheet->row_count) write_row(sheet, headings, widths, out);
  for (size_t i = 0; i < sheet->row_count; i++) write_row(sheet, sheet->rows[i].cells, widths, out);
  if (sheet->row_count) conch_bytes_append_char(out, '\n');
  return conch_sheet_finish(sheet);
}

conch_status conch_render_text(const conch_comparison *comparison, size_t examples,
                               conch_bytes *out) {
  static void (*const parts[])(const conch_comparison *, conch_sheet *) = {
      conch_summarise_origins, conch_summarise_matches, conch_summarise_tensors,
      conch_summarise_examples, conch_summarise_paths};
  conch_sheet sheet;
  for (size_t i = 0; i < CONCH_COUNT_OF(parts); i++) {
    parts[i](comparison, &sheet);
    CONCH_TRY(write_sheet(&sheet, out));
  }
  conch_summarise_decisions(comparison, examples, &sheet);
  CONCH_TRY(write_sheet(&sheet, out));
  conch_append_headline(out, comparison);
  conch_bytes_append_char(out, '\n');
  return conch_bytes_status(out);
}
