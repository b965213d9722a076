// lanes.h with one lane: plain C, OpenCL and CUDA.
#pragma once

// clang-format off
#define LANE_FUNCTIONS_(T, M)                                                                  \
  FUNCTION T splat_v##T(T x) { return x; }                                                     \
  FUNCTION T select_v##T(M on, T a, T b) { return on ? a : b; }                                \
  FUNCTION T min_v##T(T a, T b) { return min_##T(a, b); }                                      \
  FUNCTION T max_v##T(T a, T b) { return max_##T(a, b); }                                      \
  FUNCTION T load_v##T(const GLOBAL T *from, u32 live) { (void)live; return *from; }           \
  FUNCTION void store_v##T(GLOBAL T *to, u32 live, T x) { (void)live; *to = x; }

#define REAL_LANE_FUNCTIONS_(T, U, width)                                                      \
  FUNCTION T abs_v##T(T x) { return abs_##T(x); }                                              \
  FUNCTION T sqrt_v##T(T x) { return sqrt_##T(x); }                                            \
  FUNCTION U bits_of_v##T(T x) { return bits_of_##T(x); }                                      \
  FUNCTION T from_bits_v##T(U bits) { return from_bits_##T(bits); }                            \
  FUNCTION u32 lane_bits_##width(mask##width mask) { return mask != 0; }

LANE_FUNCTIONS_(f32, mask32)
LANE_FUNCTIONS_(i32, mask32)
LANE_FUNCTIONS_(u32, mask32)
REAL_LANE_FUNCTIONS_(f32, u32, 32)
#if defined(LANES_OF_DOUBLES)
LANE_FUNCTIONS_(f64, mask64)
LANE_FUNCTIONS_(i64, mask64)
LANE_FUNCTIONS_(u64, mask64)
REAL_LANE_FUNCTIONS_(f64, u64, 64)
#endif
// clang-format on
