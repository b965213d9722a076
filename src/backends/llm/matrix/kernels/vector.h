// What floats.h and codes.h share. A level defines LANES and its own operations around this file.
#pragma once

#include <string.h>

#include "backends/llm/matrix/kernels/kernels.h"

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t integers __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));

enum {
  TILE_VECTORS = CONCH_MATRIX_TILE_ROWS / LANES,
  PASS_VECTORS = CONCH_PASS_TILES * TILE_VECTORS,
};

#define EACH(index, count) CONCH_UNROLL for (int index = 0; index < (count); index++)

// Keeps the compiler from putting off a chain of sums, which would spill its terms.
#if defined(__AVX2__)
#define SETTLE(vector) __asm__ volatile("" : "+v"(vector))
#else
#define SETTLE(vector) (void)(vector)
#endif

// Keeps it from loading what a pointer leads to ahead of a loop, only to spill that too.
#define HIDE(pointer) __asm__ volatile("" : "+r"(pointer))

CONCH_UNFOLDED words load_words(const void *from) {
  words loaded;
  memcpy(&loaded, from, sizeof loaded);
  return loaded;
}

CONCH_UNFOLDED words spread_word(const void *from) {
  uint32_t word;
  memcpy(&word, from, sizeof word);
  return (words){0} + word;
}

CONCH_UNFOLDED void store_words(void *to, words stored) {
  memcpy(to, &stored, sizeof stored);
}

// The part of a pass that fits the registers: `vectors` vectors of rows, from `first_tile` on.
typedef struct patch {
  int first_tile, vectors, tokens;
} patch;

#define EACH_PATCH(at, pass, vectors_, tokens_)                               \
  for (patch at = {0, vectors_, tokens_}; at.first_tile < (pass)->tile_count; \
       at.first_tile += at.vectors / TILE_VECTORS)

CONCH_UNFOLDED float *patch_out(const conch_matrix_pass *pass, patch at, int vector, int token) {
  float *tile = pass->out[at.first_tile + vector / TILE_VECTORS];
  return tile + token * pass->out_stride + vector % TILE_VECTORS * LANES;
}

// Where a vector's rows start among 16 values of `size` bytes that lie `offset` into its tile.
CONCH_UNFOLDED const uint8_t *patch_rows(const conch_matrix_pass *pass, patch at, int vector,
                                         size_t offset, size_t size) {
  const uint8_t *tile = pass->tiles[at.first_tile + vector / TILE_VECTORS];
  return tile + offset + vector % TILE_VECTORS * LANES * size;
}

// Asks for the weights some way after these `bytes`. They may lie beyond the matrix.
CONCH_UNFOLDED void patch_prefetch(const conch_matrix_pass *pass, patch at, size_t offset,
                                   int bytes) {
  EACH(tile, at.vectors / TILE_VECTORS) {
    uintptr_t ahead = (uintptr_t)pass->tiles[at.first_tile + tile] + offset + CONCH_PREFETCH_BYTES;
    EACH(line, (bytes + 63) / 64) __builtin_prefetch((const void *)(ahead + 64 * (size_t)line));
  }
}

#define KERNEL(name, tokens, multiply, type)        \
  static void name(const conch_matrix_pass *pass) { \
    multiply(pass, tokens, CONCH_WEIGHT_##type);    \
  }

#define FEW_KERNELS(name, ...)     \
  KERNEL(name##_1, 1, __VA_ARGS__) \
  KERNEL(name##_2, 2, __VA_ARGS__) \
  KERNEL(name##_3, 3, __VA_ARGS__) \
  KERNEL(name##_4, 4, __VA_ARGS__)
#define FEW_OF(name) \
  { name##_1, name##_2, name##_3, name##_4 }
