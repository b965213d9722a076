// A forest in a device's memory, and the launches that run it. Only read once built, so any number
// of threads may use it.
#pragma once

#include "backends/forest/gpu/tiles.h"
#include "device/queue.h"

typedef struct conch_gpu_forest {
  conch_device device;
  conch_forest_shape shape;
  conch_buffer *memory;
  // The arrays of forest.h, and those of tiles.h. All lie in `memory`.
  conch_device_span trees, nodes, categories, leaf_values, linear_leaves, linear_terms;
  conch_device_span base_margins, tiles[CONCH_TILE_ARRAY_COUNT];
} conch_gpu_forest;

// Waits for the device. Clear `gpu` even after a failure.
conch_status conch_gpu_forest_build(conch_gpu_forest *gpu, const conch_forest *forest,
                                    const conch_device *device);
void conch_gpu_forest_clear(conch_gpu_forest *gpu);

// How groups share out a batch. Zeroed, each row has a group of its own, which suits any forest.
typedef struct conch_gpu_method {
  uint32_t tile_rows, teams;
} conch_gpu_method;

conch_gpu_method conch_gpu_choose_method(const conch_gpu_forest *gpu, size_t row_count);

typedef struct conch_gpu_rows {
  conch_device_span values;
  uint32_t count;
  bool in_float32;
  conch_gpu_method method;  // one that is chosen for some count
} conch_gpu_rows;

void conch_enqueue_forest(conch_device_queue *queue, const conch_gpu_forest *gpu,
                          const conch_answer *answer, conch_gpu_rows rows,
                          conch_device_span answers);
