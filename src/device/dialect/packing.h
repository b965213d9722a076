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
FUNCTION void pack_vf32(f32 *to, u32 bits, vf32 x) { (void)bits; *to = x; }
FUNCTION vf32 unpack_vf32(const f32 *from, u32 bits) { (void)bits; return *from; }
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
// A byte for each lane: all ones where its bit is set.
FUNCTION u64 bytes_of_bits_(u32 bits) {
  return _pdep_u64(bits, 0x0101010101010101) * 0xFF;
}

FUNCTION vu32 lanes_of_bytes_(u64 bytes) {
  return (vu32)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((i64)bytes));
}
#endif

// Writes a whole vector, which starts with the lanes in `bits`.
FUNCTION void pack_vf32(f32 *to, u32 bits, vf32 x) {
#if LANES == 8
  x = permute_vf32(x, lanes_of_bytes_(_pext_u64(0x0706050403020100, bytes_of_bits_(bits))));
#else
  x = _mm512_mask_compress_ps(x, (__mmask16)bits, x);
#endif
  store_vf32(to, LANES, x);
}

// The reverse. The other lanes get some value of the LANES that are read.
FUNCTION vf32 unpack_vf32(const f32 *from, u32 bits) {
  vf32 x = load_vf32(from, LANES);
#if LANES == 8
  return permute_vf32(x, lanes_of_bytes_(_pdep_u64(0x0706050403020100, bytes_of_bits_(bits))));
#else
  return _mm512_mask_expand_ps(x, (__mmask16)bits, x);
#endif
}
#endif

FUNCTION mask32 mask_of_bits(u32 bits) {
  return (splat_vu32(bits) >> lane_numbers() & 1u) != 0u;
}
