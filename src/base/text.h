// A view of bytes that someone else owns. It need not end in NUL, nor be valid UTF-8.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct conch_text {
  const char *data;
  size_t size;
} conch_text;

#define CONCH_TEXT(literal) ((conch_text){"" literal, sizeof(literal) - 1})
// The two arguments of "%.*s". Text from users can be any length, so only its start is shown.
#define CONCH_SHOW(text) \
  (int)((text).size < 256 ? (text).size : 256), ((text).data ? (text).data : "")

static inline conch_text conch_text_of(const char *string) {
  return (conch_text){string, string ? strlen(string) : 0};
}

static inline bool conch_text_equal(conch_text a, conch_text b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool conch_text_is(conch_text text, const char *string) {
  return conch_text_equal(text, conch_text_of(string));
}

// These ignore the locale.
int conch_text_compare(conch_text a, conch_text b);
bool conch_text_is_caseless(conch_text text, const char *string);
bool conch_text_starts_with(conch_text text, const char *prefix);
bool conch_text_ends_with(conch_text text, const char *suffix);
// Without the spaces, tabs and line ends at either end.
conch_text conch_text_trim(conch_text text);
// Returns what comes before the first `separator`, or all, and leaves what follows in `rest`.
conch_text conch_text_cut(conch_text *rest, char separator);
// The insertions, deletions, replacements and swaps of neighbours between two names; SIZE_MAX if
// either is long.
size_t conch_text_distance(conch_text a, conch_text b);

// Whatever the locale.
static inline char conch_ascii_lower(char c) {
  return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}
