// What the number readers and printers share, inline for speed. Others use number.h.
//
// Everything is integer arithmetic. To read, up to 19 digits are multiplied by the leading 64 bits
// of the power of ten, which gives the leading 63 or 64 bits of the value, at most a few units low:
//
//   | significand: 24 or 53 bits | rest: 10 bits or more |
//
// That settles the rounding unless the rest is just below a half, where long arithmetic decides.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

#define CONCH_ALWAYS_INLINE static inline __attribute__((always_inline))

typedef unsigned __int128 conch_uint128;

// An IEEE 754 binary format.
typedef struct conch_float_format {
  int fraction_bits, exponent_bits;
} conch_float_format;

#define CONCH_BINARY32 ((conch_float_format){23, 8})
#define CONCH_BINARY64 ((conch_float_format){52, 11})

static inline int conch_format_bias(conch_float_format format) {
  return (1 << (format.exponent_bits - 1)) - 1;
}

static inline uint64_t conch_format_sign(conch_float_format format) {
  return UINT64_C(1) << (format.fraction_bits + format.exponent_bits);
}

static inline uint64_t conch_format_infinity(conch_float_format format) {
  return ((UINT64_C(1) << format.exponent_bits) - 1) << format.fraction_bits;
}

static inline uint64_t conch_format_nan(conch_float_format format) {
  return conch_format_infinity(format) | UINT64_C(1) << (format.fraction_bits - 1);
}

static inline void conch_float_store(uint64_t bits, float *out_value) {
  uint32_t narrow = (uint32_t)bits;
  memcpy(out_value, &narrow, sizeof narrow);
}

// The leading 128 bits, cut off.
typedef struct conch_power_of_ten {
  uint64_t high, low;
} conch_power_of_ten;

enum { CONCH_LEAST_POWER = -342, CONCH_MOST_POWER = 324 };
extern const conch_power_of_ten conch_powers_of_ten[CONCH_MOST_POWER - CONCH_LEAST_POWER + 1];

// floor(log2(10^exponent)), within the table.
static inline int conch_log2_of_power(int exponent) {
  return (exponent * 1741647) >> 19;
}

static inline bool conch_is_digit(char c) {
  return (unsigned char)(c - '0') < 10;
}

// Adds a run of digits to `value`, modulo 2^64, and returns the end of the run.
CONCH_ALWAYS_INLINE const char *conch_scan_digits(const char *at, const char *end,
                                                  uint64_t *value) {
  for (; at < end && conch_is_digit(*at); at++) *value = *value * 10 + (uint64_t)(*at - '0');
  return at;
}

// The same for runs that tend to be long: eight characters a step, with no branch per digit.
CONCH_ALWAYS_INLINE const char *conch_scan_many_digits(const char *at, const char *end,
                                                       uint64_t *value) {
  static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  while (end - at >= 8) {
    uint64_t word;
    memcpy(&word, at, 8);
    word ^= 0x3030303030303030;
    uint64_t others = (word | (word + 0x7676767676767676)) & 0x8080808080808080;
    int count = others ? __builtin_ctzll(others) / 8 : 8;
    word = word << (32 - 4 * count) << (32 - 4 * count);  // zeros in front; 64 at once is undefined
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    *value = *value * scales[count] + (uint32_t)(word * 10000 + (word >> 32));
    at += count;
    if (count < 8) return at;
  }
  return conch_scan_digits(at, end, value);
}

// An unsigned number as it was written: the integer that its digits spell, times 10^exponent.
typedef struct conch_decimal {
  const char *first, *last;  // around the digits, the decimal mark among them
  size_t digit_count;
  uint64_t digits;  // meaningless if there are over 19
  int64_t exponent;
} conch_decimal;

