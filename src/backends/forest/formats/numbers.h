// One of a model file's arrays. It holds integers too, which readers keep within 32 bits, so that
// they are exact and safe to cast. Zeroed, it is empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "base/status.h"

typedef struct conch_numbers {
  double *items;
  size_t count, capacity;
} conch_numbers;

// Signed or not.
static inline bool conch_fits_32_bits(int64_t value) {
  return value >= INT32_MIN && value <= UINT32_MAX;
}

// False without memory.
static inline bool conch_numbers_append(conch_numbers *numbers, double value) {
  if (numbers->count == numbers->capacity &&
      !CONCH_GROW(numbers->items, numbers->capacity, numbers->count + 1)) {
    return false;
  }
  numbers->items[numbers->count++] = value;
  return true;
}

static inline conch_status conch_numbers_expect(const conch_numbers *numbers, const char *name,
                                                size_t count) {
  if (numbers->count == count) return CONCH_OK;
  return conch_invalid("%s has %zu values, not %zu", name, numbers->count, count);
}

static inline void conch_numbers_free(conch_numbers *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) conch_free(arrays[i].items);
}
