// Shapes: `rank` dimensions, row-major.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONCH_MAX_RANK = 32 };

// False if a dimension is negative, or the elements' bytes could overflow 63 bits.
bool conch_shape_count(const int64_t *shape, size_t rank, int64_t *out_count);

// Whether the two are equal once their axes of length 1 are left out.
bool conch_shape_equal_but_for_ones(const int64_t *a, size_t a_rank, const int64_t *b,
                                    size_t b_rank);

typedef struct conch_shape_text {
  char text[CONCH_MAX_RANK * 21 + 8];
} conch_shape_text;

// "[-1,16]", for messages: conch_shape_show(shape, rank).text
conch_shape_text conch_shape_show(const int64_t *shape, size_t rank);
