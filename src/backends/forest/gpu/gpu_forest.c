#include "backends/forest/gpu/gpu_forest.h"

#include "backends/forest/answer_rows.h"
#include "base/float_mode.h"

#ifdef TUNING
#define TUNABLE(name, value) int name = value
#else
#define TUNABLE(name, value) enum { name = value }
#endif
enum { SHARED_BYTES = 32 << 10, ARRAY_ALIGNMENT = 256, LEAST_TILE_ROWS = 32 };
TUNABLE(MOST_TILE_ROWS, 256);
TUNABLE(MEMBERS, 256);
TUNABLE(ROW_MEMBERS, 512);
TUNABLE(TILES_FROM_ROWS, 512);
TUNABLE(WANTED_TILES, 512);

CONCH_PROGRAM(forest);

typedef struct array {
  conch_device_span *span;
  const void *data;
  size_t size;
} array;

static conch_status store_arrays(conch_gpu_forest *gpu, const array *arrays, size_t count) {
  size_t size = 0;
  for (size_t i = 0; i < count; i++) {
    *arrays[i].span = (conch_device_span){NULL, size, arrays[i].size};
    size += conch_round_up(arrays[i].size + 1, ARRAY_ALIGNMENT);
  }
  conch_device_queue *queue;
  CONCH_TRY(conch_device_allocate(&gpu->device, size, &gpu->memory));
  CONCH_TRY(conch_device_queue_begin(&gpu->device, &queue));
  conch_device_span all = conch_device_queue_use(queue, gpu->memory);
  for (size_t i = 0; i < count; i++) {
    *arrays[i].span = conch_device_span_part(all, arrays[i].span->start, arrays[i].size);
    conch_enqueue_write(queue, *arrays[i].span, arrays[i].data);
  }
  conch_status status = conch_device_queue_wait(queue);
  conch_device_queue_abandon(queue);
  return status;
}

static conch_status store(conch_gpu_forest *gpu, const conch_forest *forest,
                          const conch_tiles *tiles) {
#define ARRAY_OF(name, count) {&gpu->name, forest->name, forest->count * sizeof(*forest->name)}
  array arrays[CONCH_TILE_ARRAY_COUNT + 7] = {
      [CONCH_TILE_ARRAY_COUNT] = ARRAY_OF(trees, tree_count),
      ARRAY_OF(nodes, node_count),
      ARRAY_OF(categories, category_count),
      ARRAY_OF(leaf_values, leaf_value_count),
      ARRAY_OF(linear_leaves, linear_leaf_count),
      ARRAY_OF(linear_terms, linear_term_count),
      ARRAY_OF(base_margins, output_count),
  };
  for (size_t i = 0; i < CONCH_TILE_ARRAY_COUNT; i++)
    arrays[i] = (array){&gpu->tiles[i], tiles->arrays[i], tiles->sizes[i]};
  return store_arrays(gpu, arrays, CONCH_COUNT_OF(arrays));
}

conch_status conch_gpu_forest_build(conch_gpu_forest *gpu, const conch_forest *forest,
                                    const conch_device *device) {
  *gpu = (conch_gpu_forest){
      *device,
      {forest->lowest_category, forest->feature_count, forest->output_count,
       (uint32_t)forest->tree_count, forest->rounds_inputs, forest->sums_in_float32},
  };
  CONCH_TRY(conch_device_prepare(device, &conch_program_forest));
  conch_tiles tiles = {0};
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = conch_tiles_build(&tiles, forest, &gpu->shape);
  conch_float_mode_leave(mode);
  if (!status) status = store(gpu, forest, &tiles);
  conch_tiles_clear(&tiles);
  return status;
}

void conch_gpu_forest_clear(conch_gpu_forest *gpu) {
  conch_buffer_release(gpu->memory);
  *gpu = (conch_gpu_forest){0};
}

// The shared memory for the teams' sums and leaves.
static size_t team_bytes(const conch_forest_shape *shape, uint32_t tile_rows) {
  if (tile_rows >= (uint32_t)MEMBERS) return 0;
  return (tile_rows + MEMBERS * CONCH_BUNDLE_TREES) * conch_value_size(shape->sums_in_float32);
}

