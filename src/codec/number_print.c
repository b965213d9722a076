// Floats are printed by Giulietti's Schubfach method. The interval that rounds to the value is
// scaled by the power of ten that makes its width at least 1 and under 10. It then holds at most
// one multiple of ten, which is the shortest answer, or else one or both of the value's neighbours.
#include "codec/decimal.h"
#include "codec/number.h"

// The eight digits of `value`, each a byte from 0 to 9, in the order of text.
static inline uint64_t spread_digits(uint32_t value) {
  uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
  uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
  uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
  return tens | (twos - 10 * tens) << 8;
}

static inline char *put_digits(char *room, uint64_t digits, int count) {
  digits |= 0x3030303030303030;
  memcpy(room, &digits, 8);
  return room + count;
}

static inline char *put_leading_digits(char *room, uint32_t value) {
  uint64_t digits = spread_digits(value);
  int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
  return put_digits(room, digits >> 8 * zeros, 8 - zeros);
}

CONCH_ALWAYS_INLINE char *put_integer(char *room, uint64_t value) {
  const uint64_t group = 100000000;
  if (value < group) return put_leading_digits(room, (uint32_t)value);
  uint64_t upper = value / group;
  if (upper < group) {
    room = put_leading_digits(room, (uint32_t)upper);
  } else {
    room = put_leading_digits(room, (uint32_t)(upper / group));
    room = put_digits(room, spread_digits((uint32_t)(upper % group)), 8);
  }
  return put_digits(room, spread_digits((uint32_t)(value % group)), 8);
}

char *conch_print_uint64(char *room, uint64_t value) {
  return put_integer(room, value);
}

char *conch_print_int64(char *room, int64_t value) {
  *room = '-';
  return conch_print_uint64(room + (value < 0), value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

// digits * 10^exponent
typedef struct short_decimal {
  uint64_t digits;
  int exponent;
} short_decimal;

// The top 64 bits of the product, made odd if it is inexact, so that comparisons stay exact.
static inline uint64_t multiply_to_odd(conch_uint128 power, uint64_t factor) {
  conch_uint128 product = (power >> 64) * factor + ((conch_uint128)(uint64_t)power * factor >> 64);
  return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

// For significand * 2^exponent. At a power of two the gap below is half the gap above.
CONCH_ALWAYS_INLINE short_decimal shorten(uint64_t significand, int exponent, bool narrow_below) {
  int tens = (exponent * 1262611 - (narrow_below ? 524031 : 0)) >> 22;
  int shift = exponent + conch_log2_of_power(-tens) + 1;
  conch_power_of_ten entry = conch_powers_of_ten[-tens - CONCH_LEAST_POWER];
  conch_uint128 power = ((conch_uint128)entry.high << 64 | entry.low) + 1;

  // In quarters. The interval's ends belong to it when the significand is even.
  uint64_t odd = significand & 1;
  uint64_t lowest = multiply_to_odd(power, (4 * significand - 2 + narrow_below) << shift) + odd;
  uint64_t value = multiply_to_odd(power, 4 * significand << shift);
  uint64_t highest = multiply_to_odd(power, (4 * significand + 2) << shift) - odd;

  uint64_t below = value / 4, coarse = below / 10;
  bool coarse_down = lowest <= 40 * coarse, coarse_up = 40 * coarse + 40 <= highest;
  if (coarse_down != coarse_up) return (short_decimal){coarse + coarse_up, tens + 1};
  bool down = lowest <= 4 * below, up = 4 * below + 4 <= highest;
  bool nearer_up = value + (below & 1) > 4 * below + 2;
  return (short_decimal){below + (up & (!down | nearer_up)), tens};
}

static inline char *put_exponent(char *room, int exponent) {
  *room++ = 'e';
  *room++ = exponent < 0 ? '-' : '+';
  unsigned size = (unsigned)(exponent < 0 ? -exponent : exponent);
  int count = size < 100 ? 2 : 3;
  return put_digits(room, spread_digits(size) >> 8 * (8 - count), count);
}

// Moves have fixed sizes, which compile to a few instructions; that is what the room is for.
CONCH_ALWAYS_INLINE char *lay_out(char *room, short_decimal decimal) {
  char digits[40];
  memset(digits, '0', sizeof digits);
  int count = (int)(put_integer(digits, decimal.digits) - digits);
  int point = count + decimal.exponent;  // how many digits come before it
  while (count > 1 && digits[count - 1] == '0') count--;
  if (point < -3 || point > 16) {
    room[0] = digits[0];
    room[1] = '.';
    memcpy(room + 2, digits + 1, 16);
    return put_exponent(room + count + (count > 1), point - 1);
  }
  if (point <= 0) {
    memset(room, '0', 8);
    room[1] = '.';
    memcpy(room + 2 - point, digits, 24);
    return room + 2 - point + count;
  }
  memcpy(room, digits, 16);
  room[point] = '.';
  memcpy(room + point + 1, digits + point, 16);
  return room + CONCH_MAX(count, point + 1) + 1;
}

static char *put_text(char *room, conch_text text) {
  return mempcpy(room, text.data, text.size);
}

CONCH_ALWAYS_INLINE char *print(char *room, uint64_t bits, conch_float_format format) {
  uint64_t magnitude = bits & (conch_format_sign(format) - 1);
  if (magnitude > conch_format_infinity(format)) return put_text(room, CONCH_TEXT("NaN"));
  *room = '-';
  room += bits != magnitude;
  if (magnitude == conch_format_infinity(format)) return put_text(room, CONCH_TEXT("Infinity"));
  if (magnitude == 0) return put_text(room, CONCH_TEXT("0.0"));
  // The one float whose shortest form, 7.038531e-26, is misread by way of a double.
  if (format.fraction_bits == 23 && magnitude == 0x15ae43fd) {
    return put_text(room, CONCH_TEXT("7.0385307e-26"));
  }

  uint64_t hidden_bit = UINT64_C(1) << format.fraction_bits, fraction = bits & (hidden_bit - 1);
  int biased = (int)(magnitude >> format.fraction_bits);
  int exponent = CONCH_MAX(biased, 1) - conch_format_bias(format) - format.fraction_bits;
  uint64_t significand = biased ? hidden_bit | fraction : fraction;
  return lay_out(room, shorten(significand, exponent, fraction == 0 && biased > 1));
}

char *conch_print_float(char *room, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return print(room, bits, CONCH_BINARY32);
}

char *conch_print_double(char *room, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return print(room, bits, CONCH_BINARY64);
}

void conch_append_int64(conch_bytes *bytes, int64_t value) {
  char *room = conch_bytes_reserve(bytes, CONCH_NUMBER_ROOM);
  if (room) bytes->size += (size_t)(conch_print_int64(room, value) - room);
}

void conch_append_uint64(conch_bytes *bytes, uint64_t value) {
  char *room = conch_bytes_reserve(bytes, CONCH_NUMBER_ROOM);
  if (room) bytes->size += (size_t)(conch_print_uint64(room, value) - room);
}

void conch_append_double(conch_bytes *bytes, double value) {
  char *room = conch_bytes_reserve(bytes, CONCH_NUMBER_ROOM);
  if (room) bytes->size += (size_t)(conch_print_double(room, value) - room);
}

conch_number_text conch_double_show(double value) {
  conch_number_text shown;
  *conch_print_double(shown.text, value) = '\0';
  return shown;
}

conch_number_text conch_double_show_briefly(double value) {
  conch_number_text shown = conch_double_show(value);
  conch_text text = conch_text_of(shown.text);
  if (conch_text_ends_with(text, ".0")) shown.text[text.size - 2] = '\0';
  return shown;
}
