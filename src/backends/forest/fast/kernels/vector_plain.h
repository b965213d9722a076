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
  // As words, or gcc recognises a blend of bytes and makes it one byte at a time.
  return no ^ (byte_vector)((word_vector)(no ^ yes) & (word_vector)mask);
}

INLINE byte_vector append_bit(byte_vector numbers, lane_mask mask) {
  return doubled(numbers) - mask;
}

INLINE byte_vector look_up(const void *table, unsigned bits, byte_vector indices) {
  if (!bits) return *(const int8_t *)table - (byte_vector){0};
  uint8_t bytes[VECTOR_SIZE];
  memcpy(bytes, &indices, sizeof(bytes));
  for (int i = 0; i < VECTOR_SIZE; i++) bytes[i] = ((const uint8_t *)table)[bytes[i]];
  return load_bytes(bytes);
}
