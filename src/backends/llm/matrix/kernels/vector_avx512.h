#pragma once

#include <immintrin.h>

enum { LANES = 16, FLOAT_TOKENS = 10, CODE_TOKENS = 6 };

#include "backends/llm/matrix/kernels/vector.h"

CONCH_UNFOLDED floats multiply_add(floats a, floats b, floats sum) {
  return _mm512_fmadd_ps(a, b, sum);
}

CONCH_UNFOLDED floats load_halves(const void *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

// The weights are widened, since VDPBF16PS would round the activations to 8 bits of precision.
CONCH_UNFOLDED floats load_bfloats(const void *from) {
  return (floats)((words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16);
}

CONCH_UNFOLDED shorts multiply_pairs(words codes, words steps) {
  return (shorts)_mm512_maddubs_epi16((__m512i)codes, (__m512i)steps);
}

CONCH_UNFOLDED words widen_sums(shorts sums) {
  return (words)_mm512_madd_epi16((__m512i)sums, _mm512_set1_epi16(1));
}
