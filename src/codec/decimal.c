// The rare cases of reading a number: many digits, and values next to a rounding boundary.
#include "codec/decimal.h"

// No midpoint between two doubles has more digits than this, so later ones only break a tie.
enum { DECISIVE_DIGITS = 770 };

// Those digits, or the 5^1093 that scales the other side as far, need under 2,700 bits.
typedef struct long_integer {
  uint64_t limbs[48];  // the lowest first; the highest is not 0
  size_t count;
} long_integer;

static void multiply_add(long_integer *number, uint64_t factor, uint64_t carry) {
  for (size_t i = 0; i < number->count; i++) {
    conch_uint128 product = (conch_uint128)number->limbs[i] * factor + carry;
    number->limbs[i] = (uint64_t)product;
    carry = (uint64_t)(product >> 64);
  }
  if (carry) number->limbs[number->count++] = carry;
}

// Multiplies by 5^fives * 2^twos, where those are positive.
static void scale(long_integer *number, int64_t fives, int64_t twos) {
  for (; fives >= 27; fives -= 27) multiply_add(number, UINT64_C(7450580596923828125), 0);
  uint64_t factor = 1;
  for (; fives > 0; fives--) factor *= 5;
  multiply_add(number, factor, 0);
  for (; twos > 0; twos -= 63) multiply_add(number, UINT64_C(1) << CONCH_MIN(twos, 63), 0);
}

static int compare(const long_integer *a, const long_integer *b) {
  if (a->count != b->count) return a->count < b->count ? -1 : 1;
  for (size_t i = a->count; i-- > 0;) {
    if (a->limbs[i] != b->limbs[i]) return a->limbs[i] < b->limbs[i] ? -1 : 1;
  }
  return 0;
}

// Takes the first `most` significant digits. Returns whether any other is not 0.
static bool take_digits(const conch_decimal *decimal, int most, long_integer *out_digits,
                        int64_t *out_exponent) {
  bool inexact = false;
  out_digits->count = 0;
  *out_exponent = decimal->exponent;
  for (const char *at = decimal->first; at < decimal->last; at++) {
    if (!conch_is_digit(*at)) continue;
    if (most > 0) {
      multiply_add(out_digits, 10, (uint64_t)(*at - '0'));
      most -= out_digits->count > 0;
    } else {
      inexact |= *at != '0';
      ++*out_exponent;
    }
  }
  return inexact;
}

bool conch_decimal_rounds_up(const conch_decimal *decimal, uint64_t significand, int exponent) {
  long_integer value, midpoint = {{2 * significand + 1}, 1};
  int64_t tens;
  bool inexact = take_digits(decimal, DECISIVE_DIGITS, &value, &tens);
  int64_t twos = tens - (exponent - 1);
  scale(&value, tens, twos);
  scale(&midpoint, -tens, -twos);
  int order = compare(&value, &midpoint);
  return order > 0 || (order == 0 && (inexact || significand % 2 == 1));
}

uint64_t conch_decimal_round_long(const conch_decimal *decimal, conch_float_format format) {
  long_integer digits;
  int64_t power;
  bool inexact = take_digits(decimal, 19, &digits, &power);
  return digits.count ? conch_decimal_scale(decimal, digits.limbs[0], power, inexact, format) : 0;
}
