// What AVX2 and AVX-512 spell alike, given `vec` and OF_WIDTH(name) for the intrinsics.
// level_plain.c says what each function means.
#pragma once

#include <stdint.h>

#include "base/macros.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED CONCH_UNROLL

INLINE vec splat(float x) {
  return OF_WIDTH(set1_ps)(x);
}

INLINE vec load(const float *from) {
  return OF_WIDTH(loadu_ps)(from);
}

INLINE void store(float *to, vec x) {
  OF_WIDTH(storeu_ps)(to, x);
}

INLINE vec fused(vec a, vec b, vec c) {
  return OF_WIDTH(fmadd_ps)(a, b, c);
}

INLINE vec lesser(vec a, vec b) {
  return OF_WIDTH(min_ps)(a, b);
}

INLINE vec greater(vec a, vec b) {
  return OF_WIDTH(max_ps)(a, b);
}

INLINE float greatest_of_eight(__m256 x) {
  __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
  __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ps(two, _mm_movehdup_ps(two)));
}
