// Picks in each lane one of 2^N vectors, by the N turns that the lane has taken in a perfect tree.
#pragma once

#include "backends/forest/fast/byte_lanes.h"

// The vectors are consecutive, unless `numbers` names each, times CONCH_COLUMN_UNIT.
typedef struct blend_source {
  const int8_t *vectors;
  bool numbered;
  const uint16_t *numbers;
} blend_source;

// blend_N takes the vectors `stride` apart from `first`. It uses the newest turn last, so the other
// blends need not wait for it.
INLINE byte_vector blend_0(blend_source source, size_t first, size_t stride,
                           const lane_mask *turns) {
  (void)stride, (void)turns;
  size_t start = source.numbered ? (size_t)source.numbers[first] * (VECTOR_SIZE / CONCH_COLUMN_UNIT)
                                 : first * VECTOR_SIZE;
  return *(const byte_vector *)(source.vectors + start);
}

#define DEFINE_BLEND(n, fewer)                                                                  \
  INLINE byte_vector blend_##n(blend_source source, size_t first, size_t stride,                \
                               const lane_mask *turns) {                                        \
    byte_vector left = blend_##fewer(source, first, 2 * stride, turns);                         \
    return blend(turns[fewer], blend_##fewer(source, first + stride, 2 * stride, turns), left); \
  }
DEFINE_BLEND(1, 0)
DEFINE_BLEND(2, 1)
DEFINE_BLEND(3, 2)
DEFINE_BLEND(4, 3)
DEFINE_BLEND(5, 4)
DEFINE_BLEND(6, 5)
DEFINE_BLEND(7, 6)

// A level's number is part of a blend's name, so levels cannot be a loop.
#define FIRST_SIX_LEVELS(step) \
  step(0);                     \
  step(1);                     \
  step(2);                     \
  step(3);                     \
  step(4);                     \
  step(5)
