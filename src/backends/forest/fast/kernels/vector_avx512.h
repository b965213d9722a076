// Both kinds of AVX-512. With HAS_VBMI, one shuffle reaches 128 entries rather than 16.
#pragma once

#include <immintrin.h>

#define VECTOR_SIZE 64
#define MOST_PLANE_BITS (HAS_VBMI ? 8 : 7)
#include "backends/forest/fast/kernels/vector.h"

typedef __mmask64 lane_mask;

INLINE uint32_t count_passed(const float *keys, float x) {
  __mmask16 passed = _mm512_cmp_ps_mask(_mm512_set1_ps(x), _mm512_load_ps(keys), _CMP_GE_OQ);
  return (uint32_t)__builtin_popcount(passed);
}

INLINE lane_mask greater(byte_vector a, byte_vector b) {
  return _mm512_cmpgt_epi8_mask((__m512i)a, (__m512i)b);
}

INLINE byte_vector blend(lane_mask mask, byte_vector yes, byte_vector no) {
  return (byte_vector)_mm512_mask_blend_epi8(mask, (__m512i)no, (__m512i)yes);
}

INLINE byte_vector append_bit(byte_vector numbers, lane_mask mask) {
  __m512i twice = (__m512i)doubled(numbers);
  return (byte_vector)_mm512_mask_add_epi8(twice, mask, twice, _mm512_set1_epi8(1));
}

INLINE lane_mask has_bit(byte_vector bytes, int bit) {
  return _mm512_test_epi8_mask((__m512i)bytes, _mm512_set1_epi8((char)(1 << bit)));
}

INLINE byte_vector look_up_16(const uint8_t *table, byte_vector indices) {
  __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
  return (byte_vector)_mm512_shuffle_epi8(entries, (__m512i)indices);
}

#if HAS_VBMI
INLINE byte_vector look_up_128(const uint8_t *table, byte_vector indices) {
  return (byte_vector)_mm512_permutex2var_epi8((__m512i)load_bytes(table), (__m512i)indices,
                                               (__m512i)load_bytes(table + 64));
}

INLINE byte_vector look_up(const void *table, unsigned bits, byte_vector indices) {
  const uint8_t *low = table;
  if (bits <= 4) return look_up_16(low, indices);
  if (bits <= 6) {
    return (byte_vector)_mm512_permutexvar_epi8((__m512i)indices, (__m512i)load_bytes(low));
  }
  if (bits == 7) return look_up_128(low, indices);
  return blend(has_bit(indices, 7), look_up_128(low + 128, indices), look_up_128(low, indices));
}
#else
#include "backends/forest/fast/kernels/look_up_by_16.h"
#endif

INLINE byte_vector zip_low(byte_vector a, byte_vector b, size_t size) {
  return (byte_vector)(size == 1   ? _mm512_unpacklo_epi8((__m512i)a, (__m512i)b)
                       : size == 2 ? _mm512_unpacklo_epi16((__m512i)a, (__m512i)b)
                                   : _mm512_unpacklo_epi32((__m512i)a, (__m512i)b));
}

INLINE byte_vector zip_high(byte_vector a, byte_vector b, size_t size) {
  return (byte_vector)(size == 1   ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b)
                       : size == 2 ? _mm512_unpackhi_epi16((__m512i)a, (__m512i)b)
                                   : _mm512_unpackhi_epi32((__m512i)a, (__m512i)b));
}

INLINE byte_vector order_for_zips(byte_vector bytes, size_t size) {
  static const uint32_t quads[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  static const uint16_t pairs[] = {0, 4, 8,  12, 16, 20, 24, 28, 1, 5, 9,  13, 17, 21, 25, 29,
                                   2, 6, 10, 14, 18, 22, 26, 30, 3, 7, 11, 15, 19, 23, 27, 31};
  return (byte_vector)(size == 4
                           ? _mm512_permutexvar_epi32((__m512i)load_bytes(quads), (__m512i)bytes)
                           : _mm512_permutexvar_epi16((__m512i)load_bytes(pairs), (__m512i)bytes));
}
