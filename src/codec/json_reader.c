#include "codec/json_reader.h"

#include <limits.h>
#include <openssl/evp.h>

#include "codec/decimal.h"
#include "codec/json_string.h"
#include "codec/number.h"
#include "codec/utf8.h"

static const char no_memory[] = "out of memory";

// Moving to the end makes every later call fail without a check of its own.
__attribute__((cold)) static bool fail_at(conch_json_reader *reader, const char *at,
                                          const char *problem) {
  if (!reader->problem) {
    reader->problem = problem;
    reader->problem_at = at;
  }
  reader->at = reader->end;
  return false;
}

// Passes white space, and returns the next character, or NUL at the end.
static inline char look(conch_json_reader *reader) {
  for (; reader->at < reader->end; reader->at++) {
    char c = *reader->at;
    if (CONCH_LIKELY(c > ' ') || (c != ' ' && c != '\n' && c != '\r' && c != '\t')) return c;
  }
  return '\0';
}

static inline bool take(conch_json_reader *reader, char c) {
  if (look(reader) != c) return false;
  reader->at++;
  return true;
}

static bool take_word(conch_json_reader *reader, conch_text word) {
  if ((size_t)(reader->end - reader->at) < word.size) return false;
  if (memcmp(reader->at, word.data, word.size) != 0) return false;
  reader->at += word.size;
  return true;
}

bool conch_json_reject(conch_json_reader *reader, const char *problem) {
  look(reader);
  return fail_at(reader, reader->at, problem);
}

static conch_status describe_problem(const conch_json_reader *reader) {
  const char *at = reader->problem_at;
  if (at == reader->end) return conch_invalid("%s, but the JSON ends here", reader->problem);
  int size = 0;
  while (size < 32 && at + size < reader->end && at[size] > ' ' && at[size] <= '~' &&
         (size == 0 || !strchr(",:]}", at[size]))) {
    size++;
  }
  if (size == 0) return conch_invalid("%s, found the byte 0x%02x", reader->problem, (uint8_t)*at);
  return conch_invalid("%s, found '%.*s'", reader->problem, size, at);
}

conch_status conch_json_status(const conch_json_reader *reader) {
  if (!reader->problem) return CONCH_OK;
  if (reader->problem == no_memory) return conch_out_of_memory();
  return conch_status_locate(describe_problem(reader), reader->start, reader->problem_at);
}

conch_status conch_json_finish(conch_json_reader *reader) {
  look(reader);
  if (reader->at != reader->end) conch_json_reject(reader, "expected the end of the JSON");
  return conch_json_status(reader);
}

conch_json_kind conch_json_peek(conch_json_reader *reader) {
  static const uint8_t kinds[256] = {
      ['n'] = CONCH_JSON_NULL,   ['t'] = CONCH_JSON_BOOL,   ['f'] = CONCH_JSON_BOOL,
      ['-'] = CONCH_JSON_NUMBER, ['N'] = CONCH_JSON_NUMBER, ['I'] = CONCH_JSON_NUMBER,
      ['"'] = CONCH_JSON_STRING, ['['] = CONCH_JSON_ARRAY,  ['{'] = CONCH_JSON_OBJECT};
  char c = look(reader);
  return conch_is_digit(c) ? CONCH_JSON_NUMBER : kinds[(uint8_t)c];
}

// Strings.

// The UTF-16 unit of the \uXXXX at `at`, or UINT32_MAX.
static uint32_t read_unit(const char *at, const char *end) {
  if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return UINT32_MAX;
  uint32_t unit = 0;
  for (int i = 2; i < 6; i++) {
    int digit = conch_hex_digit(at[i]);
    if (digit < 0) return UINT32_MAX;
    unit = unit << 4 | (uint32_t)digit;
  }
  return unit;
}

// Returns the length of the escape at `at`, or 0 if it is not one.
static size_t read_escape(const char *at, const char *end, uint32_t *out_character) {
  const char *letter = end - at >= 2 && at[1] ? strchr(conch_json_escape_letters, at[1]) : NULL;
  if (letter) {
    *out_character = (uint8_t)conch_json_escaped[letter - conch_json_escape_letters];
    return 2;
  }
  *out_character = read_unit(at, end);
  if (*out_character == UINT32_MAX) return 0;
  if (conch_is_code_point(*out_character)) return 6;
  *out_character = conch_join_surrogates(*out_character, read_unit(at + 6, end));
  return *out_character ? 12 : 0;
}

// No escape is shorter than what it stands for.
static bool unescape(conch_json_reader *reader, conch_text *string) {
  char *copy = conch_arena_alloc(reader->arena, string->size), *next = copy;
  if (!copy) return fail_at(reader, string->data, no_memory);
  for (const char *at = string->data, *end = at + string->size; at < end;) {
    if (*at == '\\') {
      uint32_t character;
      at += read_escape(at, end, &character);
      next = conch_utf8_put(next, character);
    } else {
      *next++ = *at++;
    }
  }
  *string = (conch_text){copy, (size_t)(next - copy)};
  return true;
}

