#include <immintrin.h>

typedef __m256 vec;
enum { LANES = 8, SUM_GROUPS = 6 };
#define OF_WIDTH(name) _mm256_##name

#include "backends/llm/stateful/kernels/x86.h"

INLINE vec load_halves(const uint16_t *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

INLINE void store_halves(uint16_t *to, vec x) {
  _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE float greatest_lane(vec x) {
  return greatest_of_eight(x);
}

INLINE vec zero_where_below(vec x, vec limit, vec value) {
  return _mm256_andnot_ps(_mm256_cmp_ps(x, limit, _CMP_LT_OQ), value);
}

INLINE vec low_bits_as_exponent(vec x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

#include "backends/llm/stateful/kernels/attention.h"

const conch_decoder_kernels conch_decoder_kernels_avx2 = ALL_KERNELS;
