// All of a decoder's arithmetic but its matrices. Every SIMD level gives the same bits: products
// are fused alike, and a sum runs in 16 lanes that are joined in one order. Nothing is read or
// written beyond `count` values, and no alignment is needed.
#pragma once

#include <stdbool.h>

#include "backends/llm/files/shape.h"
#include "base/cpu.h"

enum {
  CONCH_CACHE_GROUP = 16,
  CONCH_ATTENTION_ROWS = 48,
  CONCH_ATTENTION_TILE = 6,  // queries that share each load of the cache
  CONCH_ATTENTION_STRIDE = CONCH_LLM_LARGEST_HEAD + CONCH_CACHE_GROUP,
  // In floats: each query and its output, and the scores of one tile.
  CONCH_ATTENTION_SCRATCH =
      (2 * CONCH_ATTENTION_ROWS + CONCH_ATTENTION_TILE) * CONCH_ATTENTION_STRIDE,
};

// The cache of one KV head. Its width and its positions are padded to whole groups of 16, with
// zeros at first. Keys lie transposed, so that 16 positions' scores are sums down one vector:
//
//   keys    [position / 16][width][position % 16]
//   values  [position][width]
typedef struct conch_head_cache {
  char *keys, *values;
  size_t size, width;  // of a head, and padded
  bool halves;         // FP16, and not FP32
} conch_head_cache;

// Some of the queries that read one KV head. Query r is head r % group of token r / group.
typedef struct conch_attention {
  conch_head_cache cache;  // which holds the tokens themselves already
  float *queries;          // each is replaced by its result
  size_t token_stride, group;
  size_t first, count;  // at most CONCH_ATTENTION_ROWS queries
  size_t position;      // of token 0
  size_t window;        // how many positions a token sees; 0 for all
} conch_attention;

typedef struct conch_decoder_kernels {
  void (*add)(float *sums, const float *terms, size_t count);
  // RMSNorm, or with a bias LayerNorm. `out` may be `values`.
  void (*normalize)(const float *values, const float *factors, const float *bias, float epsilon,
                    size_t count, float *out);
  // Value i is paired with value `pairs` + i, and `turns` has the cosines, then the sines.
  void (*rotate)(float *head, const float *turns, size_t pairs);
  void (*gelu)(float *values, size_t count);
  // Multiplies each value by the SiLU of its gate.
  void (*gate)(float *values, const float *gates, size_t count);
  void (*remember)(const conch_head_cache *cache, size_t position, const float *key,
                   const float *value);
  // A query's result does not depend on which others are computed with it.
  void (*attend)(const conch_attention *attention, float *scratch);
} conch_decoder_kernels;

extern const conch_decoder_kernels conch_decoder_kernels_plain, conch_decoder_kernels_avx2,
    conch_decoder_kernels_avx512;

static inline const conch_decoder_kernels *conch_decoder_kernels_for(conch_cpu_level level) {
#if defined(__x86_64__)
  if (level >= CONCH_CPU_AVX512) return &conch_decoder_kernels_avx512;
  if (level == CONCH_CPU_AVX2) return &conch_decoder_kernels_avx2;
#endif
  (void)level;
  return &conch_decoder_kernels_plain;
}
