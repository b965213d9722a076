// SIMDe, with what the language models' kernels need of it and version 0.7 lacks.
#pragma once

#include <math.h>

#include "codec/number.h"
#include "support/simde/immintrin.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
#undef _mm512_fmadd_ps  // SIMDe's rounds twice
static inline simde__m512 _mm512_fmadd_ps(simde__m512 a, simde__m512 b, simde__m512 sum) {
  for (int lane = 0; lane < 16; lane++) sum[lane] = fmaf(a[lane], b[lane], sum[lane]);
  return sum;
}

typedef uint16_t sixteen_shorts __attribute__((vector_size(32)));

#if !defined(_mm512_cvtph_ps)
static inline simde__m512 _mm512_cvtph_ps(simde__m256i halves) {
  simde__m512 values;
  for (int lane = 0; lane < 16; lane++)
    values[lane] = conch_half_to_float(((sixteen_shorts)halves)[lane]);
  return values;
}
#endif

#if !defined(_mm512_cvtps_ph)
static inline simde__m256i _mm512_cvtps_ph(simde__m512 values, int rounding) {
  (void)rounding;
  sixteen_shorts halves;
  for (int lane = 0; lane < 16; lane++) halves[lane] = conch_half_from_double(values[lane]);
  return (simde__m256i)halves;
}
#endif

#undef _mm512_madd_epi16  // SIMDe's alias takes the masked form's arguments
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#if !defined(_mm512_cvtepu16_epi32)
static inline simde__m512i _mm512_cvtepu16_epi32(simde__m256i shorts) {
  typedef uint32_t sixteen_words __attribute__((vector_size(64)));
  return (simde__m512i) __builtin_convertvector((sixteen_shorts)shorts, sixteen_words);
}
#endif
// NOLINTEND(bugprone-reserved-identifier)
