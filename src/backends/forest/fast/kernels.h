// What a plan holds, and the table of kernels that each SIMD level fills from the one source in
// kernels/.
#pragma once

#include "backends/forest/fast/bit_lanes.h"
#include "backends/forest/fast/byte_lanes.h"
#include "backends/forest/fast/crowns.h"
#include "backends/forest/fast/plan.h"
#include "backends/forest/fast/walk.h"

typedef enum conch_kernel_id {
  CONCH_KERNEL_WALK,
  CONCH_KERNEL_BYTE_LANES,
  CONCH_KERNEL_WORD_BIT_LANES,    // masks are 64-bit words
  CONCH_KERNEL_VECTOR_BIT_LANES,  // masks are vectors
  CONCH_KERNEL_COUNT,
} conch_kernel_id;

enum {
  CONCH_BLOCK_ROWS = 512,  // the most that lanes take
  CONCH_WORD_ROWS = 64,
  CONCH_BYTE_LANES_ROWS = 256,
  CONCH_WALK_ROWS = 8192,
};

// The rows of one call to a kernel.
typedef struct conch_forest_block {
  const void *rows;
  size_t row_count;  // at least 1
  bool rows_are_float64;
  void *out_margins;
  void *scratch;      // aligned to CONCH_ALIGNMENT
  size_t rows_after;  // in the same batch
} conch_forest_block;

static inline conch_forest_block conch_forest_block_part(const conch_forest *forest,
                                                         const conch_forest_block *whole,
                                                         size_t first_row, size_t row_count) {
  size_t value_size = whole->rows_are_float64 ? sizeof(double) : sizeof(float);
  conch_forest_block part = *whole;
  part.rows = (const char *)whole->rows + first_row * forest->feature_count * value_size;
  part.row_count = row_count;
  part.rows_after += whole->row_count - first_row - row_count;
  part.out_margins =
      (char *)whole->out_margins + first_row * forest->output_count * conch_margin_size(forest);
  return part;
}

typedef struct conch_forest_kernel {
  void (*run)(const conch_forest_plan *plan, const conch_forest_block *block);
  size_t (*scratch_size)(const conch_forest_plan *plan, size_t row_count);
  size_t most_rows;
} conch_forest_kernel;

typedef struct conch_forest_kernels {
  conch_forest_kernel by_id[CONCH_KERNEL_COUNT];
  conch_cpu_level level;
  size_t vector_size;        // in bytes
  unsigned most_plane_bits;  // a byte shuffle reaches 2^this entries; 0 if there is none
} conch_forest_kernels;

extern const conch_forest_kernels conch_forest_kernels_plain, conch_forest_kernels_avx2,
    conch_forest_kernels_avx512, conch_forest_kernels_avx512vbmi;

struct conch_forest_plan {
  const conch_forest *forest;
  const conch_forest_kernels *kernels;
  conch_ranks ranks;
  conch_walk walk;
  int8_t *crowns;  // NULL if the forest does not suit them
  conch_byte_lanes byte_lanes;
  conch_bit_lanes bit_lanes;
  // The conch_kernel_id to start with, by the number of rows left.
  uint8_t choices[CONCH_BLOCK_ROWS + 1];
  size_t share_rows;       // the most that a thread takes at a time
  size_t rows_per_thread;  // fewer would not pay for waking it
  double row_time;
};

// Tests pass kernels that are built on emulated instructions.
conch_status conch_forest_plan_create_for(const conch_forest *forest,
                                          const conch_forest_kernels *kernels,
                                          conch_forest_plan **out_plan);
