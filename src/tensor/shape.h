// Shapes: `rank` dimensions, row-major.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONCH_MAX_RANK = 32 };

// False if a dimension is negative, or the elements' bytes could overflow 63 bits.
bool conch_shape_count(const int64_t *shape, size_t rank, int64_t *out_count);

typedef struct conch_shape_text {
  char text[CONCH_MAX_RANK * 21 + 8];
} conch_shape_text;

// "[-1,16]", for messages: conch_shape_show(shape, rank).text
conch_shape_text conch_shape_show(const int64_t *shape, size_t rank);
