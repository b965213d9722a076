#include <immintrin.h>
#include <string.h>

#include "backends/llm/matrix/kernels/kernels.h"

// As integers, so that NaN is the largest.
static inline __m256i larger_magnitudes(__m256i largest, __m256 values) {
  __m256i magnitudes = _mm256_and_si256(_mm256_castps_si256(values), _mm256_set1_epi32(INT32_MAX));
  return _mm256_max_epi32(largest, magnitudes);
}

static inline float largest_magnitude(const float *activations, bool of_pairs_too) {
  __m256i largest = _mm256_setzero_si256();
  CONCH_UNROLL
  for (int i = 0; i < CONCH_GROUP_VALUES; i += 8) {
    __m256 values = _mm256_loadu_ps(activations + i);
    largest = larger_magnitudes(largest, values);
    if (of_pairs_too) {
      largest = larger_magnitudes(largest, _mm256_add_ps(values, _mm256_permute_ps(values, 0xb1)));
    }
  }
  __m128i four =
      _mm_max_epi32(_mm256_castsi256_si128(largest), _mm256_extracti128_si256(largest, 1));
  four = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0x4e));
  return _mm_cvtss_f32(_mm_castsi128_ps(_mm_max_epi32(four, _mm_shuffle_epi32(four, 0xb1))));
}

static inline __m256i steps_of(const float *activations, float inverse) {
  __m256i words[4];
  CONCH_UNROLL
  for (int i = 0; i < 4; i++) {
    __m256 values = _mm256_loadu_ps(activations + 8 * i);
    words[i] = _mm256_cvtps_epi32(_mm256_mul_ps(values, _mm256_set1_ps(inverse)));
  }
  __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]),
                                     _mm256_packs_epi32(words[2], words[3]));
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

void conch_input_prepare_avx2(conch_weight_type type, bool sums_in_16_bits,
                              const float *activations, size_t groups, conch_input_group *out) {
  conch_weight_layout layout = conch_layout_of(type);
  for (; groups--; activations += CONCH_GROUP_VALUES, out++) {
    float largest = largest_magnitude(activations, conch_input_bounds_pairs(layout));
    float inverse = conch_input_set_scale(out, largest);
    __m256i steps = inverse ? steps_of(activations, inverse) : _mm256_setzero_si256();
    _mm256_storeu_si256((__m256i *)out->steps, steps);

    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), steps);
    pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0x4e));
    pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0xb1));
    int32_t halves[2] = {_mm256_extract_epi32(pairs, 0), _mm256_extract_epi32(pairs, 4)};
    int16_t sums[4];
    memcpy(sums, halves, sizeof sums);
    conch_input_set_sums(out, layout, sums_in_16_bits, sums);
  }
}
