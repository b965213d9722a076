// Stands in for the compiler's header in the emulated builds of kernels.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef simde__mmask16 __mmask16;  // NOLINT(bugprone-reserved-identifier)
typedef simde__mmask64 __mmask64;  // NOLINT(bugprone-reserved-identifier)

#if !defined(_mm512_mask_expand_ps)               // SIMDe 0.7 lacks it
static inline simde__m512 _mm512_mask_expand_ps(  // NOLINT(bugprone-reserved-identifier)
    simde__m512 others, simde__mmask16 mask, simde__m512 packed) {
  for (int lane = 0, next = 0; lane < 16; lane++) {
    if (mask >> lane & 1) others[lane] = packed[next++];
  }
  return others;
}
#endif

#if !defined(_mm512_maskz_expand_epi32)
static inline simde__m512i _mm512_maskz_expand_epi32(  // NOLINT(bugprone-reserved-identifier)
    simde__mmask16 mask, simde__m512i packed) {
  return (simde__m512i)_mm512_mask_expand_ps((simde__m512){0}, mask, (simde__m512)packed);
}
#endif
