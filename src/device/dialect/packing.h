// Packs the lanes that have work into a list, so that a costly step runs on full vectors.
//
// The list is a thread's own array, with LANES places to spare. `bits` is from lane_bits_32.
// It does not work with LANES_OF_DOUBLES.
#pragma once

#include "device/dialect/rows.h"

#if LANES == 1
// clang-format off
FUNCTION vf32 load_own_vf32(const f32 *from) { return *from; }
FUNCTION void store_own_vf32(f32 *to, vf32 x) { *to = x; }
FUNCTION vf32 permute_vf32(vf32 x, vu32 from) { (void)from; return x; }
FUNCTION vu32 packing_of(u32 bits) { (void)bits; return 0; }
FUNCTION vu32 unpacking_of(u32 bits) { (void)bits; return 0; }
// clang-format on
#else
FUNCTION vf32 load_own_vf32(const f32 *from) {
  return load_vf32(from, LANES);
}

FUNCTION void store_own_vf32(f32 *to, vf32 x) {
  store_vf32(to, LANES, x);
}

FUNCTION vf32 permute_vf32(vf32 x, vu32 from) {
  return from_bits_vf32(permute_vu32(bits_of_vf32(x), from));
}

#if LANES == 8
// For each set of lanes, a byte for each lane: where it comes from when packing, and unpacking.
// clang-format off
#define BELOW_(bits, lane) ((u64)__builtin_popcount((bits) & ((1u << (lane)) - 1)))
#define PACKED_(bits, lane) ((u64)(((bits) >> (lane) & 1) * (lane)) << 8 * BELOW_(bits, lane))
#define UNPACKED_(bits, lane) (BELOW_(bits, lane) << 8 * (lane))
#define SET_(f, b) f(b, 1) | f(b, 2) | f(b, 3) | f(b, 4) | f(b, 5) | f(b, 6) | f(b, 7)
#define SETS_4_(f, b) SET_(f, b), SET_(f, (b) + 1), SET_(f, (b) + 2), SET_(f, (b) + 3)
#define SETS_16_(f, b) SETS_4_(f, b), SETS_4_(f, (b) + 4), SETS_4_(f, (b) + 8), SETS_4_(f, (b) + 12)
#define SETS_64_(f, b) \
  SETS_16_(f, b), SETS_16_(f, (b) + 16), SETS_16_(f, (b) + 32), SETS_16_(f, (b) + 48)
#define SETS_(f) {SETS_64_(f, 0), SETS_64_(f, 64), SETS_64_(f, 128), SETS_64_(f, 192)}
TABLE u64 packing_[256] = SETS_(PACKED_);
TABLE u64 unpacking_[256] = SETS_(UNPACKED_);
// clang-format on

FUNCTION vu32 lanes_of_bytes_(const u64 *bytes) {
  return (vu32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
}
#endif

// For permute_vf32: brings the lanes in `bits` to the front.
FUNCTION vu32 packing_of(u32 bits) {
#if LANES == 8
  return lanes_of_bytes_(&packing_[bits]);
#else
  return (vu32)_mm512_maskz_compress_epi32((__mmask16)bits, (__m512i)lane_numbers());
#endif
}

// The reverse. The other lanes get one of the front's values, or the one after them.
FUNCTION vu32 unpacking_of(u32 bits) {
#if LANES == 8
  return lanes_of_bytes_(&unpacking_[bits]);
#else
  return (vu32)_mm512_maskz_expand_epi32((__mmask16)bits, (__m512i)lane_numbers());
#endif
}
#endif