uint32_t conch_gpu_tile_rows(const conch_gpu_forest *gpu, size_t row_count) {
  const conch_forest_shape *shape = &gpu->shape;
  if (!shape->columns || row_count < (size_t)TILES_FROM_ROWS) return 0;
  uint32_t rows = MOST_TILE_ROWS;
  while (rows > LEAST_TILE_ROWS &&
         (row_count < (size_t)rows * WANTED_TILES ||
          (size_t)rows * shape->columns + team_bytes(shape, rows) > SHARED_BYTES)) {
    rows /= 2;
  }
  return rows;
}

static void launch_rows(conch_device_queue *queue, const conch_gpu_forest *gpu, conch_gpu_rows rows,
                        conch_device_span margins) {
  conch_launch_shape launch = {rows.count, rows.in_float32};
  size_t chunk = CONCH_MIN(gpu->shape.trees + 1, CONCH_ROW_CHUNK_TREES);
  uint32_t members = (uint32_t)CONCH_MIN(conch_round_up(chunk, 128), (size_t)ROW_MEMBERS);
  CONCH_LAUNCH(queue, forest_rows, conch_groups(rows.count, 0, members), gpu->shape, launch,
               gpu->trees, gpu->nodes, gpu->categories, gpu->leaf_values, gpu->linear_leaves,
               gpu->linear_terms, gpu->base_margins, rows.values, margins,
               conch_shared(chunk * sizeof(double)), conch_shared(chunk * sizeof(uint32_t)));
}

static void launch_tiles(conch_device_queue *queue, const conch_gpu_forest *gpu,
                         conch_gpu_rows rows, conch_device_span margins) {
  const conch_forest_shape *shape = &gpu->shape;
  const conch_device_span *tiles = gpu->tiles;
  conch_launch_shape launch = {rows.count, rows.in_float32, lowest_bit(rows.tile_rows),
                               MEMBERS / rows.tile_rows};
  conch_grid grid = conch_groups((rows.count - 1) / rows.tile_rows + 1, 0, MEMBERS);
  bool narrow = rows.in_float32 || shape->rounds_inputs, single = shape->sums_in_float32;
  conch_shared_size sums = conch_shared(team_bytes(shape, rows.tile_rows));
#define TILE_ARGUMENTS                                                                            \
  *shape, launch, tiles[CONCH_TILE_SEARCHES],                                                     \
      tiles[narrow ? CONCH_TILE_FLOAT_HEAPS : CONCH_TILE_DOUBLE_HEAPS], tiles[CONCH_TILE_STARTS], \
      tiles[CONCH_TILE_BUNDLES], tiles[CONCH_TILE_NODES], tiles[CONCH_TILE_VALUES],               \
      gpu->base_margins, rows.values, margins,                                                    \
      conch_shared((size_t)rows.tile_rows * shape->columns)
  if (sums.bytes && single) CONCH_LAUNCH(queue, forest_teams_f32, grid, TILE_ARGUMENTS, sums);
  if (sums.bytes && !single) CONCH_LAUNCH(queue, forest_teams_f64, grid, TILE_ARGUMENTS, sums);
  if (!sums.bytes && single) CONCH_LAUNCH(queue, forest_tiles_f32, grid, TILE_ARGUMENTS);
  if (!sums.bytes && !single) CONCH_LAUNCH(queue, forest_tiles_f64, grid, TILE_ARGUMENTS);
}

void conch_enqueue_forest(conch_device_queue *queue, const conch_gpu_forest *gpu,
                          const conch_answer *answer, conch_gpu_rows rows,
                          conch_device_span answers) {
  bool in_place = conch_answer_is_link(answer);
  conch_device_span margins =
      in_place ? answers
               : conch_device_queue_scratch(queue, rows.count * conch_margins_size(answer));
  conch_device_queue_use(queue, gpu->memory);
  (rows.tile_rows ? launch_tiles : launch_rows)(queue, gpu, rows, margins);
  CONCH_LAUNCH(queue, forest_answers, conch_items(rows.count, 0), *answer, margins, answers);
}
