#include "codec/proto_scanner.h"

#include "codec/decimal.h"
#include "codec/number.h"
#include "codec/proto_access.h"
#include "codec/utf8.h"

static bool is_line_end(char c) {
  return c == '\n' || c == '\r';
}

int conch_scanner_look(conch_proto_scanner *scanner) {
  for (bool in_comment = false; scanner->at < scanner->end; scanner->at++) {
    char c = *scanner->at;
    in_comment = c == '#' || (in_comment && !is_line_end(c));
    if (!in_comment && c != ' ' && (c < '\t' || c > '\r')) return (uint8_t)c;
  }
  return -1;
}

bool conch_scanner_take(conch_proto_scanner *scanner, char c) {
  if (conch_scanner_look(scanner) != c) return false;
  scanner->at++;
  return true;
}

conch_text conch_scanner_word(conch_proto_scanner *scanner) {
  int first = conch_scanner_look(scanner);
  bool is_number = first == '.' || conch_is_digit((char)first);
  const char *at = scanner->at;
  for (; at < scanner->end; at++) {
    bool in_name =
        conch_is_digit(*at) || *at == '_' || ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z');
    bool in_number =
        is_number && (*at == '.' || ((*at == '-' || *at == '+') && (at[-1] | 0x20) == 'e'));
    if (!in_name && !in_number) break;
  }
  return (conch_text){scanner->at, (size_t)(at - scanner->at)};
}

conch_status conch_scanner_fail(const conch_proto_scanner *scanner, const char *at,
                                const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  conch_status status = conch_vfail(CONCH_INVALID_ARGUMENT, format, arguments);
  va_end(arguments);
  return conch_status_locate(status, scanner->start, at);
}

static void describe_next(conch_proto_scanner *scanner, conch_bytes *out) {
  int next = conch_scanner_look(scanner);
  conch_text word = conch_scanner_word(scanner);
  size_t length = next < 0 ? 0 : conch_utf8_length(scanner->at, scanner->end);
  if (next < 0) {
    conch_bytes_append_string(out, "the end of the text");
  } else if (next == '"' || next == '\'') {
    conch_bytes_append_string(out, "a string");
  } else if (length > 1) {  // such as a curly quote or a no-break space, which look innocent
    conch_bytes_printf(out, "'%.*s', which is not ASCII", (int)length, scanner->at);
  } else if (next < ' ' || next > '~') {
    conch_bytes_printf(out, "the byte 0x%02x", next);
  } else {
    word.size = CONCH_MAX(word.size, 1);
    conch_bytes_printf(out, "'%.*s'", CONCH_SHOW(word));
  }
}

conch_status conch_scanner_expected(conch_proto_scanner *scanner, const char *what,
                                    const conch_proto_field *field) {
  conch_bytes rest = {0};
  if (field) conch_bytes_printf(&rest, " for '%s'", field->name);
  conch_bytes_append_string(&rest, ", found ");
  describe_next(scanner, &rest);
  conch_status status = rest.failed ? conch_out_of_memory()
                                    : conch_scanner_fail(scanner, scanner->at, "expected %s%.*s",
                                                         what, (int)rest.size, rest.data);
  conch_bytes_clear(&rest);
  return status;
}

// Strings.

// Takes up to `most` digits, and returns how many.
static int take_digits(const char **at, const char *end, int base, int most, uint32_t *out_value) {
  int count = 0;
  for (*out_value = 0; count < most && *at < end; count++, ++*at) {
    int digit = conch_hex_digit(**at);
    if (digit < 0 || digit >= base) break;
    *out_value = *out_value * (uint32_t)base + (uint32_t)digit;
  }
  return count;
}

// `at` is after the \u or \U.
static bool take_code_point(const char **at, const char *end, int digits, uint32_t *out_value) {
  if (take_digits(at, end, 16, digits, out_value) != digits) return false;
  if (conch_is_code_point(*out_value)) return true;
  if (end - *at < 2 || memcmp(*at, "\\u", 2) != 0) return false;
  *at += 2;
  uint32_t low;
  if (take_digits(at, end, 16, 4, &low) != 4) return false;
  *out_value = conch_join_surrogates(*out_value, low);
  return *out_value != 0;
}

