// lanes.h with AVX2 or AVX-512.
#pragma once

#include <immintrin.h>

// PS_ and PD_ name the intrinsics for a vector of floats and of doubles.
#if LANES == 16
#define PS_(name) _mm512_##name##_ps
#define SIGNS_32_(mask) _mm512_movepi32_mask((__m512i)(mask))
#elif LANES == 8
#define PS_(name) _mm256_##name##_ps
#define SIGNS_32_(mask) _mm256_movemask_ps((__m256)(mask))
#else
#define PS_(name) _mm_##name##_ps
#define SIGNS_32_(mask) _mm_movemask_ps((__m128)(mask))
#endif

#if KERNEL_VECTOR_BYTES == 64
#define PD_(name) _mm512_##name##_pd
#define SIGNS_64_(mask) _mm512_movepi64_mask((__m512i)(mask))
#else
#define PD_(name) _mm256_##name##_pd
#define SIGNS_64_(mask) _mm256_movemask_pd((__m256d)(mask))
#endif

// clang-format off
// A partial vector goes through memory of its own, so that the whole one stays in registers.
#define LANE_FUNCTIONS_(T, M)                                                  \
  FUNCTION v##T splat_v##T(T x) { return x - (v##T){0}; }                      \
  FUNCTION v##T select_v##T(M on, v##T a, v##T b) {                            \
    return (v##T)((on & (M)a) | (~on & (M)b));                                 \
  }                                                                            \
  static __attribute__((noinline, unused))                                     \
  v##T load_part_v##T(const T *from, u32 live) {                               \
    v##T x = splat_v##T(*from);                                                \
    __builtin_memcpy(&x, from, live * sizeof(T));                              \
    return x;                                                                  \
  }                                                                            \
  static __attribute__((noinline, unused))                                     \
  void store_part_v##T(T *to, u32 live, v##T x) {                              \
    __builtin_memcpy(to, &x, live * sizeof(T));                                \
  }                                                                            \
  FUNCTION v##T load_v##T(const T *from, u32 live) {                           \
    if (__builtin_expect(live < LANES, 0)) return load_part_v##T(from, live);  \
    v##T x;                                                                    \
    __builtin_memcpy(&x, from, sizeof(x));                                     \
    return x;                                                                  \
  }                                                                            \
  FUNCTION void store_v##T(T *to, u32 live, v##T x) {                          \
    if (__builtin_expect(live < LANES, 0)) store_part_v##T(to, live, x);       \
    else __builtin_memcpy(to, &x, sizeof(x));                                  \
  }

#define INTEGER_LANE_FUNCTIONS_(T, M)                                          \
  LANE_FUNCTIONS_(T, M)                                                        \
  FUNCTION v##T min_v##T(v##T a, v##T b) { return select_v##T(a < b, a, b); }  \
  FUNCTION v##T max_v##T(v##T a, v##T b) { return select_v##T(a > b, a, b); }

#define REAL_LANE_FUNCTIONS_(T, U, width, INTRINSIC)                           \
  LANE_FUNCTIONS_(T, mask##width)                                              \
  FUNCTION v##T min_v##T(v##T a, v##T b) { return INTRINSIC(min)(a, b); }      \
  FUNCTION v##T max_v##T(v##T a, v##T b) { return INTRINSIC(max)(a, b); }      \
  FUNCTION v##T abs_v##T(v##T x) { return (v##T)((v##U)x & ((U)-1 >> 1)); }    \
  FUNCTION v##T sqrt_v##T(v##T x) { return INTRINSIC(sqrt)(x); }               \
  FUNCTION v##U bits_of_v##T(v##T x) { return (v##U)x; }                       \
  FUNCTION v##T from_bits_v##T(v##U bits) { return (v##T)bits; }               \
  FUNCTION u32 lane_bits_##width(mask##width mask) { return (u32)SIGNS_##width##_(mask); }

INTEGER_LANE_FUNCTIONS_(i32, mask32)
INTEGER_LANE_FUNCTIONS_(u32, mask32)
REAL_LANE_FUNCTIONS_(f32, u32, 32, PS_)
#if defined(LANES_OF_DOUBLES)
INTEGER_LANE_FUNCTIONS_(i64, mask64)
INTEGER_LANE_FUNCTIONS_(u64, mask64)
REAL_LANE_FUNCTIONS_(f64, u64, 64, PD_)
#endif
// clang-format on
