#include "tensor/shape.h"

#include <inttypes.h>
#include <stdio.h>

bool conch_shape_count(const int64_t *shape, size_t rank, int64_t *out_count) {
  // Zeros are left out of the product, so that any part of an accepted shape is safe to multiply.
  int64_t product = 1;
  bool empty = false;
  for (size_t axis = 0; axis < rank; axis++) {
    if (shape[axis] < 0) return false;
    empty |= shape[axis] == 0;
    if (shape[axis] && __builtin_mul_overflow(product, shape[axis], &product)) return false;
  }
  *out_count = empty ? 0 : product;
  return product <= INT64_MAX / 8;
}

bool conch_shape_equal_but_for_ones(const int64_t *a, size_t a_rank, const int64_t *b,
                                    size_t b_rank) {
  for (size_t i = 0, j = 0;; i++, j++) {
    while (i < a_rank && a[i] == 1) i++;
    while (j < b_rank && b[j] == 1) j++;
    if (i == a_rank || j == b_rank) return i == a_rank && j == b_rank;
    if (a[i] != b[j]) return false;
  }
}

conch_shape_text conch_shape_show(const int64_t *shape, size_t rank) {
  conch_shape_text shown = {"["};
  size_t size = 1;
  for (size_t axis = 0; axis < rank && axis < CONCH_MAX_RANK; axis++) {
    size += (size_t)snprintf(shown.text + size, sizeof(shown.text) - size, "%s%" PRId64,
                             axis ? "," : "", shape[axis]);
  }
  snprintf(shown.text + size, sizeof(shown.text) - size, "%s]",
           rank > CONCH_MAX_RANK ? ",..." : "");
  return shown;
}
