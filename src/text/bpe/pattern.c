#include "text/bpe/pattern.h"

#include "base/bytes.h"
#include "text/unicode.h"

// PCRE2's own \s also takes U+180E.
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

static conch_status refuse(conch_text rest) {
  return conch_fail(CONCH_UNSUPPORTED, "'%.2s' is not supported in a pattern",
                    (char[]){rest.data[0], rest.size > 1 ? rest.data[1] : '\0'});
}

// Whether the two libraries disagree on what `rest` starts with.
static bool is_ambiguous(conch_text rest, bool in_class) {
  if (rest.data[0] == '\\') {
    return rest.size > 1 && strchr(in_class ? "wWhHvVQS" : "wWhHvVQbBKG", rest.data[1]);
  }
  if (in_class) return rest.data[0] == '[' || conch_text_starts_with(rest, "&&");
  return conch_text_starts_with(rest, "}+") || conch_text_starts_with(rest, "{,") ||
         conch_text_starts_with(rest, "(*") || conch_text_starts_with(rest, "(?m");
}

// An escape is taken with its braces, as in \p{L}.
static size_t measure_element(conch_text rest) {
  if (rest.data[0] != '\\' || rest.size == 1) return 1;
  bool has_braces = rest.size > 2 && strchr("pPx", rest.data[1]) && rest.data[2] == '{';
  const char *closing = has_braces ? memchr(rest.data, '}', rest.size) : NULL;
  return closing ? (size_t)(closing + 1 - rest.data) : 2;
}

static conch_status translate(conch_text rest, conch_bytes *out) {
  bool in_class = false;
  while (rest.size) {
    if (is_ambiguous(rest, in_class)) return refuse(rest);
    conch_text element = {rest.data, measure_element(rest)};
    rest = (conch_text){rest.data + element.size, rest.size - element.size};
    if (conch_text_is(element, "[")) in_class = true;
    if (conch_text_is(element, "]")) in_class = false;
    if (conch_text_is(element, "\\s")) {
      element = conch_text_of(in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
    } else if (conch_text_is(element, "\\S")) {
      element = CONCH_TEXT("[^" WHITE_SPACE "]");
    }
    conch_bytes_append_text(out, element);
  }
  return conch_bytes_status(out);
}

static conch_status describe_error(conch_code code, int error) {
  if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) {
    return conch_out_of_memory();
  }
  PCRE2_UCHAR message[128];
  pcre2_get_error_message(error, message, sizeof(message));
  return conch_fail(code, "%s", (const char *)message);
}

static conch_status compile(conch_text source, uint32_t options, pcre2_code **out_pattern) {
  int error;
  PCRE2_SIZE offset;
  pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)(source.data ? source.data : ""), source.size,
                                      options | PCRE2_UTF, &error, &offset, NULL);
  if (!pattern) return describe_error(CONCH_INVALID_ARGUMENT, error);
  uint32_t matches_empty = 0;
  pcre2_pattern_info(pattern, PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty) {
    pcre2_code_free(pattern);
    return conch_fail(CONCH_UNSUPPORTED, "a pattern that matches empty text is not supported");
  }
  // Where executable memory is forbidden, the interpreter gives the same matches.
  pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE);
  *out_pattern = pattern;
  return CONCH_OK;
}

conch_status conch_pattern_compile(conch_text source, bool is_literal, pcre2_code **out_pattern) {
  if (is_literal) return compile(source, PCRE2_LITERAL, out_pattern);
  conch_bytes translated = {0};
  conch_status status = translate(source, &translated);
  if (!status) {
    status = compile(conch_bytes_text(&translated),
                     PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, out_pattern);
  }
  conch_bytes_clear(&translated);
  return status;
}

static void *allocate(size_t size, void *arena) {
  return conch_arena_alloc(arena, size);
}

static void leave_to_arena(void *memory, void *arena) {
  (void)memory;
  (void)arena;
}

pcre2_match_data *conch_pattern_create_room(conch_arena *arena) {
  pcre2_general_context *context = pcre2_general_context_create(allocate, leave_to_arena, arena);
  return context ? pcre2_match_data_create(1, context) : NULL;
}

conch_status conch_pattern_find(const pcre2_code *pattern, conch_text text, size_t offset,
                                pcre2_match_data *room, conch_text *out_match) {
  *out_match = (conch_text){text.data + text.size, 0};
  int result = pcre2_match(pattern, (PCRE2_SPTR)text.data, text.size, offset, PCRE2_NO_UTF_CHECK,
                           room, NULL);
  if (result == PCRE2_ERROR_NOMATCH) return CONCH_OK;
  if (result < 0) {
    return conch_status_wrap(describe_error(CONCH_RESOURCE_EXHAUSTED, result),
                             "splitting the text into words");
  }
  const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(room);
  *out_match = conch_text_between(text.data + bounds[0], text.data + bounds[1]);
  return CONCH_OK;
}
