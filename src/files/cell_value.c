#include "files/cell_value.h"

#include "codec/number.h"
#include "files/convert.h"

enum { LONGEST_NUMBER = 400 };

typedef struct number_text {
  char data[LONGEST_NUMBER];
  size_t size;
} number_text;

static bool is_missing(conch_text cell) {
  // pandas' list, R's, and the question mark of the UCI data sets.
  static const char *const spellings[] = {"",     "NA",     "N/A",     "#N/A",    "#N/A N/A", "#NA",
                                          "<NA>", "NaN",    "-NaN",    "NULL",    "None",     "?",
                                          "\\N",  "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"};
  for (size_t i = 0; i < CONCH_COUNT_OF(spellings); i++) {
    if (conch_text_is_caseless(cell, spellings[i])) return true;
  }
  return false;
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

// Typographic minus signs become '-', and all marks that can only group thousands become spaces.
static conch_text simplify(conch_text cell, number_text *out) {
  static const struct {
    const char *fancy;
    char plain;
  } marks[] = {{"\u2212", '-'}, {"\u2013", '-'}, {"\u00a0", ' '}, {"\xa0", ' '},
               {"\u202f", ' '}, {"\u2009", ' '}, {"\u2019", ' '}, {"'", ' '}};
  if (cell.size > LONGEST_NUMBER) return cell;
  for (out->size = 0; cell.size;) {
    size_t length = 1;
    char c = cell.data[0];
    for (size_t i = 0; (c & 0x80 || c == '\'') && i < CONCH_COUNT_OF(marks); i++) {
      if (!conch_text_starts_with(cell, marks[i].fancy)) continue;
      length = strlen(marks[i].fancy);
      c = marks[i].plain;
    }
    out->data[out->size++] = c;
    cell = (conch_text){cell.data + length, cell.size - length};
  }
  conch_text text = conch_text_trim((conch_text){out->data, out->size});
  if (conch_text_is_caseless(text, "true")) return CONCH_TEXT("1");
  return conch_text_is_caseless(text, "false") ? CONCH_TEXT("0") : text;
}

// Copies the sign and the whole part without the marks between groups of three. Returns its end, or
// NULL if the groups are wrong.
static const char *copy_whole_part(conch_text text, char group_mark, number_text *out) {
  const char *at = text.data, *end = at + text.size;
  if (at < end && (*at == '-' || *at == '+')) out->data[out->size++] = *at++;
  const char *first = at;
  for (size_t group = 0;; group++, at++) {
    const char *start = at;
    while (at < end && is_digit(*at)) out->data[out->size++] = *at++;
    bool more = at < end && (*at == group_mark || *at == ' ');
    if (group && at - start != 3) return NULL;
    if (!more) return at;
    if (at == start || at - start > 3 || *first == '0') return NULL;
  }
}

// Rewrites `text` as a plain number, supposing that `decimal` is its decimal mark.
static bool rewrite(conch_text text, char decimal, number_text *out) {
  out->size = 0;
  const char *end = text.data + text.size;
  const char *at =
      text.size <= LONGEST_NUMBER ? copy_whole_part(text, decimal == '.' ? ',' : '.', out) : NULL;
  if (!at || end[-1] == ',') return false;
  for (; at < end; at++) {
    if (*at == '.' && decimal != '.') return false;
    out->data[out->size++] = *at == decimal        ? '.'
                             : (*at | 0x20) == 'd' ? 'e'
                                                   : *at;  // Fortran's 1D3
  }
  return conch_parse_double((conch_text){out->data, out->size}, &(double){0});
}

static bool holds(conch_text text, char c) {
  return memchr(text.data, c, text.size) != NULL;
}

conch_cell_kind conch_cell_classify(conch_text cell, conch_notation *out_notation) {
  *out_notation = (conch_notation){0};
  number_text simple, plain;
  conch_text text = simplify(cell, &simple);
  if (is_missing(text)) return CONCH_CELL_MISSING;
  bool point = rewrite(text, '.', &plain), comma = rewrite(text, ',', &plain);
  if (point != comma) {
    *out_notation = (conch_notation){point ? '.' : ',', holds(text, point ? ',' : '.')};
  }
  if (point || comma) return CONCH_CELL_NUMBER;
  size_t first = text.size > 1 && strchr("+-.$(", text.data[0]);
  bool spreadsheet_error = text.data[0] == '#' && strchr("!?", text.data[text.size - 1]);
  return is_digit(text.data[first]) || spreadsheet_error ? CONCH_CELL_GARBLED : CONCH_CELL_WORD;
}

static conch_status choose_decimal(conch_text cell, conch_text text, conch_notation notation,
                                   char *out_decimal) {
  conch_notation own;
  if (conch_cell_classify(cell, &own) != CONCH_CELL_NUMBER) {
    return conch_invalid("'%.*s' is not a number", CONCH_SHOW(cell));
  }
  if (own.decimal && notation.decimal && own.decimal != notation.decimal) {
    return conch_invalid(
        "'%.*s' is not a number if the decimal mark is '%c'; a file has one mark, "
        "which --decimal sets",
        CONCH_SHOW(cell), notation.decimal);
  }
  char mark = holds(text, '.') ? '.' : holds(text, ',') ? ',' : '\0';
  if (!own.decimal && mark && mark != notation.decimal && !notation.grouped) {
    return conch_invalid(
        "'%.*s' may have a decimal mark or a thousands separator; give "
        "--decimal . or --decimal ,",
        CONCH_SHOW(cell));
  }
  *out_decimal = own.decimal ? own.decimal : notation.decimal ? notation.decimal : '.';
  return CONCH_OK;
}

conch_status conch_cell_read(conch_text cell, conch_notation notation, conch_dtype type,
                             void *out_element) {
  if (notation.decimal == '.' && conch_element_parse(cell, type, out_element)) return CONCH_OK;
  number_text simple, plain;
  conch_text text = simplify(cell, &simple);
  if (is_missing(text)) {
    if (conch_element_parse(CONCH_TEXT("nan"), type, out_element)) return CONCH_OK;
    return conch_invalid("a value is missing, which %s cannot express", conch_dtype_name(type));
  }
  char decimal = '.';
  CONCH_TRY(choose_decimal(cell, text, notation, &decimal));
  if (rewrite(text, decimal, &plain) &&
      conch_element_parse((conch_text){plain.data, plain.size}, type, out_element)) {
    return CONCH_OK;
  }
  return conch_invalid("'%.*s' does not fit %s", CONCH_SHOW(cell), conch_dtype_name(type));
}
