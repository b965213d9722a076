#pragma once

#include <immintrin.h>

enum { LANES = 8, FLOAT_TOKENS = 6, CODE_TOKENS = 4 };

#include "backends/llm/matrix/kernels/vector.h"

CONCH_UNFOLDED floats multiply_add(floats a, floats b, floats sum) {
  return _mm256_fmadd_ps(a, b, sum);
}

CONCH_UNFOLDED floats load_halves(const void *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

CONCH_UNFOLDED floats load_bfloats(const void *from) {
  __m256i to_upper_halves = _mm256_setr_epi16(-1, 0x0100, -1, 0x0302, -1, 0x0504, -1, 0x0706, -1,
                                              0x0908, -1, 0x0b0a, -1, 0x0d0c, -1, 0x0f0e);
  __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
  return (floats)_mm256_shuffle_epi8(twice, to_upper_halves);
}

CONCH_UNFOLDED shorts multiply_pairs(words codes, words steps) {
  return (shorts)_mm256_maddubs_epi16((__m256i)codes, (__m256i)steps);
}

CONCH_UNFOLDED words widen_sums(shorts sums) {
  return (words)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}
