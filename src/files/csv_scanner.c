#include "files/csv_scanner.h"

#include "base/bytes.h"
#include "codec/encoding.h"
#include "codec/utf8.h"

// DOS programs end a file with Ctrl-Z.
static bool is_padding(char c, char separator) {
  return c == ' ' || c == '\x1a' || (c == '\t' && separator != '\t');
}

static void pass_padding(conch_csv_scanner *scanner) {
  while (scanner->at < scanner->end && is_padding(*scanner->at, scanner->separator)) scanner->at++;
}

static bool at_line_end(const conch_csv_scanner *scanner) {
  return scanner->at == scanner->end || conch_csv_is_line_end(*scanner->at);
}

static bool at_cell_end(const conch_csv_scanner *scanner) {
  return at_line_end(scanner) || *scanner->at == scanner->separator ||
         (scanner->separator == ' ' && *scanner->at == '\t');
}

static const char *find_closing_quote(const char *opening, const char *end) {
  for (const char *at = opening + 1; (at = memchr(at, '"', (size_t)(end - at))); at += 2) {
    if (at + 1 == end || at[1] != '"') return at;
  }
  return NULL;
}

bool conch_csv_next_cell(conch_csv_scanner *scanner, conch_csv_cell *out_cell) {
  if (!scanner->in_record) return false;
  pass_padding(scanner);
  const char *start = scanner->at, *closing = NULL;
  if (start < scanner->end && *start == '"') {
    closing = find_closing_quote(start, scanner->end);
    if (!closing) scanner->problem = "a quote is never closed";
    if (closing) scanner->at = closing + 1;
  }
  const char *unquoted = scanner->at;
  while (!at_cell_end(scanner)) scanner->at++;
  const char *stop = scanner->at;
  while (stop > unquoted && is_padding(stop[-1], scanner->separator)) stop--;
  bool quoted = closing && stop == unquoted;
  if (closing && !quoted) scanner->problem = "text follows a closing quote";
  *out_cell = (conch_csv_cell){{start + quoted, (size_t)(stop - start) - 2 * quoted}, quoted};

  if (scanner->separator == ' ') pass_padding(scanner);
  scanner->in_record = !at_line_end(scanner);
  scanner->at += scanner->in_record && scanner->separator != ' ';
  return true;
}

// Python's csv module, misused on Windows, ends lines with CR CR LF.
void conch_csv_pass_line_end(conch_csv_scanner *scanner) {
  conch_text rest = {scanner->at, (size_t)(scanner->end - scanner->at)};
  if (!rest.size || !conch_csv_is_line_end(*rest.data)) return;
  scanner->at += *rest.data == '\n'                       ? 1
                 : conch_text_starts_with(rest, "\r\n")   ? 2
                 : conch_text_starts_with(rest, "\r\r\n") ? 3
                                                          : 1;
}

bool conch_csv_pass_blank_line(conch_csv_scanner *scanner) {
  const char *start = scanner->at;
  pass_padding(scanner);
  if (!at_line_end(scanner)) scanner->at = start;
  if (at_line_end(scanner)) conch_csv_pass_line_end(scanner);
  return scanner->at > start;
}

void conch_csv_pass_rest_of_line(conch_csv_scanner *scanner) {
  while (!at_line_end(scanner)) scanner->at++;
}

conch_status conch_csv_cell_string(conch_csv_cell cell, conch_arena *arena,
                                   conch_text *out_string) {
  conch_text text = cell.text;
  if (cell.quoted && memchr(text.data, '"', text.size)) {
    char *copy = conch_arena_alloc(arena, text.size);
    if (!copy) return conch_out_of_memory();
    text = (conch_text){copy, 0};
    for (size_t i = 0; i < cell.text.size; i += 1 + (cell.text.data[i] == '"')) {
      copy[text.size++] = cell.text.data[i];
    }
  }
  *out_string = text;
  if (conch_utf8_is_valid(text)) return CONCH_OK;
  conch_bytes utf8 = {0};
  conch_status status = conch_encoding_convert(CONCH_ENCODING_UTF8, &text, true, &utf8);
  *out_string = conch_arena_copy_text(arena, conch_bytes_text(&utf8));
  if (!status && !out_string->data) status = conch_out_of_memory();
  conch_bytes_clear(&utf8);
  return status;
}

static bool starts_cell(const char *start, const char *quote, char separator) {
  const char *at = quote;
  while (at > start && is_padding(at[-1], separator)) at--;
  return at == start || at[-1] == separator || conch_csv_is_line_end(at[-1]) ||
         (separator == ' ' && at < quote);
}

size_t conch_csv_last_record_end(conch_text text, char separator) {
  const char *end = text.data + text.size, *last = text.data;
  for (const char *outside = text.data; outside;) {
    const char *quote = memchr(outside, '"', (size_t)(end - outside));
    const char *back = quote ? quote : end;
    while (back > outside && !conch_csv_is_line_end(back[-1])) back--;
    if (back > outside) last = back - 1;
    if (quote && starts_cell(text.data, quote, separator)) quote = find_closing_quote(quote, end);
    outside = quote ? quote + 1 : NULL;
  }
  for (const char *at = last; at > text.data; at--) {
    if (conch_csv_is_line_end(at[-1])) {
      last = at - 1;
    } else if (!is_padding(at[-1], separator)) {
      return (size_t)(last - text.data);
    }
  }
  return 0;
}

static inline uint8_t ends_line(const char *at) {
  return (at[0] == '\n') | ((at[0] == '\r') & (at[1] != '\n'));
}

int64_t conch_csv_count_line_ends(conch_text text) {
  enum { RUN = 128 };  // a fixed length, so that the compiler makes vectors of it
  int64_t count = 0;
  size_t at = 0;
  for (; at + RUN < text.size; at += RUN) {
    uint8_t in_run = 0;
    for (size_t i = 0; i < RUN; i++) in_run += ends_line(text.data + at + i);
    count += in_run;
  }
  for (; at + 1 < text.size; at++) count += ends_line(text.data + at);
  return count + (text.size && conch_csv_is_line_end(text.data[text.size - 1]));
}
