// A "vector" of one float. This level says what the functions of the others mean.
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "codec/number.h"

#define INLINE static inline
#define UNROLLED
typedef float vec;
// SUM_GROUPS is how many groups of 16 sums fit in the registers.
enum { LANES = 1, SUM_GROUPS = 1 };

INLINE vec splat(float x) {
  return x;
}

INLINE vec load(const float *from) {
  return *from;
}

INLINE void store(float *to, vec x) {
  *to = x;
}

INLINE vec load_halves(const uint16_t *from) {
  return conch_half_to_float(*from);
}

INLINE void store_halves(uint16_t *to, vec x) {
  *to = conch_half_from_double(x);
}

INLINE vec fused(vec a, vec b, vec c) {
  return fmaf(a, b, c);
}

// These two give `b` if either is NaN.
INLINE vec lesser(vec a, vec b) {
  return a < b ? a : b;
}

INLINE vec greater(vec a, vec b) {
  return a > b ? a : b;
}

INLINE float greatest_lane(vec x) {
  return x;
}

INLINE vec zero_where_below(vec x, vec limit, vec value) {
  return x < limit ? 0 : value;
}

INLINE vec low_bits_as_exponent(vec x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof(bits));
  bits <<= 23;
  memcpy(&x, &bits, sizeof(x));
  return x;
}

#include "backends/llm/stateful/kernels/attention.h"

const conch_decoder_kernels conch_decoder_kernels_plain = ALL_KERNELS;
