// Numbers to and from text, exactly. Neither the locale nor the floating-point mode matters, text
// need not end in NUL, and nothing is allocated.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/text.h"

// The whole text must be decimal digits after an optional sign, and fit. A failure gives 0.
bool conch_parse_int64(conch_text text, int64_t *out_value);
bool conch_parse_uint64(conch_text text, uint64_t *out_value);

// The whole text must be a number such as "-1", "+.5", "2." or "1e-3", or "nan", "inf" or
// "infinity" in any case. It is rounded once, to nearest and ties to even; what is too large
// becomes an infinity. There is one NaN, whatever its sign. On failure the result is 0.
bool conch_parse_float(conch_text text, float *out_value);
bool conch_parse_double(conch_text text, double *out_value);

// These read the longest such number that `text` starts with, and return its length, or 0. `point`
// is the decimal mark: '.' or ','.
size_t conch_scan_float(conch_text text, char point, float *out_value);
size_t conch_scan_double(conch_text text, char point, double *out_value);

// The room that the functions below need; they may scribble on all of it.
enum { CONCH_NUMBER_ROOM = 48 };

// These write at `room`, without a NUL, and return the end.
char *conch_print_int64(char *room, int64_t value);
char *conch_print_uint64(char *room, uint64_t value);
// The fewest digits that read back as `value`, laid out as Python does: "1.0", "0.001", "1e-05",
// "1.5e+16"; and "NaN", "Infinity", "-Infinity". A float also reads back by way of a double.
char *conch_print_float(char *room, float value);
char *conch_print_double(char *room, double value);

// The same, appended.
void conch_append_int64(conch_bytes *bytes, int64_t value);
void conch_append_uint64(conch_bytes *bytes, uint64_t value);
void conch_append_double(conch_bytes *bytes, double value);

typedef struct conch_number_text {
  char text[CONCH_NUMBER_ROOM];
} conch_number_text;

// For messages: conch_double_show(value).text
conch_number_text conch_double_show(double value);
// The same, without the ".0" of a whole number.
conch_number_text conch_double_show_briefly(double value);

// The value of a hexadecimal digit, or -1.
static inline int conch_hex_digit(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

// FP16 and BF16, as their bits. Widening is exact; narrowing rounds once, to nearest even.
float conch_half_to_float(uint16_t half);
uint16_t conch_half_from_double(double value);
float conch_bfloat16_to_float(uint16_t bfloat16);
uint16_t conch_bfloat16_from_double(double value);
