#include "backends/trigger/tokens.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"
#include "codec/number.h"

enum { LONGEST_WORD = 255 };

conch_status conch_fail_at(int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  conch_status status = conch_vfail(CONCH_INVALID_ARGUMENT, format, arguments);
  va_end(arguments);
  return conch_status_wrap(status, "line %d", line);
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_';
}

static size_t measure_number(conch_text rest) {
  size_t size = 1;
  for (; size < rest.size; size++) {
    char c = rest.data[size];
    bool signs_exponent = (c == '-' || c == '+') && (rest.data[size - 1] | 0x20) == 'e';
    if (!is_digit(c) && !is_letter(c) && c != '.' && !signs_exponent) break;
  }
  return size;
}

static conch_status measure_string(conch_text rest, conch_token *token) {
  size_t size = 1;
  while (size < rest.size && rest.data[size] != rest.data[0] && (uint8_t)rest.data[size] >= ' ')
    size++;
  if (size == rest.size || rest.data[size] != rest.data[0])
    return conch_fail_at(token->line, "a quote is not closed");
  token->kind = CONCH_TOKEN_STRING;
  token->text.size = size + 1;
  return CONCH_OK;
}

static conch_status refuse_character(conch_text rest, int line) {
  if ((uint8_t)rest.data[0] < 0x80)
    return conch_fail_at(line, "a control character, 0x%02x", rest.data[0]);
  int size = 1;
  while ((size_t)size < rest.size && (rest.data[size] & 0xc0) == 0x80) size++;
  return conch_fail_at(line, "'%.*s' is not ASCII, so it may stand only in a comment or in quotes",
                       size, rest.data);
}

// Gives the token at the start of `rest` its kind and text.
static conch_status measure(conch_text rest, conch_token *token) {
  char first = rest.data[0], second = rest.size > 1 ? rest.data[1] : '\0';
  token->text = (conch_text){rest.data, 1};
  if (first == '"' || first == '\'') return measure_string(rest, token);
  if (is_digit(first) || (first == '.' && is_digit(second))) {
    token->kind = CONCH_TOKEN_NUMBER;
    token->text.size = measure_number(rest);
  } else if (is_letter(first)) {
    token->kind = CONCH_TOKEN_WORD;
    for (size_t *size = &token->text.size;
         *size < rest.size && (is_letter(rest.data[*size]) || is_digit(rest.data[*size]));) {
      ++*size;
    }
    if (token->text.size > LONGEST_WORD)
      return conch_fail_at(token->line, "a name has at most %d characters", LONGEST_WORD);
  } else if ((uint8_t)first > ' ' && (uint8_t)first < 0x7f) {
    token->kind = CONCH_TOKEN_SYMBOL;
    token->text.size += second == '=' && strchr("<>=!", first);
  } else {
    return refuse_character(rest, token->line);
  }
  return CONCH_OK;
}

// Of the space, comment or line end at the start of `rest`, which `next` is told of.
static size_t measure_gap(conch_text rest, conch_token *next) {
  size_t size = conch_text_starts_with(rest, "\r\n") || conch_text_starts_with(rest, "\xc2\xa0")
                    ? 2
                    : rest.data[0] && strchr(" \t\f\r\n\x1a", rest.data[0]);
  if (rest.data[0] == '#') {
    while (size < rest.size && rest.data[size] != '\n' && rest.data[size] != '\r') size++;
  } else if (rest.data[0] == '\r' || rest.data[0] == '\n') {
    next->line++;
    next->starts_line = true;
  }
  next->spaced |= size > 0;
  return size;
}

conch_status conch_tokenise(conch_text text, conch_arena *arena, conch_phrase *out_phrase) {
  conch_token *tokens = NULL, next = {.line = 1, .starts_line = true};
  size_t count = 0;
  do {
    tokens = conch_arena_extend(arena, tokens, count, sizeof(*tokens));
    if (!tokens) return conch_out_of_memory();
    for (size_t gap; text.size && (gap = measure_gap(text, &next));)
      text = (conch_text){text.data + gap, text.size - gap};
    tokens[count] = next;
    if (count && text.size) {
      CONCH_TRY(measure(text, &tokens[count]));
      text = (conch_text){text.data + tokens[count].text.size, text.size - tokens[count].text.size};
      next = (conch_token){.line = next.line};
    }
  } while (!count++ || tokens[count - 1].kind != CONCH_TOKEN_END);
  *out_phrase = (conch_phrase){tokens + 1, tokens + count - 1};
  return CONCH_OK;
}

