#include "backends/forest/gpu/gpu_forest.h"

#include "backends/forest/answer_rows.h"
#include "base/float_mode.h"

enum {
  ARRAY_ALIGNMENT = 256,
  SHARED_BYTES = 32 << 10,
  LEAST_TILE_ROWS = 32,
  ROW_MEMBERS = 512,
};

// Fitted on an H200. With fewer rows, more teams keep the device busy. The first that fits in
// shared memory is taken, and the smallest tiles fit by having fewer teams.
static const struct {
  size_t least_rows;
  conch_gpu_method method;
} methods[] = {
    {100000, {128, 1}}, {100000, {64, 4}}, {8192, {32, 8}}, {4096, {32, 16}}, {512, {32, 32}},
};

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
       (uint32_t)forest->tree_count, forest->rounds_inputs, forest->sums_in_float32,
       forest->leaf_value_count > 0},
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

static conch_shared_size columns_size(const conch_forest_shape *shape, conch_gpu_method method) {
  return conch_shared((size_t)method.tile_rows * shape->columns);
}

static conch_shared_size leaves_size(const conch_forest_shape *shape, conch_gpu_method method) {
  size_t count = method.teams > 1 ? method.teams * CONCH_BUNDLE_TREES * method.tile_rows : 0;
  return conch_shared(count * conch_value_size(shape->sums_in_float32));
}

static bool fits(const conch_forest_shape *shape, conch_gpu_method method) {
  return columns_size(shape, method).bytes + leaves_size(shape, method).bytes <= SHARED_BYTES;
}

conch_gpu_method conch_gpu_choose_method(const conch_gpu_forest *gpu, size_t row_count) {
  const conch_forest_shape *shape = &gpu->shape;
  for (size_t i = 0; shape->columns && i < CONCH_COUNT_OF(methods); i++) {
    conch_gpu_method method = methods[i].method;
    if (row_count < methods[i].least_rows) continue;
    while (method.tile_rows == LEAST_TILE_ROWS && !fits(shape, method)) method.teams /= 2;
    if (fits(shape, method)) return method;
  }
  return (conch_gpu_method){0};
}

static void launch_rows(conch_device_queue *queue, const conch_gpu_forest *gpu,
                        const conch_answer *answer, conch_gpu_rows rows, conch_device_span margins,
                        conch_device_span answers) {
  conch_launch_shape launch = {rows.count, rows.in_float32};
  size_t chunk = conch_round_up(CONCH_MIN(gpu->shape.trees + 1, CONCH_ROW_CHUNK_TREES), 128);
  uint32_t members = (uint32_t)CONCH_MIN(chunk, ROW_MEMBERS);
  CONCH_LAUNCH(queue, forest_rows, conch_groups(rows.count, 0, members), gpu->shape, launch,
               *answer, gpu->trees, gpu->nodes, gpu->categories, gpu->leaf_values,
               gpu->linear_leaves, gpu->linear_terms, gpu->base_margins, rows.values, margins,
               answers, conch_shared(chunk * sizeof(double)),
               conch_shared(chunk * sizeof(uint32_t)));
}

static void launch_tiles(conch_device_queue *queue, const conch_gpu_forest *gpu,
                         conch_gpu_rows rows, conch_device_span margins) {
  const conch_forest_shape *shape = &gpu->shape;
  const conch_device_span *tiles = gpu->tiles;
  uint32_t tile_rows = rows.method.tile_rows, teams = rows.method.teams;
  conch_launch_shape launch = {rows.count, rows.in_float32, tile_rows, lowest_bit(tile_rows),
                               teams};
  conch_grid grid = conch_groups((rows.count - 1) / tile_rows + 1, 0, teams * tile_rows);
  bool narrow = rows.in_float32 || shape->rounds_inputs, single = shape->sums_in_float32;
  conch_device_span heaps = tiles[narrow ? CONCH_TILE_FLOAT_HEAPS : CONCH_TILE_DOUBLE_HEAPS];
  conch_shared_size leaves = leaves_size(shape, rows.method);
#define TILE_ARGUMENTS                                                                            \
  *shape, launch, tiles[CONCH_TILE_SEARCHES], heaps, tiles[CONCH_TILE_BUNDLES],                   \
      tiles[CONCH_TILE_NODES], tiles[CONCH_TILE_VALUES], gpu->base_margins, rows.values, margins, \
      columns_size(shape, rows.method)
  if (teams > 1 && single) CONCH_LAUNCH(queue, forest_teams_f32, grid, TILE_ARGUMENTS, leaves);
  if (teams > 1 && !single) CONCH_LAUNCH(queue, forest_teams_f64, grid, TILE_ARGUMENTS, leaves);
  if (teams == 1 && single) CONCH_LAUNCH(queue, forest_tiles_f32, grid, TILE_ARGUMENTS);
  if (teams == 1 && !single) CONCH_LAUNCH(queue, forest_tiles_f64, grid, TILE_ARGUMENTS);
}

void conch_enqueue_forest(conch_device_queue *queue, const conch_gpu_forest *gpu,
                          const conch_answer *answer, conch_gpu_rows rows,
                          conch_device_span answers) {
  conch_device_span margins = answers;
  if (!conch_answer_is_link(answer))
    margins = conch_device_queue_scratch(queue, rows.count * conch_margins_size(answer));
  conch_device_queue_use(queue, gpu->memory);
  if (rows.method.tile_rows) {
    launch_tiles(queue, gpu, rows, margins);
    CONCH_LAUNCH(queue, forest_answers, conch_items(rows.count, 0), *answer, margins, answers);
  } else {
    launch_rows(queue, gpu, answer, rows, margins, answers);
  }
}
