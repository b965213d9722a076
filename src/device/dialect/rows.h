// Moves data between lanes and rows: a row is a few consecutive floats that belong to one item.
#pragma once

#include "device/dialect/lanes.h"

#if LANES > 1
// Four floats for each of the lanes `lane`, `lane + 4` and so on.
FUNCTION vf32 load_quads_(const f32 *table, const u32 *starts, u32 lane) {
  __m128 first = _mm_loadu_ps(table + starts[lane]);
#if LANES == 4
  return first;
#elif LANES == 8
  return _mm256_set_m128(_mm_loadu_ps(table + starts[lane + 4]), first);
#else
  vf32 quads = _mm512_castps128_ps512(first);
  quads = _mm512_insertf32x4(quads, _mm_loadu_ps(table + starts[lane + 4]), 1);
  quads = _mm512_insertf32x4(quads, _mm_loadu_ps(table + starts[lane + 8]), 2);
  return _mm512_insertf32x4(quads, _mm_loadu_ps(table + starts[lane + 12]), 3);
#endif
}

// Lane l gets lane from[l] of `x`.
FUNCTION vu32 permute_vu32(vu32 x, vu32 from) {
#if LANES == 4
  return (vu32)_mm_permutevar_ps((__m128)x, (__m128i)from);
#elif LANES == 8
  return (vu32)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)from);
#else
  return (vu32)_mm512_permutexvar_epi32((__m512i)from, (__m512i)x);
#endif
}
#endif

// out[k] = gather_vf32(table, starts + k) for k below `count`, several times as fast. `count` is a
// constant, and at least 4.
FUNCTION void gather_rows_vf32(const GLOBAL f32 *table, vu32 starts, u32 count, vf32 *out) {
#if LANES == 1
  UNROLL for (u32 k = 0; k < count; k++) out[k] = table[starts + k];
#else
  u32 each[LANES];
  __builtin_memcpy(each, &starts, sizeof(each));
  __asm__("" : "+m"(each));  // to load an index is cheaper than to extract it
  UNROLL for (u32 next = 0; next < count; next += 4) {
    u32 k = min_u32(next, count - 4);
    vf32 a = load_quads_(table + k, each, 0), b = load_quads_(table + k, each, 1);
    vf32 c = load_quads_(table + k, each, 2), d = load_quads_(table + k, each, 3);
    vf32 ab_low = PS_(unpacklo)(a, b), ab_high = PS_(unpackhi)(a, b);
    vf32 cd_low = PS_(unpacklo)(c, d), cd_high = PS_(unpackhi)(c, d);
    out[k] = PS_(shuffle)(ab_low, cd_low, 0x44);
    out[k + 1] = PS_(shuffle)(ab_low, cd_low, 0xEE);
    out[k + 2] = PS_(shuffle)(ab_high, cd_high, 0x44);
    out[k + 3] = PS_(shuffle)(ab_high, cd_high, 0xEE);
  }
#endif
}

// Asks the CPU's cache for a row that will be read soon. `count` is a constant.
FUNCTION void prefetch_floats(const GLOBAL f32 *row, u32 count) {
#if ON_CPU
  enum { CACHE_LINE = 64 / sizeof(f32) };
  UNROLL for (u32 k = 0; k + 1 < count; k += CACHE_LINE) __builtin_prefetch(row + k);
  __builtin_prefetch(row + count - 1);
#endif
}
