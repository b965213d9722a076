#include "compare/sheet.h"

#include <stdio.h>

#include "codec/utf8.h"
#include "compare/words.h"

void conch_sheet_add_row(conch_sheet *sheet, conch_verdict verdict) {
  if (sheet->cell.failed) return;
  conch_sheet_row *rows =
      conch_arena_extend(&sheet->arena, sheet->rows, sheet->row_count, sizeof(*rows));
  sheet->cell.failed = !rows;
  if (!rows) return;
  rows[sheet->row_count++].verdict = verdict;
  sheet->rows = rows;
  sheet->column = 0;
}

void conch_sheet_end_cell(conch_sheet *sheet) {
  if (sheet->cell.failed) return;
  conch_text text = conch_arena_copy_text(&sheet->arena, conch_bytes_text(&sheet->cell));
  sheet->rows[sheet->row_count - 1].cells[sheet->column++] = text;
  sheet->cell.failed = !text.data;
  sheet->cell.size = 0;
}

void conch_sheet_text(conch_sheet *sheet, conch_text text) {
  conch_utf8_append_visible(&sheet->cell, text);
  conch_sheet_end_cell(sheet);
}

void conch_sheet_printf(conch_sheet *sheet, const char *format, ...) {
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof(text), format, arguments);
  va_end(arguments);
  conch_sheet_text(sheet, conch_text_of(text));
}

bool conch_sheet_uses(const conch_sheet *sheet, size_t column) {
  for (size_t row = 0; row < sheet->row_count; row++) {
    if (sheet->rows[row].cells[column].size) return true;
  }
  return false;
}

conch_status conch_sheet_finish(conch_sheet *sheet) {
  conch_status status = conch_bytes_status(&sheet->cell);
  conch_bytes_clear(&sheet->cell);
  conch_arena_clear(&sheet->arena);
  return status;
}
