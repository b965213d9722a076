// Appends the chosen lanes of a vector to a list, without a branch.
#pragma once

#include "device/dialect/lanes.h"

// clang-format off
#if LANES == 8
// For each set of lanes, their numbers in rising order, four bits each.
#define PLACED_(set, lane) \
  (((set) >> (lane) & 1u) * (lane) << 4 * __builtin_popcount((set) & ((1 << (lane)) - 1)))
#define ORDER_(set) (PLACED_(set, 1) | PLACED_(set, 2) | PLACED_(set, 3) | PLACED_(set, 4) | \
                     PLACED_(set, 5) | PLACED_(set, 6) | PLACED_(set, 7))
#define ORDERS_4_(set) ORDER_(set), ORDER_((set) + 1), ORDER_((set) + 2), ORDER_((set) + 3)
#define ORDERS_16_(set) \
  ORDERS_4_(set), ORDERS_4_((set) + 4), ORDERS_4_((set) + 8), ORDERS_4_((set) + 12)
#define ORDERS_64_(set) \
  ORDERS_16_(set), ORDERS_16_((set) + 16), ORDERS_16_((set) + 32), ORDERS_16_((set) + 48)
TABLE u32 lane_orders_[256] = {ORDERS_64_(0), ORDERS_64_(64), ORDERS_64_(128), ORDERS_64_(192)};
#endif
// clang-format on

// The bits of the first `count` lanes, or of all if there are fewer.
FUNCTION u32 first_lanes(u32 count) {
  return (1u << min_u32(count, LANES)) - 1;
}

FUNCTION u32 count_lanes(u32 chosen) {
  return LANES == 1 ? chosen : count_bits(chosen);
}

// Writes the lanes whose bits are set in `chosen` to `to`, and returns how many they are. With more
// than one lane it writes a whole vector, whose rest is arbitrary.
FUNCTION u32 append_vu32(GLOBAL u32 *to, u32 chosen, vu32 x) {
#if LANES == 1
  if (chosen) *to = x;
#elif LANES == 16
  store_vu32(to, LANES, (vu32)_mm512_maskz_compress_epi32((__mmask16)chosen, (__m512i)x));
#elif LANES == 8
  vu32 order = splat_vu32(lane_orders_[chosen]) >> 4 * lane_numbers();
  store_vu32(to, LANES, (vu32)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)order));
#else
#error "append_vu32 is not written for this count of lanes"
#endif
  return count_lanes(chosen);
}
