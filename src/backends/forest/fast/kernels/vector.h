// The vector types of one SIMD level, whose header defines VECTOR_SIZE and MOST_PLANE_BITS before
// including this, and then adds what the compiler's own vector operators cannot say:
//
//   count_passed(keys, x)          how many of CONCH_RANK_FAN rising, aligned keys x is not below
//   lane_mask, greater(a, b)       a truth for each byte; signed comparison
//   blend(mask, yes, no)
//   append_bit(numbers, mask)      2 * numbers + mask
//   look_up(table, bits, indices)  a byte for each index, from 2^bits; may read VECTOR_SIZE of them
//
// and, if MOST_PLANE_BITS is not 0:
//
//   UNPACK(kind, a, b)             x86's interleaving of that kind, within each 16 bytes
//   order_for_zips(bytes, size)    moves bytes so that zipping up to `size` ends in their old order
//
// and, if it defines HAS_HEAP_SEARCH, search_heap.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/macros.h"
#include "device/dialect/types.h"

// For functions whose arguments must be constants where they are used.
#define INLINE static inline __attribute__((always_inline))

typedef int8_t byte_vector __attribute__((vector_size(VECTOR_SIZE), may_alias));
typedef uint8_t unsigned_byte_vector __attribute__((vector_size(VECTOR_SIZE)));
typedef uint64_t word_vector __attribute__((vector_size(VECTOR_SIZE), may_alias));
typedef float float_vector __attribute__((vector_size(VECTOR_SIZE), may_alias));
typedef double double_vector __attribute__((vector_size(VECTOR_SIZE), may_alias));

INLINE byte_vector load_bytes(const void *memory) {
  byte_vector bytes;
  memcpy(&bytes, memory, sizeof(bytes));
  return bytes;
}

INLINE byte_vector doubled(byte_vector bytes) {
  return (byte_vector)((unsigned_byte_vector)bytes + (unsigned_byte_vector)bytes);
}
