// UTF-8, strictly: no overlong forms, no surrogates, nothing above U+10FFFF.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

#define CONCH_UTF8_REPLACEMENT "\xef\xbf\xbd"

// The length of the character at `at`, which is before `end`; 0 if it is malformed or cut short.
size_t conch_utf8_length(const char *at, const char *end);
// How many bytes at the start of `text` are whole characters.
size_t conch_utf8_valid_prefix(conch_text text);

static inline bool conch_utf8_is_valid(conch_text text) {
  return conch_utf8_valid_prefix(text) == text.size;
}

// How many characters valid UTF-8 has.
size_t conch_utf8_count(conch_text text);

// Writes up to 4 bytes, and returns the end.
char *conch_utf8_put(char *room, uint32_t code_point);
void conch_utf8_append(conch_bytes *out, uint32_t code_point);
// Appends `text`, with U+FFFD for each byte that is not part of a character.
void conch_utf8_append_repaired(conch_bytes *out, conch_text text);
// Escapes, as \x1b, the bytes of what is not UTF-8 or could steer a terminal or reverse text.
void conch_utf8_append_visible(conch_bytes *out, conch_text text);

// The character that two UTF-16 units stand for, or 0 if they are not a surrogate pair.
static inline uint32_t conch_join_surrogates(uint32_t high, uint32_t low) {
  if (high >> 10 != 0x36 || low >> 10 != 0x37) return 0;
  return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static inline bool conch_is_code_point(uint32_t value) {
  return value < 0xd800 || (value > 0xdfff && value <= 0x10ffff);
}

// Takes `status` and returns it with "line L, column C: " in front, for the place `at` in the text
// that begins at `start`. Columns count characters; LF, CRLF and CR all end a line.
CONCH_MUST_USE conch_status conch_status_locate(conch_status status, const char *start,
                                                const char *at);
