// No intrinsics: the compiler turns these vectors into whatever every processor of its target has.
#pragma once

#define VECTOR_SIZE 16
#define MOST_PLANE_BITS 0
#include "backends/forest/fast/kernels/vector.h"

typedef byte_vector lane_mask;

INLINE uint32_t count_passed(const float *keys, float x) {
  uint32_t count = 0;
  for (int i = 0; i < 16; i++) count += x >= keys[i];
  return count;
}

INLINE lane_mask greater(byte_vector a, byte_vector b) {
  return (lane_mask)(a > b);
}

INLINE byte_vector blend(lane_mask mask, byte_vector yes, byte_vector no) {
  return (mask & yes) | (~mask & no);
}

INLINE byte_vector append_bit(byte_vector numbers, lane_mask mask) {
  return doubled(numbers) - mask;
}

INLINE byte_vector look_up(const void *table, unsigned bits, byte_vector indices) {
  (void)bits;
  byte_vector found = {0};
  UNROLL for (int i = 0; i < VECTOR_SIZE; i++) {
    found[i] = ((const int8_t *)table)[(uint8_t)indices[i]];
  }
  return found;
}
