// A matrix of weights, packed for speed, and its product with the activations of some tokens.
//
// Nothing here allocates, starts a thread or fails. Any number of threads may work on one matrix at
// once, each on its own rows, tokens or tiles. One output depends only on its row and its token:
// not on the range of tiles, the other tokens or the SIMD level.
#pragma once

#include "backends/llm/matrix/weight_type.h"
#include "base/cpu.h"

enum {
  CONCH_MATRIX_TILE_ROWS = 16,
  CONCH_MATRIX_BEST_TILES = 4,  // ranges of a multiple of this many tiles run fastest
  CONCH_MATRIX_ALIGNMENT = 64,  // of packed weights and of prepared inputs
  CONCH_MATRIX_LAYOUT = 1,      // the version of the packed bytes
};

typedef struct conch_matrix {
  conch_weight_type type;
  size_t rows, columns;  // outputs and inputs
  size_t tiles;          // the last is padded with rows of zeros
  size_t bytes;          // of `packed`: the file's size, but for padding; a multiple of 64
  size_t input_bytes;    // of one token's prepared input; a multiple of 64
  const struct conch_matrix_kernels *kernels;
  // The caller's memory, which it sets. The bytes hold no pointers and are the same at every SIMD
  // level. Any bytes are safe to multiply.
  void *packed;
} conch_matrix;

// Rows as a file has them, at any alignment.
typedef struct conch_matrix_source {
  conch_weight_type type;
  const void *data;
  size_t row_stride;     // bytes from one row to the next
  size_t column_stride;  // 0, or for floats stored transposed the bytes between a row's values
} conch_matrix_source;

// `columns` is a whole number of the type's blocks, and neither size is 0.
conch_matrix conch_matrix_plan(conch_weight_type type, size_t rows, size_t columns,
                               conch_cpu_level level);

// Fills `count` rows from `first_row` on, in any order of calls. The matrix's type is the source's,
// or F32, Q8_0 or Q4_0, to which any source is converted.
void conch_matrix_fill(const conch_matrix *matrix, size_t first_row, size_t count,
                       conch_matrix_source source);
void conch_matrix_read_row(const conch_matrix *matrix, size_t row, float *out);

// Turns one token's `columns` activations into the `input_bytes` that the kernels read. With
// quantised weights they are rounded to 8 bits in blocks of 32. NaN and infinity reach the outputs.
void conch_matrix_prepare(const conch_matrix *matrix, const float *activations, void *out_input);
// Whether an input prepared for one serves the other.
bool conch_matrix_shares_input(const conch_matrix *a, const conch_matrix *b);

// `inputs` holds the tokens' prepared inputs end to end. Sets out[token * out_stride + i] to the
// product with row first_tile * 16 + i, for every i below tile_count * 16, padding included.
// Uses up to 32 KiB of stack.
void conch_matrix_multiply(const conch_matrix *matrix, size_t first_tile, size_t tile_count,
                           const void *inputs, size_t tokens, float *out, size_t out_stride);
