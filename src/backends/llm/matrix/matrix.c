// Chooses kernels, and feeds them in an order that suits the caches.
#include "backends/llm/matrix/matrix.h"

#include <string.h>

#include "backends/llm/matrix/kernels/kernels.h"

enum {
  TILE_ROWS = CONCH_MATRIX_TILE_ROWS,
  // Each tile reads the inputs of a batch of tokens again, so they should stay in the second cache.
  BATCH_BYTES = 320 << 10,
  BATCH_LEAST_TOKENS = 64,
  PANEL_LEAST_TOKENS = 12,
};

// NULL stands for plain C.
static const conch_matrix_kernels *choose_kernels(conch_weight_type type, conch_cpu_level level) {
#if defined(__x86_64__)
  if (level < CONCH_CPU_AVX2) return NULL;
  bool is_wide = level >= CONCH_CPU_AVX512;
  if (!conch_layout_of(type).groups) {
    return is_wide ? conch_float_kernels_avx512(type) : conch_float_kernels_avx2(type);
  }
  if (!is_wide) return conch_code_kernels_avx2(type);
  return conch_cpu_has_vnni() ? conch_code_kernels_avx512vnni(type)
                              : conch_code_kernels_avx512(type);
#else
  (void)type, (void)level;
  return NULL;
#endif
}

static size_t input_offset(conch_weight_type type, size_t column) {
  if (!conch_layout_of(type).groups) return column * sizeof(float);
  return column / CONCH_GROUP_VALUES * sizeof(conch_input_group);
}

conch_matrix conch_matrix_plan(conch_weight_type type, size_t rows, size_t columns,
                               conch_cpu_level level) {
  size_t tiles = (rows + TILE_ROWS - 1) / TILE_ROWS;
  size_t tile_bytes = TILE_ROWS * conch_weight_bytes(type, columns);
  return (conch_matrix){
      .type = type,
      .rows = rows,
      .columns = columns,
      .tiles = tiles,
      .bytes = tiles * conch_round_up(tile_bytes, CONCH_MATRIX_ALIGNMENT),
      // An odd number of cache lines spreads the tokens over the cache's sets.
      .input_bytes = conch_round_up(input_offset(type, columns), CONCH_MATRIX_ALIGNMENT) | 64,
      .kernels = choose_kernels(type, level),
  };
}

void conch_matrix_prepare(const conch_matrix *matrix, const float *activations, void *out_input) {
  size_t groups = matrix->columns / CONCH_GROUP_VALUES;
  if (!conch_layout_of(matrix->type).groups) {
    memcpy(out_input, activations, matrix->columns * sizeof(float));
#if defined(__x86_64__)
  } else if (matrix->kernels) {
    conch_input_prepare_avx2(matrix->type, matrix->kernels->sums_in_16_bits, activations, groups,
                             out_input);
#endif
  } else {
    conch_input_prepare_plain(matrix->type, activations, groups, out_input);
  }
}

bool conch_matrix_shares_input(const conch_matrix *a, const conch_matrix *b) {
  conch_weight_layout first = conch_layout_of(a->type), second = conch_layout_of(b->type);
  return a->columns == b->columns && !first.groups == !second.groups &&
         first.centre == second.centre;
}

// Weights that are needed next, asked for bit by bit while the processor is busy with others.
typedef struct lookahead {
  uintptr_t next[CONCH_MANY_TILES];
  size_t lines_per_call;
} lookahead;

static void run_many(const conch_matrix_kernels *kernels, conch_matrix_pass pass, size_t calls,
                     lookahead *ahead) {
  while (calls--) {
    for (int i = 0; i < CONCH_MANY_TILES; i++) {
      for (size_t line = 0; line < ahead->lines_per_call; line++, ahead->next[i] += 64) {
        __builtin_prefetch((const void *)ahead->next[i], 0, 2);
      }
    }
    kernels->many(&pass);
    if (!calls) break;
    pass.inputs += kernels->many_tokens * pass.input_bytes;
    for (int i = 0; i < CONCH_MANY_TILES; i++)
      pass.out[i] += kernels->many_tokens * pass.out_stride;
  }
}

