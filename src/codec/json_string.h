// What JSON's reader and writer both know about strings.
#pragma once

#include <stdint.h>
#include <string.h>

// The characters that have a short escape, and its letters. Writing never needs the slash.
static const char conch_json_escaped[] = "\"\\\b\f\n\r\t/";
static const char conch_json_escape_letters[] = "\"\\bfnrt/";

// Passes the ASCII that stands for itself: all but quotes, backslashes and control characters.
static inline const char *conch_json_skip_plain(const char *at, const char *end) {
  const uint64_t each = 0x0101010101010101;
  for (; end - at >= 8; at += 8) {
    uint64_t word;
    memcpy(&word, at, 8);
    // A byte's top bit is set by a borrow, which can mislead only about later bytes.
    uint64_t stops =
        word | (word - each * ' ') | ((word ^ each * '"') - each) | ((word ^ each * '\\') - each);
    stops &= each * 0x80;
    if (stops) return at + __builtin_ctzll(stops) / 8;
  }
  while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\') at++;
  return at;
}
