// llm_kernels [TYPE...]: one core's speed on matrices that together outgrow the caches, for each
// type of weights and SIMD level. CONCH_CPU caps the level, and ROW_LENGTH sets the columns.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/llm/matrix/matrix.h"
#include "base/clock.h"

enum { POOL_BYTES = 256 << 20, ROWS = 1536, MOST_TOKENS = 128, MOST_COLUMNS = 8192, TURNS = 25 };

static _Alignas(CONCH_MATRIX_ALIGNMENT) char inputs[MOST_TOKENS * (MOST_COLUMNS * 4 + 64)];
static float out[MOST_TOKENS][ROWS + CONCH_MATRIX_TILE_ROWS], activations[MOST_COLUMNS];

// Nanoseconds for one matrix, in the best turn. Each product reads weights that are not cached.
static double time_product(conch_matrix matrix, char *pool, size_t tokens) {
  static size_t offset;
  size_t count = 1 + (size_t)40e6 / (ROWS * matrix.columns * (tokens + 4));
  double best = 1e18;
  for (int turn = 0; turn < TURNS; turn++) {
    int64_t start = conch_now();
    for (size_t i = 0; i < count; i++, offset += matrix.bytes) {
      if (offset + matrix.bytes > POOL_BYTES) offset = 0;
      matrix.packed = pool + offset;
      conch_matrix_multiply(&matrix, 0, matrix.tiles, inputs, tokens, out[0],
                            CONCH_COUNT_OF(out[0]));
    }
    double time = (double)(conch_now() - start) / (double)count;
    best = CONCH_MIN(best, time);
  }
  return best;
}

static void report(conch_weight_type type, size_t columns, conch_cpu_level level, char *pool) {
  conch_matrix matrix = conch_matrix_plan(type, ROWS, columns, level);
  for (size_t token = 0; token < MOST_TOKENS; token++) {
    conch_matrix_prepare(&matrix, activations, inputs + token * matrix.input_bytes);
  }
  double one = time_product(matrix, pool, 1), four = time_product(matrix, pool, 4);
  double operations = 2.0 * ROWS * (double)columns * MOST_TOKENS;
  printf("| %s | %s | %.1f | %.2f | %.0f |\n", conch_weight_type_name(type),
         conch_cpu_level_name(level), (double)matrix.bytes / one, 4 * one / four,
         operations / time_product(matrix, pool, MOST_TOKENS));
}

int main(int count, char **names) {
  const char *wanted = getenv("ROW_LENGTH");
  size_t columns = wanted ? strtoul(wanted, NULL, 10) : 1024;
  conch_cpu_level best;
  char *pool = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pool == MAP_FAILED || !columns || columns > MOST_COLUMNS || conch_cpu_choose_level(&best))
    return 2;
  madvise(pool, POOL_BYTES, MADV_HUGEPAGE);
  memset(pool, 0x35, POOL_BYTES);  // an ordinary number in every type
  for (size_t i = 0; i < columns; i++) activations[i] = (float)(i * 37 % 101) - 50;

  puts("| Weights | Level | 1 token, GB/s | 4 tokens against 1 | 128 tokens, G operations/s |");
  puts("|---|---|---|---|---|");
  for (uint32_t number = 0; number <= CONCH_WEIGHT_BF16; number++) {
    conch_weight_type type;
    conch_status refusal = conch_weight_type_from_gguf(number, &type);
    bool is_chosen = !refusal && count == 1;
    for (int i = 1; i < count && !refusal; i++)
      is_chosen |= !strcmp(names[i], conch_weight_type_name(type));
    conch_status_free(refusal);
    if (!is_chosen || columns % conch_weight_block_values(type)) continue;
    for (conch_cpu_level level = CONCH_MIN(best, CONCH_CPU_AVX2);
         level <= CONCH_MIN(best, CONCH_CPU_AVX512); level++) {
      report(type, columns, level, pool);
    }
  }
  return 0;
}
