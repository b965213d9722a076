#include "backends/forest/gpu/batch.h"

#include "backends/forest/answer_rows.h"
#include "base/join.h"
#include "model/device_work.h"

// What a piece moves between host and device: just under a size that the device's pools keep.
enum { HOST_PIECE_BYTES = (2 << 20) - 256, MOST_COPYING_THREADS = 16 };
enum { DEVICE_PIECE_ROWS = 1 << 24 };

typedef struct piece {
  conch_status status;
  conch_fence *done;
} piece;

typedef struct cut_batch {
  const conch_gpu_batch *batch;
  size_t row_size, piece_rows;
  piece *pieces;
} cut_batch;

static conch_status start_piece(const cut_batch *cut, size_t first, conch_fence **out_done) {
  const conch_gpu_batch *batch = cut->batch;
  size_t count = CONCH_MIN(cut->piece_rows, batch->row_count - first);
  size_t answer_size = conch_answer_size(batch->answer);
  conch_device_queue *queue;
  CONCH_TRY(conch_device_queue_begin(&batch->gpu->device, &queue));
  conch_gpu_rows rows = {
      conch_enqueue_input(queue, batch->rows, first * cut->row_size, count * cut->row_size),
      (uint32_t)count, batch->rows->type == CONCH_TYPE_FP32,
      conch_gpu_choose_method(batch->gpu, count)};
  conch_enqueue_forest(
      queue, batch->gpu, batch->answer, rows,
      conch_device_queue_output(queue, batch->answers, first * answer_size, count * answer_size));
  return conch_device_queue_end(queue, out_done);
}

static void start_numbered_piece(void *context, size_t index, size_t worker) {
  (void)worker;
  const cut_batch *cut = context;
  piece *own = &cut->pieces[index];
  own->status = start_piece(cut, index * cut->piece_rows, &own->done);
}

// A failure travels with the fence, since the other pieces may still write their answers.
static conch_status start_pieces(cut_batch *cut, conch_arena *arena, conch_fence **out_done) {
  const conch_gpu_batch *batch = cut->batch;
  size_t count = (batch->row_count - 1) / cut->piece_rows + 1;
  cut->pieces = CONCH_ARENA_NEW(arena, piece, count);
  conch_join *join = cut->pieces ? conch_join_create(count, arena) : NULL;
  if (!join) return conch_out_of_memory();
  size_t threads =
      CONCH_MIN(batch->most_threads ? batch->most_threads : SIZE_MAX, MOST_COPYING_THREADS);
  conch_pool_for(batch->gpu->device.pool, count, threads, start_numbered_piece, cut);
  conch_status failure = CONCH_OK;
  for (piece *each = cut->pieces; each < cut->pieces + count; each++) {
    conch_join_add(join, each->done);
    if (failure) conch_status_free(each->status);
    if (!failure) failure = each->status;
  }
  *out_done = conch_join_end(join, failure);
  return CONCH_OK;
}

conch_status conch_gpu_batch_start(const conch_gpu_batch *batch, conch_arena *arena,
                                   conch_fence **out_done) {
  *out_done = NULL;
  if (!batch->row_count) return CONCH_OK;
  cut_batch cut = {batch, batch->rows->size / batch->row_count, DEVICE_PIECE_ROWS};
  if (conch_column_on_host(batch->rows)) {
    size_t moved = cut.row_size + conch_answer_size(batch->answer);
    cut.piece_rows = CONCH_MAX(HOST_PIECE_BYTES / moved, 1);
  }
  if (batch->row_count <= cut.piece_rows) return start_piece(&cut, 0, out_done);
  return start_pieces(&cut, arena, out_done);
}

// In nanoseconds, fitted on an H200 beside 16 virtual cores. Those were as fast as 8 alone on the
// largest batches, and as at most 4 on the ones near the break-even.
uint64_t conch_gpu_break_even(const conch_gpu_forest *gpu, double row_time, size_t threads) {
  const conch_forest_shape *shape = &gpu->shape;
  double copy = 0.15 * (double)(shape->features * sizeof(float)) / (double)CONCH_MIN(threads, 3);
  double walk = shape->trees * (shape->columns ? 0.01 : 0.1);
  double call = 60000, gpu_row = CONCH_MAX(copy, walk);
  if (row_time / (double)CONCH_MIN(threads, 8) < 1.1 * gpu_row) return UINT64_MAX;
  return (uint64_t)(call / (row_time / (double)CONCH_MIN(threads, 4) - gpu_row));
}