// `at` is after the backslash, and before `end`.
static bool take_escape(const char **at, const char *end, conch_bytes *out) {
  static const char letters[] = "abfnrtv\\?'\"", meanings[] = "\a\b\f\n\r\t\v\\?'\"";
  uint32_t value;
  if (take_digits(at, end, 8, 3, &value) == 0) {
    char letter = *(*at)++;
    if (letter == 'u' || letter == 'U') {
      if (!take_code_point(at, end, letter == 'u' ? 4 : 8, &value)) return false;
      conch_utf8_append(out, value);
      return true;
    }
    const char *known = memchr(letters, letter, sizeof letters - 1);
    if (known) {
      value = (uint8_t)meanings[known - letters];
    } else if ((letter | 0x20) != 'x' || take_digits(at, end, 16, 2, &value) == 0) {
      return false;
    }
  }
  conch_bytes_append_char(out, (char)value);
  return value <= UINT8_MAX;
}

static conch_status take_quoted(conch_proto_scanner *scanner, conch_bytes *out) {
  const char *opening = scanner->at++;
  while (scanner->at < scanner->end && !is_line_end(*scanner->at)) {
    const char *here = scanner->at++;
    if (*here == *opening) return conch_bytes_status(out);
    if (*here != '\\' || scanner->at == scanner->end) {
      conch_bytes_append_char(out, *here);
    } else if (!take_escape(&scanner->at, scanner->end, out)) {
      return conch_scanner_fail(scanner, here, "not a valid escape; write \\\\ for a backslash");
    }
  }
  return conch_scanner_fail(scanner, opening, "the string is not closed on its line");
}

static bool quote_is_next(conch_proto_scanner *scanner) {
  int next = conch_scanner_look(scanner);
  return next == '"' || next == '\'';
}

static conch_status read_string(conch_proto_scanner *scanner, const conch_proto_field *field,
                                conch_text *out_text) {
  if (!quote_is_next(scanner)) return conch_scanner_expected(scanner, "a string in quotes", field);
  const char *first = scanner->at;
  conch_bytes joined = {0};
  conch_status status = CONCH_OK;
  while (!status && quote_is_next(scanner)) status = take_quoted(scanner, &joined);
  if (!status) *out_text = conch_arena_copy_text(scanner->arena, conch_bytes_text(&joined));
  conch_bytes_clear(&joined);
  if (status) return status;
  if (!out_text->data) return conch_out_of_memory();
  if (field->type == CONCH_PROTO_TYPE_BYTES || conch_utf8_is_valid(*out_text)) return CONCH_OK;
  return conch_scanner_fail(scanner, first, "the string for '%s' is not UTF-8", field->name);
}

// Numbers, bools and enums.

static bool has_base_prefix(conch_text word) {
  return word.size > 1 && word.data[0] == '0' &&
         (conch_is_digit(word.data[1]) || (word.data[1] | 0x20) == 'x');
}

// Decimal, hexadecimal or octal. False if it is none of them.
static bool parse_magnitude(conch_text word, uint64_t *out_value, bool *out_overflows) {
  int base = !has_base_prefix(word) ? 10 : conch_is_digit(word.data[1]) ? 8 : 16;
  size_t first = base == 16 ? 2 : 0;
  *out_value = 0;
  *out_overflows = false;
  for (size_t i = first; i < word.size; i++) {
    int digit = conch_hex_digit(word.data[i]);
    if (digit < 0 || digit >= base) return false;
    *out_overflows |= __builtin_mul_overflow(*out_value, base, out_value);
    *out_overflows |= __builtin_add_overflow(*out_value, digit, out_value);
  }
  return word.size > first;
}

static conch_status read_integer(conch_proto_scanner *scanner, const conch_proto_field *field,
                                 int64_t least, uint64_t most, uint64_t *out_bits) {
  conch_scanner_look(scanner);
  const char *first = scanner->at;
  bool negative = conch_scanner_take(scanner, '-'), overflows;
  conch_text word = conch_scanner_word(scanner);
  if (!parse_magnitude(word, out_bits, &overflows)) {
    return conch_scanner_expected(scanner, "an integer", field);
  }
  if (overflows || *out_bits > (negative ? 0 - (uint64_t)least : most)) {
    return conch_scanner_fail(scanner, first, "'%s' must be from %lld to %llu, not %s%.*s",
                              field->name, (long long)least, (unsigned long long)most,
                              negative ? "-" : "", CONCH_SHOW(word));
  }
  if (negative) *out_bits = 0 - *out_bits;
  scanner->at += word.size;
  return CONCH_OK;
}

