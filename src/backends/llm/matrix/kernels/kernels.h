// What each SIMD level offers for each type of weights.
//
// With floats, an output is a chain of fused multiply-adds from the first column to the last. With
// codes, each group (or half group, in Q6_K) gives an exact integer, and then:
//
//   sum = fma(integer * weights' scale, input's scale, sum)
//   sum = fma(minimum + centre * weights' scale, input's total, sum)    if the type has minima
#pragma once

#include "backends/llm/matrix/kernels/input.h"

enum {
  CONCH_PASS_TILES = 4,  // at most
  CONCH_MANY_TILES = 2,  // at most, in a pass of many tokens
  CONCH_FEW_TOKENS = 4,
  // A panel holds some columns of a tile with a byte for each code and floats for scales, so that
  // many tokens share the work of unpacking. A group is its quads and two lines of scales or
  // minima.
  CONCH_PANEL_GROUP_BYTES = (CONCH_GROUP_QUADS + 2) * CONCH_LINE_BYTES,
  CONCH_PANEL_GROUPS = 18,
  CONCH_PREFETCH_BYTES = 512,
};

// One call of a kernel.
typedef struct conch_matrix_pass {
  int tile_count;  // the tiles beyond repeat the first, so a kernel may do them all at once
  const uint8_t *tiles[CONCH_PASS_TILES];
  float *out[CONCH_PASS_TILES];
  size_t out_stride;
  const uint8_t *inputs;
  size_t input_bytes;
  size_t columns;
  bool resumes;  // for panels: `out` holds the sums over earlier columns
} conch_matrix_pass;

typedef void conch_matrix_kernel(const conch_matrix_pass *pass);

typedef struct conch_matrix_kernels {
  bool sums_in_16_bits;
  conch_matrix_kernel *few[CONCH_FEW_TOKENS];  // for 1, 2... tokens
  conch_matrix_kernel *many;
  size_t many_tokens;
  // If set, `many` reads panels, which this makes from a tile's blocks.
  void (*expand)(const uint8_t *blocks, size_t columns, uint8_t *panel);
} conch_matrix_kernels;

const conch_matrix_kernels *conch_float_kernels_avx2(conch_weight_type type);
const conch_matrix_kernels *conch_code_kernels_avx2(conch_weight_type type);
const conch_matrix_kernels *conch_float_kernels_avx512(conch_weight_type type);
const conch_matrix_kernels *conch_code_kernels_avx512(conch_weight_type type);
const conch_matrix_kernels *conch_code_kernels_avx512vnni(conch_weight_type type);

// AVX-512 uses this too.
void conch_input_prepare_avx2(conch_weight_type type, bool sums_in_16_bits,
                              const float *activations, size_t groups, conch_input_group *out);

// The plain C version, which the others must equal.
void conch_input_prepare_plain(conch_weight_type type, const float *activations, size_t groups,
                               conch_input_group *out);
void conch_tile_multiply_plain(const conch_matrix *matrix, const uint8_t *tile,
                               const uint8_t *inputs, size_t tokens, float *out, size_t out_stride);