// Goes on from `at`, the first character of the string that is not plain.
static bool finish_string(conch_json_reader *reader, const char *at, conch_text *out_string) {
  const char *end = reader->end;
  bool escapes = false;
  while (at < end && *at != '"') {
    uint32_t character;
    size_t length;
    if (*at == '\\') {
      escapes = true;
      length = read_escape(at, end, &character);
      if (length == 0) return fail_at(reader, at, "expected a valid escape");
    } else {
      if ((uint8_t)*at < ' ') return fail_at(reader, at, "expected an escape or a closing quote");
      length = conch_utf8_length(at, end);
      if (length == 0) return fail_at(reader, at, "expected UTF-8");
    }
    at = conch_json_skip_plain(at + length, end);
  }
  if (at == end) return fail_at(reader, at, "expected a closing quote");
  conch_text string = {reader->at, (size_t)(at - reader->at)};
  reader->at = at + 1;
  if (!out_string) return true;
  if (escapes && !unescape(reader, &string)) return false;
  *out_string = string;
  return true;
}

// Only checks the string if `out_string` is NULL.
CONCH_ALWAYS_INLINE bool scan_string(conch_json_reader *reader, const char *problem,
                                     conch_text *out_string) {
  if (!take(reader, '"')) return conch_json_reject(reader, problem);
  const char *at = conch_json_skip_plain(reader->at, reader->end);
  if (CONCH_UNLIKELY(at == reader->end || *at != '"')) return finish_string(reader, at, out_string);
  if (out_string) *out_string = (conch_text){reader->at, (size_t)(at - reader->at)};
  reader->at = at + 1;
  return true;
}

bool conch_json_read_string(conch_json_reader *reader, conch_text *out_string) {
  *out_string = (conch_text){0};
  return scan_string(reader, "expected a string", out_string);
}

bool conch_json_read_base64(conch_json_reader *reader, conch_text *out_bytes) {
  conch_json_reader after = *reader;
  conch_text text;
  *out_bytes = (conch_text){0};
  if (!conch_json_read_string(&after, &text)) return conch_json_read_string(reader, &text);
  // OpenSSL passes over line ends after the padding, and reads every '=' as zero bits.
  text = conch_text_trim(text);
  size_t padding = conch_text_ends_with(text, "=") + conch_text_ends_with(text, "==");
  unsigned char *bytes = conch_arena_alloc(reader->arena, text.size);
  if (!bytes) return fail_at(reader, reader->at, no_memory);
  int size = (int)(text.size / 4 * 3);
  if (text.size > INT_MAX || text.size % 4 || memchr(text.data, '=', text.size - padding) ||
      EVP_DecodeBlock(bytes, (const unsigned char *)text.data, (int)text.size) != size) {
    return conch_json_reject(reader, "expected base64");
  }
  *out_bytes = (conch_text){(const char *)bytes, (size_t)size - padding};
  *reader = after;
  return true;
}

// Objects and arrays.

static inline bool enter(conch_json_reader *reader, char opening, const char *problem) {
  _Static_assert(CONCH_JSON_MAX_DEPTH == 128, "the message below says so");
  if (reader->depth == CONCH_JSON_MAX_DEPTH) problem = "expected at most 128 levels of nesting";
  if (reader->depth == CONCH_JSON_MAX_DEPTH || !take(reader, opening)) {
    return conch_json_reject(reader, problem);
  }
  reader->depth++;
  reader->just_entered = true;
  return true;
}

bool conch_json_enter_object(conch_json_reader *reader) {
  return enter(reader, '{', "expected an object");
}

bool conch_json_enter_array(conch_json_reader *reader) {
  return enter(reader, '[', "expected an array");
}

static inline bool has_more(conch_json_reader *reader, char closing, const char *problem) {
  bool first = reader->just_entered;
  reader->just_entered = false;
  if (take(reader, closing)) {
    reader->depth--;
    return false;
  }
  if (first) return !reader->problem;
  return take(reader, ',') || conch_json_reject(reader, problem);
}

bool conch_json_next_item_slowly(conch_json_reader *reader) {
  return has_more(reader, ']', "expected ',' or ']'");
}

CONCH_ALWAYS_INLINE bool next_member(conch_json_reader *reader, conch_text *out_key) {
  return has_more(reader, '}', "expected ',' or '}'") &&
         scan_string(reader, "expected a name in quotes", out_key) &&
         (take(reader, ':') || conch_json_reject(reader, "expected ':'"));
}

bool conch_json_next_member(conch_json_reader *reader, conch_text *out_key) {
  if (next_member(reader, out_key)) return true;
  *out_key = (conch_text){0};
  return false;
}

// Numbers and words.

