// Both kinds of AVX-512. With HAS_VBMI, one shuffle reaches 128 entries rather than 16.
#pragma once

#include <immintrin.h>

#define VECTOR_SIZE 64
#define HAS_HEAP_SEARCH
#define MOST_PLANE_BITS (HAS_VBMI ? 8 : 7)
#include "backends/forest/fast/kernels/vector.h"

typedef __mmask64 lane_mask;

INLINE uint32_t count_passed(const float *keys, float x) {
  __mmask16 passed = _mm512_cmp_ps_mask(_mm512_set1_ps(x), _mm512_load_ps(keys), _CMP_GE_OQ);
  return (uint32_t)__builtin_popcount(passed);
}

INLINE __m512 look_up_32_floats(const float *table, __m512i indices) {
  return _mm512_permutex2var_ps(_mm512_load_ps(table), indices, _mm512_load_ps(table + 16));
}

INLINE __m512 look_up_64_floats(const float *table, __m512i indices) {
  return _mm512_mask_blend_ps(_mm512_test_epi32_mask(indices, _mm512_set1_epi32(32)),
                              look_up_32_floats(table, indices),
                              look_up_32_floats(table + 32, indices));
}

INLINE __m512 heap_entries(const float *heap, unsigned level, __m512i places) {
  if (level <= 4) return _mm512_permutexvar_ps(places, _mm512_load_ps(heap + level / 4 * 16));
  if (level == 5) return look_up_32_floats(heap + 32, places);
  if (level == 6) return look_up_64_floats(heap + 64, places);
  return _mm512_mask_blend_ps(_mm512_test_epi32_mask(places, _mm512_set1_epi32(64)),
                              look_up_64_floats(heap + 128, places),
                              look_up_64_floats(heap + 192, places));
}

// The codes of 64 values: a binary search in each lane, in a heap of at most 8 levels. Four vectors
// go together, since each step waits for the last.
INLINE void search_heap(const float *heap, unsigned depth, const float *values, uint32_t nan_code,
                        uint32_t *out_codes) {
  __m512i one = _mm512_set1_epi32(1), places[4] = {one, one, one, one};
  __m512 x[4];
  UNROLL for (size_t i = 0; i < 4; i++) x[i] = _mm512_load_ps(values + 16 * i);
  UNROLL for (unsigned level = 0; level < 8; level++) {
    if (level == depth) break;
    UNROLL for (size_t i = 0; i < 4; i++) {
      __mmask16 passed = _mm512_cmp_ps_mask(x[i], heap_entries(heap, level, places[i]), _CMP_GE_OQ);
      places[i] = _mm512_add_epi32(places[i], places[i]);
      places[i] = _mm512_mask_add_epi32(places[i], passed, places[i], one);
    }
  }
  UNROLL for (size_t i = 0; i < 4; i++) {
    __m512i codes = _mm512_mask_sub_epi32(_mm512_set1_epi32((int32_t)nan_code),
                                          _mm512_cmp_ps_mask(x[i], x[i], _CMP_EQ_OQ), places[i],
                                          _mm512_set1_epi32(1 << depth));
    _mm512_store_si512(out_codes + 16 * i, codes);
  }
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

#define UNPACK(kind, a, b) ((byte_vector)_mm512_unpack##kind((__m512i)(a), (__m512i)(b)))

INLINE byte_vector order_for_zips(byte_vector bytes, size_t size) {
  static const uint32_t quads[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  static const uint16_t pairs[] = {0, 4, 8,  12, 16, 20, 24, 28, 1, 5, 9,  13, 17, 21, 25, 29,
                                   2, 6, 10, 14, 18, 22, 26, 30, 3, 7, 11, 15, 19, 23, 27, 31};
  return (byte_vector)(size == 4
                           ? _mm512_permutexvar_epi32((__m512i)load_bytes(quads), (__m512i)bytes)
                           : _mm512_permutexvar_epi16((__m512i)load_bytes(pairs), (__m512i)bytes));
}