static conch_status read_real(conch_proto_scanner *scanner, const conch_proto_field *field,
                              void *out_item) {
  bool negative = conch_scanner_take(scanner, '-');
  conch_text word = conch_scanner_word(scanner);
  double value;
  size_t size = has_base_prefix(word) ? 0 : conch_scan_double(word, '.', &value);
  bool suffixed = size + 1 == word.size && (word.data[size] | 0x20) == 'f';
  if (size == 0 || size + suffixed != word.size) {
    return conch_scanner_expected(scanner, "a number", field);
  }
  scanner->at += word.size;
  if (negative) value = -value;
  if (field->type == CONCH_PROTO_TYPE_DOUBLE) {
    *(double *)out_item = value;
  } else {
    *(float *)out_item = (float)value;  // rounded twice, as protobuf does
  }
  return CONCH_OK;
}

// Takes the next word if it is one of `names`.
static bool take_name(conch_proto_scanner *scanner, const conch_proto_enum *names,
                      uint64_t *out_index) {
  conch_text word = conch_scanner_word(scanner);
  for (*out_index = 0; *out_index < names->count; ++*out_index) {
    if (!conch_text_is(word, names->names[*out_index])) continue;
    scanner->at += word.size;
    return true;
  }
  return false;
}

static CONCH_PROTO_NAMES(bool_names, "false", "true", "False", "True", "f", "t", "0", "1");

static conch_status read_bool(conch_proto_scanner *scanner, const conch_proto_field *field,
                              uint64_t *out_bits) {
  if (!take_name(scanner, &bool_names, out_bits)) {
    return conch_scanner_expected(scanner, "true or false", field);
  }
  *out_bits %= 2;
  return CONCH_OK;
}

// Unlike protobuf, this refuses a number without a name, so no user of the struct meets one.
static conch_status read_enum(conch_proto_scanner *scanner, const conch_proto_field *field,
                              uint64_t *out_bits) {
  const conch_proto_enum *names = field->enumeration;
  if (take_name(scanner, names, out_bits)) return CONCH_OK;
  if (conch_is_digit((char)conch_scanner_look(scanner))) {
    return read_integer(scanner, field, 0, names->count - 1, out_bits);
  }
  const char *choices = names->names[0];
  for (size_t i = 1; choices && i < names->count; i++) {
    choices = conch_arena_printf(scanner->arena, "%s%s%s", choices,
                                 i + 1 < names->count ? ", " : " or ", names->names[i]);
  }
  return choices ? conch_scanner_expected(scanner, choices, field) : conch_out_of_memory();
}

static conch_status read_bits(conch_proto_scanner *scanner, const conch_proto_field *field,
                              uint64_t *out_bits) {
  switch (field->type) {
  case CONCH_PROTO_TYPE_BOOL: return read_bool(scanner, field, out_bits);
  case CONCH_PROTO_TYPE_ENUM: return read_enum(scanner, field, out_bits);
  case CONCH_PROTO_TYPE_INT32: return read_integer(scanner, field, INT32_MIN, INT32_MAX, out_bits);
  case CONCH_PROTO_TYPE_UINT32: return read_integer(scanner, field, 0, UINT32_MAX, out_bits);
  case CONCH_PROTO_TYPE_INT64: return read_integer(scanner, field, INT64_MIN, INT64_MAX, out_bits);
  default: return read_integer(scanner, field, 0, UINT64_MAX, out_bits);
  }
}

conch_status conch_scanner_read_scalar(conch_proto_scanner *scanner, const conch_proto_field *field,
                                       void *out_item) {
  if (conch_proto_is_text(field)) return read_string(scanner, field, out_item);
  if (conch_proto_wire_type(field) != CONCH_WIRE_VARINT) return read_real(scanner, field, out_item);
  uint64_t bits;
  CONCH_TRY(read_bits(scanner, field, &bits));
  conch_proto_store(field, bits, out_item);
  return CONCH_OK;
}
