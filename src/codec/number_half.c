// The two 16-bit float formats.
#include "codec/decimal.h"
#include "codec/number.h"

#define HALF ((conch_float_format){10, 5})
#define BFLOAT16 ((conch_float_format){7, 8})

static uint16_t narrow(double value, conch_float_format format) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t sign = bits >> 63 << 15, magnitude = bits << 1 >> 1;
  if (magnitude > conch_format_infinity(CONCH_BINARY64)) return (uint16_t)conch_format_nan(format);

  int exponent = (int)(magnitude >> 52) - 1023 + conch_format_bias(format);
  int dropped = 52 - format.fraction_bits + CONCH_MAX(1 - exponent, 0);
  if (dropped > 53) return (uint16_t)sign;
  uint64_t significand = (bits << 12 >> 12) | UINT64_C(1) << 52;
  uint64_t under_half = (UINT64_C(1) << (dropped - 1)) - 1;
  uint64_t rounded = (significand + under_half + (significand >> dropped & 1)) >> dropped;
  // The hidden bit, and any carry, add to the exponent.
  rounded += (uint64_t)CONCH_MAX(exponent - 1, 0) << format.fraction_bits;
  return (uint16_t)(sign | CONCH_MIN(rounded, conch_format_infinity(format)));
}

uint16_t conch_half_from_double(double value) {
  return narrow(value, HALF);
}

uint16_t conch_bfloat16_from_double(double value) {
  return narrow(value, BFLOAT16);
}

float conch_half_to_float(uint16_t half) {
  uint32_t sign = (uint32_t)(half >> 15) << 31, magnitude = half & 0x7fffu;
  float value;
  if (magnitude < 0x400) {
    value = (float)magnitude * 0x1p-24f;
    return sign ? -value : value;
  }
  uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  conch_float_store(sign | ((magnitude << 13) + (rebias << 23)), &value);
  return value;
}

float conch_bfloat16_to_float(uint16_t bfloat16) {
  float value;
  conch_float_store((uint32_t)bfloat16 << 16, &value);
  return value;
}
