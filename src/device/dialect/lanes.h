// Vectors with one item in each lane: vf32, vi32 and vu32. They have 8 lanes with AVX2 and 16 with
// AVX-512; in plain C and on a device they are scalars. C's operators work on them, and between a
// vector and a scalar of its element's type; `?:`, `!`, `&&` and `||` do not.
//
// A file that defines LANES_OF_DOUBLES before any include gets half the lanes, and with them vf64,
// vi64 and vu64.
//
// A comparison gives a mask32 or a mask64. True is -1 in a vector and 1 in a scalar, so use a mask
// only with &, |, ^, NOT, select_T and the functions named for masks; `mask & 1` counts it.
//
//   splat_T(x)  select_T(mask, a, b)  min_T  max_T  abs_T  sqrt_T  bits_of_T  from_bits_T
//   load_T(from, live)  store_T(to, live, x)    the first `live` lanes; the others load as lane 0
//   gather_T(table, indices)  gather_u8  gather_u16
//   any_32(mask)  lane_bits_32(mask)  lane_numbers()  CONVERT(T, x)  LANE(x, lane)
#pragma once

#include "device/dialect/types.h"

#if !ON_CPU || !defined(KERNEL_VECTOR_BYTES)
#define LANES 1
#elif defined(LANES_OF_DOUBLES)
#define LANES (KERNEL_VECTOR_BYTES / 8)
#else
#define LANES (KERNEL_VECTOR_BYTES / 4)
#endif

#define NOT(mask) ((mask) == 0)

// CONVERT is a cast of each lane. A float must be in the integer's range: clamp it first.
#if LANES == 1
#define VECTOR_OF_(T)
#define CONVERT(T, x) ((T)(x))
#define LANE(x, lane) (*((void)(lane), &(x)))
#else
#define VECTOR_OF_(T) __attribute__((vector_size(LANES * sizeof(T))))
#define CONVERT(T, x) __builtin_convertvector(x, T)
#define LANE(x, lane) ((x)[lane])
#endif

typedef f32 vf32 VECTOR_OF_(f32);
typedef i32 vi32 VECTOR_OF_(i32);
typedef u32 vu32 VECTOR_OF_(u32);
typedef vi32 mask32;
#if defined(LANES_OF_DOUBLES)
typedef f64 vf64 VECTOR_OF_(f64);
typedef i64 vi64 VECTOR_OF_(i64);
typedef u64 vu64 VECTOR_OF_(u64);
typedef vi64 mask64;
#endif

#if LANES == 1
#include "device/dialect/lanes_scalar.h"
#else
#include "device/dialect/lanes_x86.h"
#endif

// clang-format off
#define GATHER_(name, V, T)                              \
  FUNCTION V name(const GLOBAL T *table, vu32 indices) { \
    V values = splat_##V(0);                             \
    UNROLL for (u32 lane = 0; lane < LANES; lane++)      \
      LANE(values, lane) = table[LANE(indices, lane)];   \
    return values;                                       \
  }
GATHER_(gather_vf32, vf32, f32)
GATHER_(gather_vi32, vi32, i32)
GATHER_(gather_vu32, vu32, u32)
GATHER_(gather_u16, vu32, u16)
GATHER_(gather_u8, vu32, u8)
#if defined(LANES_OF_DOUBLES)
GATHER_(gather_vf64, vf64, f64)
FUNCTION bool any_64(mask64 mask) { return lane_bits_64(mask) != 0; }
#endif

FUNCTION bool any_32(mask32 mask) { return lane_bits_32(mask) != 0; }
FUNCTION vi32 abs_vi32(vi32 x) { return max_vi32(x, -x); }
// clang-format on

// 0, 1, 2 and so on.
FUNCTION vu32 lane_numbers(void) {
  vu32 numbers = splat_vu32(0);
  UNROLL for (u32 lane = 0; lane < LANES; lane++) LANE(numbers, lane) = lane;
  return numbers;
}
