// The exponential and the logarithm that links use. They are made of IEEE additions,
// multiplications and divisions in a fixed order, so every processor and device gives the same
// bits, which libm does not promise. Nothing branches, so loops over them vectorise.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define CONCH_ELEMENTARY static inline __attribute__((always_inline))

// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
#define CONCH_LN2_HIGH 0x1.62e42feep-1
#define CONCH_LN2_LOW 0x1.a39ef35793c76p-33
#define CONCH_LOG2_E 0x1.71547652b82fep0

CONCH_ELEMENTARY uint64_t conch_bits_of(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof(bits));
  return bits;
}

CONCH_ELEMENTARY double conch_double_of(uint64_t bits) {
  double x;
  memcpy(&x, &bits, sizeof(x));
  return x;
}

// Given `?:`, a compiler moves the arithmetic that follows into the branches, where it then dares
// not vectorise it.
CONCH_ELEMENTARY double conch_select(bool condition, double if_true, double if_false) {
  uint64_t mask = -(uint64_t)condition;
  return conch_double_of((conch_bits_of(if_true) & mask) | (conch_bits_of(if_false) & ~mask));
}

// To the nearest, for |x| < 2^51.
CONCH_ELEMENTARY double conch_round_to_integer(double x) {
  return (x + 0x1.8p52) - 0x1.8p52;
}

// For an integer k from -1022 to 1023. The sum leaves the biased exponent in the lowest bits.
CONCH_ELEMENTARY double conch_power_of_two(double k) {
  return conch_double_of(conch_bits_of(k + (0x1p52 + 1023)) << 52);
}

CONCH_ELEMENTARY double conch_clamp(double x, double least, double most) {
  return conch_select(x > most, most, conch_select(x < least, least, x));
}

// (e^r - 1 - r) / r^2 by Taylor's series, up to r^9 / 9!. The terms are paired (Estrin's scheme) so
// that a lone value does not wait for each in turn.
CONCH_ELEMENTARY double conch_exp_series(double r) {
  double r2 = r * r;
  double from2 = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
  double from6 = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
  return from2 + r2 * r2 * from6;
}

// Within 1 ulp. With x = k ln 2 + r and |r| <= (ln 2) / 2, it is 2^k e^r.
CONCH_ELEMENTARY double conch_exp(double x) {
  x = conch_clamp(x, -746, 710);
  double k = conch_round_to_integer(x * CONCH_LOG2_E);
  double high = x - k * CONCH_LN2_HIGH, low = k * CONCH_LN2_LOW;
  double r = high - low, r2 = r * r, r4 = r2 * r2;
  double from10 =
      (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
  double series = 1 + (high + (r2 * (conch_exp_series(r) + r4 * r4 * from10) - low));
  // In two steps, since 2^k itself may be out of range when the result is not.
  double half = conch_round_to_integer(k * 0.5);
  return series * conch_power_of_two(half) * conch_power_of_two(k - half);
}

// The same, shortened for |x| <= 700 and a result that is rounded to float32: within 0.501 ulp.
CONCH_ELEMENTARY double conch_short_exp(double x) {
  double k = conch_round_to_integer(x * CONCH_LOG2_E);
  double r = x - k * (CONCH_LN2_HIGH + CONCH_LN2_LOW);
  return ((1 + r) + r * r * conch_exp_series(r)) * conch_power_of_two(k);
}

// log(1 + u) for u from 0 to 1, within 1 ulp. With 1 + u = 2^k (1 + f) and s = f / (2 + f),
// log(1 + f) = 2 atanh(s) = f - f^2 / 2 + s (f^2 / 2 + 2 s^2 / 3 + 2 s^4 / 5 + ...).
CONCH_ELEMENTARY double conch_log1p(double u) {
  double k = conch_select(u > 0.5, 1, 0);
  double f = (u - k) * (1 - 0.5 * k);
  double s = f / (2 + f), z = s * s, z2 = z * z, z4 = z2 * z2;
  double from3 = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9));
  double from11 = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17));
  double from19 = (2. / 19 + z * (2. / 21)) + z2 * (2. / 23);
  double series = z * ((from3 + z4 * from11) + z4 * z4 * from19), half_square = 0.5 * f * f;
  return k * CONCH_LN2_HIGH +
         (f - (half_square - (s * (half_square + series) + k * CONCH_LN2_LOW)));
}

// log(1 + e^x), without overflow.
CONCH_ELEMENTARY double conch_softplus(double x) {
  return conch_select(x > 0, x, 0) + conch_log1p(conch_exp(-__builtin_fabs(x)));
}
