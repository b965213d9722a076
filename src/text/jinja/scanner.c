#include "text/jinja/scanner.h"

#include "codec/number.h"
#include "codec/utf8.h"
#include "text/unicode.h"

void conch_jinja_stop_scanning(jinja_scanner *self, conch_status status) {
  if (self->status) {
    conch_status_free(status);
  } else {
    self->status = conch_status_locate(status, self->source.data, self->token.text.data);
  }
  self->token.kind = JINJA_TOKEN_END;
}

static char peek(const jinja_scanner *self, size_t offset) {
  return offset < self->rest.size ? self->rest.data[offset] : '\0';
}

static conch_text take(jinja_scanner *self, size_t size) {
  conch_text taken = {self->rest.data, size};
  self->rest = (conch_text){taken.data + size, self->rest.size - size};
  return taken;
}

static void take_token(jinja_scanner *self, jinja_token_kind kind, size_t size) {
  self->token.kind = kind;
  self->token.text = take(self, size);
}

static bool is_among(char c, const char *characters) {
  return c && strchr(characters, c);
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
  return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

// `sign` is what stood before the tag's end.
static void trim_after_tag(jinja_scanner *self, char sign, bool is_print) {
  if (sign == '-') {
    self->rest = conch_strip_start(self->rest, conch_is_python_space);
  } else if (sign != '+' && !is_print && peek(self, 0) == '\n') {
    take(self, 1);
  }
}

static conch_text trim_before_tag(const jinja_scanner *self, conch_text text) {
  char sign = peek(self, 2);
  if (sign == '-') return conch_strip_end(text, conch_is_python_space);
  if (sign == '+' || peek(self, 1) == '{') return text;
  const char *end = text.data + text.size, *line = end;
  while (line > text.data && line[-1] != '\n') line--;
  bool starts_line = line == self->source.data || line[-1] == '\n';
  if (!starts_line || conch_strip_end(conch_text_between(line, end), conch_is_python_space).size) {
    return text;
  }
  return conch_text_between(text.data, line);
}

static void skip_comment(jinja_scanner *self) {
  const char *end = conch_find_text(self->rest, CONCH_TEXT("#}"));
  if (!end) {
    conch_jinja_stop_scanning(self, conch_invalid("this comment is never closed"));
    return;
  }
  char sign = end > self->rest.data ? end[-1] : '\0';
  take(self, (size_t)(end + 2 - self->rest.data));
  trim_after_tag(self, sign, false);
}

static void scan_outside_tags(jinja_scanner *self) {
  while (self->rest.size && !self->status) {
    size_t size = 0;
    while (size < self->rest.size &&
           !(peek(self, size) == '{' && is_among(peek(self, size + 1), "{%#"))) {
      size++;
    }
    take_token(self, JINJA_TOKEN_TEXT, size);
    if (self->rest.size) self->token.text = trim_before_tag(self, self->token.text);
    if (self->token.text.size) return;
    char kind = peek(self, 1);
    take_token(self, kind == '{' ? JINJA_TOKEN_PRINT : JINJA_TOKEN_STATEMENT,
               2 + is_among(peek(self, 2), "+-"));
    if (kind != '#') {
      self->closing = kind == '{' ? "}}" : "%}";
      return;
    }
    skip_comment(self);
  }
  take_token(self, JINJA_TOKEN_END, 0);
}

static bool scan_closing(jinja_scanner *self) {
  bool is_print = self->closing[0] == '}';
  char sign = peek(self, 0);
  size_t signs = is_among(sign, is_print ? "-" : "+-");
  if (self->open_brackets || peek(self, signs) != self->closing[0] ||
      peek(self, signs + 1) != '}') {
    return false;
  }
  take_token(self, JINJA_TOKEN_CLOSE, signs + 2);
  trim_after_tag(self, sign, is_print);
  self->closing = NULL;
  return true;
}

static size_t pass_digits(const jinja_scanner *self, size_t offset) {
  while (is_digit(peek(self, offset))) offset++;
  return offset;
}

static conch_status scan_number(jinja_scanner *self) {
  size_t whole = pass_digits(self, 0), size = whole;
  if (self->rest.data[-1] != '.') {  // as in `messages.0.role`
    if (peek(self, size) == '.' && is_digit(peek(self, size + 1)))
      size = pass_digits(self, size + 1);
    size_t exponent = size + 1 + is_among(peek(self, size + 1), "+-");
    if (is_among(peek(self, size), "eE") && is_digit(peek(self, exponent))) {
      size = pass_digits(self, exponent);
    }
  }
  take_token(self, JINJA_TOKEN_LITERAL, size);
  conch_value *value = &self->token.value;
  *value = size == whole ? conch_integer_value(0) : conch_float_value(0);
  bool fits = size == whole ? conch_parse_int64(self->token.text, &value->integer)
                            : conch_parse_double(self->token.text, &value->real);
  return fits ? CONCH_OK : conch_fail(CONCH_UNSUPPORTED, "this integer does not fit 64 bits");
}

// Reads up to `most` digits; all of them must be there in base 16. UINT32_MAX if they are not.
static uint32_t take_code(conch_text *rest, size_t most, int base) {
  uint32_t code = 0;
  for (size_t i = 0; i < most; i++) {
    int digit = rest->size ? conch_hex_digit(rest->data[0]) : -1;
    if (digit < 0 || digit >= base) return base == 16 ? UINT32_MAX : code;
    code = code * (uint32_t)base + (uint32_t)digit;
    conch_take_first_character(rest);
  }
  return code;
}

// Reads what follows a backslash, as Python does. Returns the end of what it wrote, or NULL.
static char *unescape(conch_text *rest, char *out) {
  static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
  char c = rest->data[0];
  if (c >= '0' && c <= '7') return conch_utf8_put(out, take_code(rest, 3, 8));
  if (c == 'N' || c & 0x80) return NULL;
  conch_take_first_character(rest);
  if (is_among(c, "xuU")) {
    uint32_t code = take_code(rest, c == 'x' ? 2 : c == 'u' ? 4 : 8, 16);
    return conch_is_code_point(code) ? conch_utf8_put(out, code) : NULL;
  }
  if (is_among(c, letters)) {
    *out++ = meanings[strchr(letters, c) - letters];
  } else if (c != '\n') {
    *out++ = '\\';
    *out++ = c;
  }
  return out;
}

// Strings that stand side by side are one.
static conch_status scan_strings(jinja_scanner *self) {
  conch_text ahead = self->rest;
  while (ahead.size && is_among(ahead.data[0], "'\"")) {
    size_t size = 1;
    while (size < ahead.size && ahead.data[size] != ahead.data[0]) {
      size += 1 + (ahead.data[size] == '\\');
    }
    if (size++ >= ahead.size) return conch_invalid("this string is never closed");
    ahead = (conch_text){ahead.data + size, ahead.size - size};
    ahead = conch_strip_start(ahead, conch_is_python_space);
  }
  take_token(self, JINJA_TOKEN_LITERAL, self->rest.size - ahead.size);
  char *start = conch_arena_alloc(self->arena, self->token.text.size), *out = start, quote = '\0';
  if (!start) return conch_out_of_memory();
  for (conch_text rest = self->token.text; rest.size && out;) {
    char c = *rest.data++;
    rest.size--;
    if (!quote || c == quote) {
      quote = !quote && is_among(c, "'\"") ? c : '\0';
    } else if (c == '\\') {
      out = unescape(&rest, out);
    } else {
      *out++ = c;
    }
  }
  if (!out) return conch_fail(CONCH_UNSUPPORTED, "an escape in this string is not supported");
  self->token.value = conch_string_value(conch_text_between(start, out));
  return CONCH_OK;
}

static conch_status scan_inside_tag(jinja_scanner *self) {
  self->rest = conch_strip_start(self->rest, conch_is_python_space);
  take_token(self, JINJA_TOKEN_END, 0);
  if (self->rest.size == 0 || scan_closing(self)) return CONCH_OK;
  char c = peek(self, 0), second = peek(self, 1);
  if (is_digit(c)) return scan_number(self);
  if (is_among(c, "'\"")) return scan_strings(self);
  if (is_letter(c)) {
    size_t size = 1;
    while (is_letter(peek(self, size)) || is_digit(peek(self, size))) size++;
    take_token(self, JINJA_TOKEN_NAME, size);
    return CONCH_OK;
  }
  bool is_pair = (is_among(c, "=!<>") && second == '=') || (is_among(c, "*/") && second == c);
  if (!is_pair && !is_among(c, "+-*/%~()[]{}<>=.:|,")) return conch_invalid("unexpected character");
  self->open_brackets += is_among(c, "([{");
  self->open_brackets -= self->open_brackets && is_among(c, ")]}");
  take_token(self, JINJA_TOKEN_SYMBOL, 1 + is_pair);
  return CONCH_OK;
}

void conch_jinja_advance(jinja_scanner *self) {
  if (self->status) return;
  if (!self->closing) {
    scan_outside_tags(self);
    return;
  }
  conch_status status = scan_inside_tag(self);
  if (status) conch_jinja_stop_scanning(self, status);
}