static void run_many_from_panels(const conch_matrix *matrix, conch_matrix_pass pass, size_t calls,
                                 size_t stretch, lookahead *ahead) {
  _Alignas(64) uint8_t panels[CONCH_MANY_TILES][CONCH_PANEL_GROUPS * CONCH_PANEL_GROUP_BYTES];
  for (size_t column = 0; column < matrix->columns; column += stretch) {
    conch_matrix_pass part = pass;
    part.columns = CONCH_MIN(stretch, matrix->columns - column);
    part.inputs += input_offset(matrix->type, column);
    part.resumes = column > 0;
    for (int i = 0; i < CONCH_MANY_TILES; i++) {
      const uint8_t *blocks = pass.tiles[i] + TILE_ROWS * conch_weight_bytes(matrix->type, column);
      matrix->kernels->expand(blocks, part.columns, panels[i]);
      part.tiles[i] = panels[i];
    }
    run_many(matrix->kernels, part, calls, ahead);
  }
}

static size_t parts_of(size_t whole, size_t part) {
  return (whole + part - 1) / part;
}

static bool are_many(const conch_matrix_kernels *kernels, size_t tokens) {
  return tokens >= (kernels->expand ? PANEL_LEAST_TOKENS
                                    : CONCH_MAX(kernels->many_tokens, CONCH_FEW_TOKENS + 1));
}

// Returns how many of the tokens it did.
static size_t multiply_many(const conch_matrix *matrix, conch_matrix_pass pass, size_t tokens) {
  const conch_matrix_kernels *kernels = matrix->kernels;
  size_t calls = tokens / kernels->many_tokens, tile_bytes = matrix->bytes / matrix->tiles;
  lookahead ahead = {.lines_per_call = parts_of(tile_bytes / 64, calls)};
  for (int i = 0; i < CONCH_MANY_TILES; i++) ahead.next[i] = (uintptr_t)pass.tiles[i] + tile_bytes;
  if (kernels->expand) {
    size_t values = conch_weight_block_values(matrix->type), blocks = matrix->columns / values;
    size_t stretches = parts_of(blocks, (size_t)CONCH_PANEL_GROUPS * CONCH_GROUP_VALUES / values);
    ahead.lines_per_call = parts_of(ahead.lines_per_call, stretches);
    run_many_from_panels(matrix, pass, calls, parts_of(blocks, stretches) * values, &ahead);
  } else {
    run_many(kernels, pass, calls, &ahead);
  }
  return calls * kernels->many_tokens;
}

static void multiply_batch(const conch_matrix *matrix, size_t first_tile, size_t tile_count,
                           const uint8_t *inputs, size_t tokens, float *out, size_t out_stride) {
  // A pass takes a tile from each part of the range: memory gives several long streams faster than
  // one.
  size_t streams = are_many(matrix->kernels, tokens) ? CONCH_MANY_TILES : CONCH_PASS_TILES;
  size_t passes = parts_of(tile_count, streams), tile_bytes = matrix->bytes / matrix->tiles;
  const uint8_t *weights = conch_matrix_tile(matrix, first_tile);
  for (size_t step = 0; step < passes; step++) {
    for (size_t done = 0; done < tokens;) {
      conch_matrix_pass pass = {.out_stride = out_stride,
                                .inputs = inputs + done * matrix->input_bytes,
                                .input_bytes = matrix->input_bytes,
                                .columns = matrix->columns};
      for (int i = 0; i < CONCH_PASS_TILES; i++) {
        size_t tile = step + i * passes < tile_count ? step + pass.tile_count++ * passes : step;
        pass.tiles[i] = weights + tile * tile_bytes;
        pass.out[i] = out + done * out_stride + tile * TILE_ROWS;
      }
      size_t count = CONCH_MIN(tokens - done, CONCH_FEW_TOKENS);
      if (are_many(matrix->kernels, tokens - done)) {
        count = multiply_many(matrix, pass, tokens - done);
      } else {
        matrix->kernels->few[count - 1](&pass);
      }
      done += count;
    }
  }
}

void conch_matrix_multiply(const conch_matrix *matrix, size_t first_tile, size_t tile_count,
                           const void *inputs, size_t tokens, float *out, size_t out_stride) {
  if (!matrix->kernels) {
    for (size_t i = 0; i < tile_count; i++) {
      conch_tile_multiply_plain(matrix, conch_matrix_tile(matrix, first_tile + i), inputs, tokens,
                                out + i * TILE_ROWS, out_stride);
    }
    return;
  }
  if (!tokens) return;
  size_t batches =
      parts_of(tokens, CONCH_MAX(BATCH_BYTES / matrix->input_bytes, BATCH_LEAST_TOKENS));
  size_t unit = matrix->kernels->many_tokens, batch = parts_of(tokens, batches * unit) * unit;
  for (size_t done = 0; done < tokens; done += batch) {
    multiply_batch(matrix, first_tile, tile_count,
                   (const uint8_t *)inputs + done * matrix->input_bytes,
                   CONCH_MIN(batch, tokens - done), out + done * out_stride, out_stride);
  }
}
