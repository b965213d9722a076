#pragma once

#include <immintrin.h>

#define VECTOR_SIZE 32
#define MOST_PLANE_BITS 7
#include "backends/forest/fast/kernels/vector.h"

typedef __m256i lane_mask;

INLINE uint32_t count_passed(const float *keys, float x) {
  __m256 all = _mm256_set1_ps(x);
  __m256i low = _mm256_castps_si256(_mm256_cmp_ps(all, _mm256_load_ps(keys), _CMP_GE_OQ));
  __m256i high = _mm256_castps_si256(_mm256_cmp_ps(all, _mm256_load_ps(keys + 8), _CMP_GE_OQ));
  return (uint32_t)__builtin_popcount(_mm256_movemask_epi8(_mm256_packs_epi32(low, high))) / 2;
}

INLINE lane_mask greater(byte_vector a, byte_vector b) {
  return _mm256_cmpgt_epi8((__m256i)a, (__m256i)b);
}

INLINE byte_vector blend(lane_mask mask, byte_vector yes, byte_vector no) {
  return (byte_vector)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, mask);
}

INLINE byte_vector append_bit(byte_vector numbers, lane_mask mask) {
  return doubled(numbers) - (byte_vector)mask;
}

// Good only for blending, which reads each byte's top bit.
INLINE lane_mask has_bit(byte_vector bytes, int bit) {
  return _mm256_slli_epi16((__m256i)bytes, 7 - bit);
}

INLINE byte_vector look_up_16(const uint8_t *table, byte_vector indices) {
  __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
  return (byte_vector)_mm256_shuffle_epi8(entries, (__m256i)indices);
}

#include "backends/forest/fast/kernels/look_up_by_16.h"

#define UNPACK(kind, a, b) ((byte_vector)_mm256_unpack##kind((__m256i)(a), (__m256i)(b)))

INLINE byte_vector order_for_zips(byte_vector bytes, size_t size) {
  static const uint8_t even_pairs_first[] = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
  __m256i ordered = (__m256i)bytes;
  if (size == 8) {
    __m128i pairs = _mm_loadu_si128((const __m128i *)even_pairs_first);
    ordered = _mm256_shuffle_epi8(ordered, _mm256_broadcastsi128_si256(pairs));
  }
  return (byte_vector)_mm256_permutevar8x32_epi32(ordered,
                                                  _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}
