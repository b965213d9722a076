#include <immintrin.h>

typedef __m512 vec;
enum { LANES = 16, SUM_GROUPS = 24 };
#define OF_WIDTH(name) _mm512_##name

#include "backends/llm/stateful/kernels/x86.h"

INLINE vec load_halves(const uint16_t *from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

INLINE void store_halves(uint16_t *to, vec x) {
  _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE float greatest_lane(vec x) {
  __m256 upper = _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1));
  return greatest_of_eight(_mm256_max_ps(_mm512_castps512_ps256(x), upper));
}

INLINE vec zero_where_below(vec x, vec limit, vec value) {
  return _mm512_mask_mov_ps(value, _mm512_cmp_ps_mask(x, limit, _CMP_LT_OQ), splat(0));
}

INLINE vec low_bits_as_exponent(vec x) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}

#include "backends/llm/stateful/kernels/attention.h"

const conch_decoder_kernels conch_decoder_kernels_avx512 = ALL_KERNELS;