// For a token that another language would take.
static const char *hint_for(const conch_token *token) {
  static const struct {
    const char *before, *found, *hint;
  } habits[] = {{NULL, "&", "; write 'and'"},
                {NULL, "AND", "; write 'and'"},
                {NULL, "OR", "; write 'or'"},
                {NULL, "!", "; write 'not'"},
                {"*", "*", "; a power is x^2"},
                {"/", "/", "; a comment starts with '#'"},
                {NULL, "GeV", "; numbers have no units"}};
  if (conch_text_is(token->text, "|") && conch_text_is(token[1].text, "|")) return "; write 'or'";
  if (conch_text_is(token->text, "/") && conch_text_is(token[1].text, "/")) token++;
  for (size_t i = 0; i < CONCH_COUNT_OF(habits); i++) {
    if (conch_text_is(token->text, habits[i].found) &&
        (!habits[i].before || conch_text_is(token[-1].text, habits[i].before))) {
      return habits[i].hint;
    }
  }
  return "";
}

conch_status conch_phrase_refuse(const conch_phrase *phrase, const char *what) {
  if (conch_phrase_ended(phrase)) {
    return conch_fail_at(conch_phrase_line(phrase), "expected %s after '%.*s'", what,
                         CONCH_SHOW(phrase->at[-1].text));
  }
  return conch_fail_at(phrase->at->line, "expected %s, found '%.*s'%s", what,
                       CONCH_SHOW(phrase->at->text), hint_for(phrase->at));
}

conch_status conch_phrase_expect(conch_phrase *phrase, const char *text) {
  if (conch_phrase_take(phrase, text)) return CONCH_OK;
  char quoted[32];
  (void)snprintf(quoted, sizeof(quoted), "'%s'", text);
  return conch_phrase_refuse(phrase, quoted);
}

conch_status conch_phrase_expect_end(const conch_phrase *phrase) {
  if (conch_phrase_ended(phrase)) return CONCH_OK;
  return conch_phrase_refuse(phrase, phrase->at->starts_line ? "a statement, such as 'filter'"
                                                             : "the end of the statement");
}

conch_status conch_phrase_name(conch_phrase *phrase, conch_text *out_name) {
  if (conch_phrase_ended(phrase) || phrase->at->kind != CONCH_TOKEN_WORD)
    return conch_phrase_refuse(phrase, "a name");
  *out_name = phrase->at++->text;
  return CONCH_OK;
}

conch_status conch_phrase_number(conch_phrase *phrase, double *out_number) {
  if (conch_phrase_ended(phrase) || phrase->at->kind != CONCH_TOKEN_NUMBER ||
      !conch_parse_double(phrase->at->text, out_number)) {
    return conch_phrase_refuse(phrase, "a number");
  }
  phrase->at++;
  return CONCH_OK;
}

conch_status conch_phrase_count(conch_phrase *phrase, uint64_t *out_count) {
  if (conch_phrase_ended(phrase) || !conch_parse_uint64(phrase->at->text, out_count))
    return conch_phrase_refuse(phrase, "a whole number");
  phrase->at++;
  return CONCH_OK;
}

conch_status conch_phrase_tensor(conch_phrase *phrase, conch_arena *arena, const char **out_name) {
  conch_text first = {0}, field = CONCH_TEXT("");
  CONCH_TRY(conch_phrase_name(phrase, &first));
  if (conch_phrase_take(phrase, ".")) CONCH_TRY(conch_phrase_name(phrase, &field));
  *out_name = conch_arena_printf(arena, "%.*s%s%.*s", (int)first.size, first.data,
                                 field.size ? "_" : "", (int)field.size, field.data);
  return *out_name ? CONCH_OK : conch_out_of_memory();
}

conch_status conch_phrase_rest(conch_phrase *phrase, conch_arena *arena, conch_text *out_text) {
  if (conch_phrase_ended(phrase)) return conch_phrase_refuse(phrase, "a value");
  conch_bytes text = {0};
  const conch_token *first = phrase->at;
  bool quoted = first + 1 == phrase->end && first->kind == CONCH_TOKEN_STRING;
  do {
    const conch_token *token = phrase->at++;
    if (token != first && token->spaced) conch_bytes_append_char(&text, ' ');
    conch_bytes_append(&text, token->text.data + quoted, token->text.size - 2 * (size_t)quoted);
    // A value goes on in the next line only after a comma, so that a stray line is noticed.
  } while (!conch_phrase_ended(phrase) &&
           (!phrase->at->starts_line || conch_text_is(phrase->at[-1].text, ",")));
  *out_text = conch_arena_copy_text(arena, conch_bytes_text(&text));
  bool failed = text.failed || !out_text->data;
  conch_bytes_clear(&text);
  return failed ? conch_out_of_memory() : conch_phrase_expect_end(phrase);
}

bool conch_phrase_equal(conch_phrase a, conch_phrase b) {
  if (a.end - a.at != b.end - b.at) return false;
  for (; a.at < a.end; a.at++, b.at++) {
    if (!conch_text_equal(a.at->text, b.at->text)) return false;
  }
  return true;
}
