#include "cli/serve_table.h"

enum { COLUMNS = 3, WIDEST_COLUMN = 100 };

typedef struct table_row {
  const char *cells[COLUMNS];
} table_row;

static table_row row_of(const conch_index_entry *entry, conch_arena *arena) {
  const char *version =
      entry->version ? conch_arena_printf(arena, "%lld", (long long)entry->version) : "-";
  const char *state = entry->state == CONCH_MODEL_READY
                          ? "READY"
                          : conch_arena_printf(arena, "UNAVAILABLE: %.*s", (int)entry->reason.size,
                                               entry->reason.data ? entry->reason.data : "");
  return (table_row){{conch_arena_copy_text(arena, entry->name).data, version, state}};
}

static void write_rule(const size_t *widths, conch_bytes *out) {
  conch_bytes_append_string(out, "\n+");
  for (size_t column = 0; column < COLUMNS; column++) {
    for (size_t i = 0; i < widths[column] + 2; i++) conch_bytes_append_char(out, '-');
    conch_bytes_append_char(out, '+');
  }
}

// A name or a reason must not be able to forge a line or a cell.
static void write_row(const table_row *row, const size_t *widths, conch_bytes *out) {
  conch_bytes_append_string(out, "\n|");
  for (size_t column = 0; column < COLUMNS; column++) {
    conch_bytes_append_char(out, ' ');
    size_t width = 0;
    for (const char *c = row->cells[column]; *c; c++) {
      bool unsafe = (unsigned char)*c < ' ' || *c == 0x7f || *c == '|';
      conch_bytes_append_char(out, unsafe ? '?' : *c);
      width += (*c & 0xc0) != 0x80;
    }
    for (; width < widths[column]; width++) conch_bytes_append_char(out, ' ');
    conch_bytes_append_string(out, " |");
  }
}

static conch_status write_table(conch_engine *engine, conch_arena *arena, conch_bytes *out) {
  conch_index_entry *entries;
  size_t count;
  CONCH_TRY(conch_engine_index(engine, (conch_text){0}, arena, &entries, &count));
  size_t tried = 0;
  for (size_t i = 0; i < count; i++) {
    if (entries[i].state != CONCH_MODEL_LISTED) entries[tried++] = entries[i];
  }
  count = tried;
  table_row *rows = CONCH_ARENA_NEW(arena, table_row, count + 1);
  if (!rows) return conch_out_of_memory();
  size_t widths[COLUMNS] = {0};
  for (size_t i = 0; i <= count; i++) {
    rows[i] = i ? row_of(&entries[i - 1], arena) : (table_row){{"Model", "Version", "Status"}};
    for (size_t column = 0; column < COLUMNS; column++) {
      if (!rows[i].cells[column]) return conch_out_of_memory();
      size_t width = strnlen(rows[i].cells[column], WIDEST_COLUMN);
      widths[column] = CONCH_MAX(widths[column], width);
    }
  }
  for (size_t i = 0; i <= count; i++) {
    if (i <= 1) write_rule(widths, out);
    write_row(&rows[i], widths, out);
  }
  write_rule(widths, out);
  conch_bytes_append_char(out, '\0');
  return conch_bytes_status(out);
}

conch_status conch_serve_write_table(conch_engine *engine, conch_bytes *out_text) {
  conch_arena arena = {0};
  conch_status status = write_table(engine, &arena, out_text);
  conch_arena_clear(&arena);
  return status;
}
