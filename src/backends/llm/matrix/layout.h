// The packed form of each type. Sixteen rows lie side by side in a tile, so that a row is one lane
// of a vector and no sum ever crosses lanes: that is why every SIMD level gives the same bits.
//
// A tile of floats holds, for each column, the 16 rows' values. A quantised tile holds, for each of
// the file's blocks:
//
//   scale    16 halves
//   minimum  16 halves, if the type has one
//   factors  in blocks of 256, 16 small integers for each row: 6 or 8 bits each, as lines
//   codes    for each group of 32 columns, `bits` lines
//
// A line is four bytes of each row. A quad is four neighbouring codes, one to a byte, which is what
// the processor multiplies at once. Quads are spread over lines so that few shifts recover them.
#pragma once

#include "backends/llm/matrix/matrix.h"

#define CONCH_UNFOLDED static inline __attribute__((always_inline))

enum {
  CONCH_GROUP_VALUES = 32,
  CONCH_GROUP_QUADS = 8,
  CONCH_BLOCK_MOST_GROUPS = 8,
  CONCH_BLOCK_FACTORS = 16,
  CONCH_LINE_BYTES = 4 * CONCH_MATRIX_TILE_ROWS,
  CONCH_HALVES_BYTES = 2 * CONCH_MATRIX_TILE_ROWS,
};

typedef struct conch_weight_layout {
  int bits;         // of a code or a float
  int groups;       // in a block; 0 for floats
  int factor_bits;  // 6: eight for the groups' scales, then eight for minima; 8: one per half group
  int centre;       // taken from each code before multiplying, which keeps 16-bit sums in range
  bool has_minimum;
} conch_weight_layout;

CONCH_UNFOLDED conch_weight_layout conch_layout_of(conch_weight_type type) {
  switch (type) {
  case CONCH_WEIGHT_Q8_0: return (conch_weight_layout){8, 1, 0, 128, false};
  case CONCH_WEIGHT_Q4_0: return (conch_weight_layout){4, 1, 0, 8, false};
  case CONCH_WEIGHT_Q4_1: return (conch_weight_layout){4, 1, 0, 0, true};
  case CONCH_WEIGHT_Q5_0: return (conch_weight_layout){5, 1, 0, 16, false};
  case CONCH_WEIGHT_Q5_1: return (conch_weight_layout){5, 1, 0, 16, true};
  case CONCH_WEIGHT_Q4_K: return (conch_weight_layout){4, 8, 6, 0, true};
  case CONCH_WEIGHT_Q5_K: return (conch_weight_layout){5, 8, 6, 16, true};
  case CONCH_WEIGHT_Q6_K: return (conch_weight_layout){6, 8, 8, 32, false};
  case CONCH_WEIGHT_F32: return (conch_weight_layout){32};
  default: return (conch_weight_layout){16};
  }
}

// How many scales a group has, each for an equal part of it.
CONCH_UNFOLDED int conch_layout_parts(conch_weight_layout layout) {
  return layout.factor_bits == 8 ? 2 : 1;
}

// Offsets within a tile's block, and its size.
CONCH_UNFOLDED size_t conch_layout_factors_at(conch_weight_layout layout) {
  return (size_t)CONCH_HALVES_BYTES * (1 + layout.has_minimum);
}

CONCH_UNFOLDED size_t conch_layout_codes_at(conch_weight_layout layout, int group) {
  int lines = layout.factor_bits / 2 + group * layout.bits;
  return conch_layout_factors_at(layout) + (size_t)lines * CONCH_LINE_BYTES;
}

CONCH_UNFOLDED size_t conch_layout_block_bytes(conch_weight_layout layout) {
  if (!layout.groups) return (size_t)CONCH_MATRIX_TILE_ROWS * layout.bits / 8;
  return conch_layout_codes_at(layout, layout.groups);
}

static inline uint8_t *conch_matrix_tile(const conch_matrix *matrix, size_t tile) {
  return (uint8_t *)matrix->packed + tile * (matrix->bytes / matrix->tiles);
}

// Some bits of each byte of a quad: they are (line >> shift) & mask.
typedef struct conch_quad_piece {
  uint8_t line, shift, mask;
} conch_quad_piece;

enum { CONCH_QUAD_PIECES = 3 };

// The mask is 0 where a quad has fewer pieces.
CONCH_UNFOLDED conch_quad_piece conch_piece_of(int bits, int quad, int piece) {
  static const conch_quad_piece fives[3][CONCH_QUAD_PIECES] = {
      {{0, 5, 0x07}, {1, 2, 0x18}},
      {{2, 5, 0x07}, {3, 2, 0x18}},
      {{4, 5, 0x07}, {1, 4, 0x08}, {3, 3, 0x10}}};
  if (bits == 5 && quad >= 5) return fives[quad - 5][piece];
  if (bits == 6 && quad % 4 == 3) {
    return (conch_quad_piece){quad / 4 * 3 + piece, 6 - 2 * piece, 3 << 2 * piece};
  }
  if (piece) return (conch_quad_piece){0};
  if (bits == 4) return (conch_quad_piece){quad / 2, quad % 2 * 4, 0x0f};
  return (conch_quad_piece){bits == 6 ? quad - quad / 4 : quad, 0, (1 << bits) - 1};
}