// Adds an exponent such as "e-5" to `exponent`, if there is one, and returns its end.
CONCH_ALWAYS_INLINE const char *conch_scan_exponent(const char *at, const char *end,
                                                    int64_t *exponent) {
  if (end - at < 2 || (*at | 0x20) != 'e') return at;
  bool negative = at[1] == '-';
  const char *first = at + 1 + (negative | (at[1] == '+')), *next = first;
  int64_t value = 0;
  for (; next < end && conch_is_digit(*next); next++) {
    if (value < INT64_C(1) << 56) value = value * 10 + (*next - '0');
  }
  *exponent += negative ? -value : value;
  return next == first ? at : next;
}

// Returns the end of the number, or NULL. JSON allows none of "01", ".5" and "5.".
CONCH_ALWAYS_INLINE const char *conch_decimal_scan(const char *at, const char *end, char point,
                                                   bool as_json, conch_decimal *out_decimal) {
  const char *first = at;
  uint64_t digits = 0;
  at = conch_scan_digits(at, end, &digits);
  int64_t whole = at - first, fraction = 0;
  if (as_json && (whole == 0 || (whole > 1 && *first == '0'))) return NULL;
  if (at < end && *at == point) {
    const char *after_point = at + 1;
    at = conch_scan_many_digits(after_point, end, &digits);
    fraction = at - after_point;
    if (as_json && fraction == 0) return NULL;
  }
  if (whole + fraction == 0) return NULL;
  *out_decimal = (conch_decimal){first, at, (size_t)(whole + fraction), digits, -fraction};
  return conch_scan_exponent(at, end, &out_decimal->exponent);
}

// Whether `decimal` rounds above significand * 2^exponent, which it is known to be near.
bool conch_decimal_rounds_up(const conch_decimal *decimal, uint64_t significand, int exponent);

// Rounds `decimal`, given that it is digits * 10^power, or if `inexact` less than a unit more.
CONCH_ALWAYS_INLINE uint64_t conch_decimal_scale(const conch_decimal *decimal, uint64_t digits,
                                                 int64_t power, bool inexact,
                                                 conch_float_format format) {
  if (digits == 0 || power < CONCH_LEAST_POWER) return 0;
  if (power > 308) return conch_format_infinity(format);
  int zeros = __builtin_clzll(digits);
  uint64_t factor = conch_powers_of_ten[power - CONCH_LEAST_POWER].high;
  uint64_t product = (uint64_t)((conch_uint128)(digits << zeros) * factor >> 64);
  int unit = conch_log2_of_power((int)power) + 1 - zeros;  // the value is product * 2^unit
  int top = 62 + (int)(product >> 63);
  int exponent = unit + top + conch_format_bias(format), dropped = top - format.fraction_bits;
  if (CONCH_UNLIKELY(exponent < 1)) {
    dropped += 1 - exponent;
    exponent = 1;
    if (dropped > 63) return dropped < 66 && conch_decimal_rounds_up(decimal, 0, unit + dropped);
  }
  uint64_t significand = product >> dropped, half = UINT64_C(1) << (dropped - 1);
  uint64_t rest = product & (2 * half - 1);
  // Under one unit is lost with each half of the two factors, and up to 2^zeros with the digits.
  bool up = CONCH_UNLIKELY(half - rest < (inexact ? 18u : 2u))
                ? conch_decimal_rounds_up(decimal, significand, unit + dropped)
                : rest > half;
  uint64_t bits = ((uint64_t)(exponent - 1) << format.fraction_bits) + significand + up;
  return CONCH_MIN(bits, conch_format_infinity(format));
}

uint64_t conch_decimal_round_long(const conch_decimal *decimal, conch_float_format format);

// The bits of the nearest value.
CONCH_ALWAYS_INLINE uint64_t conch_decimal_round(const conch_decimal *decimal,
                                                 conch_float_format format) {
  if (CONCH_UNLIKELY(decimal->digit_count > 19)) return conch_decimal_round_long(decimal, format);
  return conch_decimal_scale(decimal, decimal->digits, decimal->exponent, false, format);
}