// The bits of a number that is a word; 0 on failure.
static uint64_t read_named_number(conch_json_reader *reader, conch_float_format format) {
  if (take_word(reader, CONCH_TEXT("NaN"))) return conch_format_nan(format);
  if (take_word(reader, CONCH_TEXT("Infinity"))) return conch_format_infinity(format);
  if (take_word(reader, CONCH_TEXT("-Infinity"))) {
    return conch_format_sign(format) | conch_format_infinity(format);
  }
  return conch_json_reject(reader, "expected a number");
}

// 0 on failure.
CONCH_ALWAYS_INLINE uint64_t read_real(conch_json_reader *reader, conch_float_format format) {
  bool negative = look(reader) == '-';
  conch_decimal decimal;
  const char *end = conch_decimal_scan(reader->at + negative, reader->end, '.', true, &decimal);
  if (CONCH_UNLIKELY(!end)) return read_named_number(reader, format);
  reader->at = end;
  return negative * conch_format_sign(format) | conch_decimal_round(&decimal, format);
}

bool conch_json_read_float(conch_json_reader *reader, float *out_value) {
  conch_float_store(read_real(reader, CONCH_BINARY32), out_value);
  return !reader->problem;
}

bool conch_json_read_double(conch_json_reader *reader, double *out_value) {
  uint64_t bits = read_real(reader, CONCH_BINARY64);
  memcpy(out_value, &bits, sizeof bits);
  return !reader->problem;
}

CONCH_ALWAYS_INLINE bool skip_number(conch_json_reader *reader) {
  bool negative = look(reader) == '-';
  conch_decimal unused;
  const char *end = conch_decimal_scan(reader->at + negative, reader->end, '.', true, &unused);
  if (CONCH_UNLIKELY(!end)) return read_named_number(reader, CONCH_BINARY32) != 0;
  reader->at = end;
  return true;
}

// Gives the integer's two's complement, if it is from -most_below to most_above.
CONCH_ALWAYS_INLINE bool read_integer(conch_json_reader *reader, uint64_t most_below,
                                      uint64_t most_above, const char *unfit, uint64_t *out_value) {
  *out_value = 0;
  bool negative = look(reader) == '-';
  uint64_t magnitude = 0;
  const char *first = reader->at + negative;
  const char *end = conch_scan_digits(first, reader->end, &magnitude);
  size_t size = (size_t)(end - first);
  if (size == 0 || (size > 1 && *first == '0') ||
      (end < reader->end && (*end == '.' || (*end | 0x20) == 'e'))) {
    return conch_json_reject(reader, "expected an integer");
  }
  if ((size > 19 && !conch_parse_uint64((conch_text){first, size}, &magnitude)) ||
      magnitude > (negative ? most_below : most_above)) {
    return conch_json_reject(reader, unfit);
  }
  reader->at = end;
  *out_value = negative ? 0 - magnitude : magnitude;
  return true;
}

bool conch_json_read_int64(conch_json_reader *reader, int64_t *out_value) {
  return read_integer(reader, UINT64_C(1) << 63, INT64_MAX, "expected an integer that fits INT64",
                      (uint64_t *)out_value);
}

bool conch_json_read_uint64(conch_json_reader *reader, uint64_t *out_value) {
  return read_integer(reader, 0, UINT64_MAX, "expected an integer that fits UINT64", out_value);
}

bool conch_json_read_bool(conch_json_reader *reader, bool *out_value) {
  look(reader);
  *out_value = take_word(reader, CONCH_TEXT("true"));
  return *out_value || take_word(reader, CONCH_TEXT("false")) ||
         conch_json_reject(reader, "expected true or false");
}

// Any value.

bool conch_json_skip(conch_json_reader *reader) {
  switch (conch_json_peek(reader)) {
  case CONCH_JSON_NUMBER: return skip_number(reader);
  case CONCH_JSON_STRING: return scan_string(reader, "expected a string", NULL);
  case CONCH_JSON_ARRAY:
    conch_json_enter_array(reader);
    while (conch_json_next_item(reader)) {
      char c = look(reader);
      bool number = conch_is_digit(c) | (c == '-');  // spares long arrays a call per item
      if (!(number ? skip_number(reader) : conch_json_skip(reader))) return false;
    }
    return !reader->problem;
  case CONCH_JSON_OBJECT:
    conch_json_enter_object(reader);
    while (next_member(reader, NULL)) conch_json_skip(reader);
    return !reader->problem;
  default:
    return take_word(reader, CONCH_TEXT("null")) || take_word(reader, CONCH_TEXT("true")) ||
           take_word(reader, CONCH_TEXT("false")) || conch_json_reject(reader, "expected a value");
  }
}

bool conch_json_read_raw(conch_json_reader *reader, conch_text *out_text) {
  look(reader);
  const char *first = reader->at;
  bool read = conch_json_skip(reader);
  *out_text = read ? (conch_text){first, (size_t)(reader->at - first)} : (conch_text){0};
  return read;
}

bool conch_json_read_number(conch_json_reader *reader, conch_text *out_text) {
  if (conch_json_peek(reader) != CONCH_JSON_NUMBER) conch_json_reject(reader, "expected a number");
  return conch_json_read_raw(reader, out_text);
}
