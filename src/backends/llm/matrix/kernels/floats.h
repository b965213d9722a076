// Kernels for F32, F16 and BF16, for the level whose vector header comes first.
#pragma once

CONCH_UNFOLDED floats load_weights(conch_weight_type type, const void *from) {
  if (type == CONCH_WEIGHT_F32) return (floats)load_words(from);
  return type == CONCH_WEIGHT_F16 ? load_halves(from) : load_bfloats(from);
}

CONCH_UNFOLDED void multiply_patch(const conch_matrix_pass *pass, patch at,
                                   conch_weight_type type) {
  size_t size = conch_layout_of(type).bits / 8, column_bytes = CONCH_MATRIX_TILE_ROWS * size;
  // Fewer tiles side by side are each read sooner.
  size_t farther = (size_t)CONCH_PREFETCH_BYTES * (PASS_VECTORS / at.vectors - 1);
  floats sums[PASS_VECTORS][FLOAT_TOKENS];
  EACH(v, at.vectors) EACH(t, at.tokens) sums[v][t] = (floats){0};
  _Pragma("GCC unroll 2") for (size_t column = 0; column < pass->columns; column++) {
    size_t offset = column * column_bytes;
    if (at.tokens <= CONCH_FEW_TOKENS) patch_prefetch(pass, at, offset + farther, 1);
    floats weights[PASS_VECTORS];
    EACH(v, at.vectors) weights[v] = load_weights(type, patch_rows(pass, at, v, offset, size));
    EACH(t, at.tokens) {
      floats input = (floats)spread_word(pass->inputs + t * pass->input_bytes + 4 * column);
      EACH(v, at.vectors) sums[v][t] = multiply_add(weights[v], input, sums[v][t]);
    }
  }
  EACH(v, at.vectors) EACH(t, at.tokens) store_words(patch_out(pass, at, v, t), (words)sums[v][t]);
}

// With few tokens memory is the limit, so as many tiles are read side by side as registers allow.
CONCH_UNFOLDED void multiply_floats(const conch_matrix_pass *pass, int tokens,
                                    conch_weight_type type) {
  int vectors = PASS_VECTORS * tokens <= LANES ? PASS_VECTORS : tokens == 2 ? 4 : 2;
  EACH_PATCH(at, pass, vectors, tokens) multiply_patch(pass, at, type);
}

#define FLOAT_KERNELS(name)                                \
  FEW_KERNELS(name, multiply_floats, name)                 \
  KERNEL(name##_many, FLOAT_TOKENS, multiply_floats, name) \
  static const conch_matrix_kernels name##_kernels = {     \
      .few = FEW_OF(name), .many = name##_many, .many_tokens = FLOAT_TOKENS};

FLOAT_KERNELS(F32)
FLOAT_KERNELS(F16)
FLOAT_KERNELS(BF16)

static const conch_matrix_kernels *float_kernels(conch_weight_type type) {
  if (type == CONCH_WEIGHT_F32) return &F32_kernels;
  return type == CONCH_WEIGHT_F16 ? &F16_kernels : &BF16_kernels;
}
