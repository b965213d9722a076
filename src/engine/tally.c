#include "engine/tally.h"

#include "base/clock.h"
#include "base/memory.h"

static void add(conch_duration *duration, int64_t start, int64_t end) {
  duration->count++;
  duration->ns += (uint64_t)CONCH_MAX(end - start, 0);
}

void conch_tally_success(conch_tally *tally, int64_t entries, int64_t arrived,
                         const conch_batch_times *times, int64_t now) {
  conch_statistics *totals = &tally->totals;
  tally->last_arrival = CONCH_MAX(tally->last_arrival, arrived);
  totals->inference_count += (uint64_t)entries;
  add(&totals->success, arrived, now);
  add(&totals->queue, arrived, times->taken);
  add(&totals->compute_input, times->taken, times->started);
  add(&totals->compute_infer, times->started, times->finished);
  add(&totals->compute_output, times->finished, now);
}

void conch_tally_failure(conch_tally *tally, conch_failure_reason reason, int64_t arrived,
                         int64_t now) {
  tally->last_arrival = CONCH_MAX(tally->last_arrival, arrived);
  tally->totals.failures[reason]++;
  add(&tally->totals.fail, arrived, now);
}

// NULL only without memory, which is no reason to fail a request.
static conch_batch_statistics *find_batch_size(conch_tally *tally, uint64_t size) {
  conch_statistics *totals = &tally->totals;
  size_t low = 0, high = totals->batch_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (totals->batches[middle].batch_size == size) return &totals->batches[middle];
    if (totals->batches[middle].batch_size < size) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (!CONCH_GROW(totals->batches, tally->batch_capacity, totals->batch_count + 1)) return NULL;
  conch_batch_statistics *place = &totals->batches[low];
  memmove(place + 1, place, (totals->batch_count++ - low) * sizeof(*place));
  *place = (conch_batch_statistics){.batch_size = size};
  return place;
}

void conch_tally_batch(conch_tally *tally, int64_t entries, const conch_batch_times *times,
                       int64_t now) {
  tally->totals.execution_count++;
  conch_batch_statistics *batch = find_batch_size(tally, (uint64_t)entries);
  if (!batch) return;
  add(&batch->compute_input, times->taken, times->started);
  add(&batch->compute_infer, times->started, times->finished);
  add(&batch->compute_output, times->finished, now);
}

conch_status conch_tally_read(const conch_tally *tally, conch_arena *arena,
                              conch_statistics *out_statistics) {
  conch_statistics copy = tally->totals;
  copy.batches = conch_arena_copy(arena, copy.batches, copy.batch_count * sizeof(*copy.batches));
  if (!copy.batches) return conch_out_of_memory();
  if (tally->last_arrival) {
    int64_t age = conch_now() - tally->last_arrival;
    copy.last_inference = (uint64_t)((conch_unix_time() - age) / CONCH_MILLISECOND);
  }
  *out_statistics = copy;
  return CONCH_OK;
}

void conch_tally_destroy(conch_tally *tally) {
  conch_free(tally->totals.batches);
}
