// Runs a batch on a device. A large one goes in pieces, each with a queue of its own, so that one
// is copied while another runs.
#pragma once

#include "backends/forest/gpu/gpu_forest.h"
#include "tensor/column.h"

typedef struct conch_gpu_batch {
  const conch_gpu_forest *gpu;
  const conch_answer *answer;
  const conch_column *rows, *answers;  // each on the host or on the device
  size_t row_count;
  size_t most_threads;  // of the device's pool, that copy rows from the host; 0 for all
} conch_gpu_batch;

// The answers are complete once the fence has passed, and `arena` must last until then. After a
// failure, and for an empty batch, there is no fence.
conch_status conch_gpu_batch_start(const conch_gpu_batch *batch, conch_arena *arena,
                                   conch_fence **out_done);

// The most host rows that the CPU is expected to answer sooner than a GPU, if each of its `threads`
// takes `row_time` nanoseconds for one.
uint64_t conch_gpu_break_even(const conch_gpu_forest *gpu, double row_time, size_t threads);
