#include "engine/tally.h"

#include "base/clock.h"
#include "base/memory.h"
#include "engine/latencies.h"

static uint64_t between(int64_t start, int64_t end) {
  return (uint64_t)CONCH_MAX(end - start, 0);
}

static void add(conch_duration *duration, int64_t start, int64_t end) {
  duration->count++;
  duration->ns += between(start, end);
}

conch_status conch_tally_open(conch_tally *tally, const conch_model_config *config,
                              bool keeps_latencies, int64_t start) {
  conch_tally_destroy(tally);
  *tally = (conch_tally){0};
  tally->totals.load_ns = between(start, conch_now());
  tally->totals.loaded_at = conch_unix_time() / CONCH_SECOND;
  return keeps_latencies ? conch_latencies_create(config, &tally->totals.latencies) : CONCH_OK;
}

// `marks` are the request's arrival, and then the end of each stage from the queue on.
static void add_latencies(conch_latencies *latencies, const int64_t *marks, size_t stages,
                          int64_t now) {
  conch_latencies_add(latencies, CONCH_STAGE_REQUEST, between(marks[0], now), now);
  for (size_t i = 0; i < stages; i++) {
    conch_latencies_add(latencies, (conch_stage)(CONCH_STAGE_QUEUE + i),
                        between(marks[i], marks[i + 1]), now);
  }
  if (!latencies->decoupled) conch_latencies_add_first_response(latencies, between(marks[0], now));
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
  if (CONCH_UNLIKELY(totals->latencies)) {
    int64_t marks[] = {arrived, times->taken, times->started, times->finished, now};
    add_latencies(totals->latencies, marks, CONCH_COUNT_OF(marks) - 1, now);
  }
}

void conch_tally_cache_hit(conch_tally *tally, int64_t arrived, int64_t looked_up, int64_t now) {
  conch_statistics *totals = &tally->totals;
  tally->last_arrival = CONCH_MAX(tally->last_arrival, arrived);
  add(&totals->success, arrived, now);
  add(&totals->queue, arrived, looked_up);
  add(&totals->cache_hit, looked_up, now);
  if (!totals->latencies) return;
  add_latencies(totals->latencies, (int64_t[]){arrived, looked_up}, 1, now);
  conch_latencies_add(totals->latencies, CONCH_STAGE_CACHE_HIT, between(looked_up, now), now);
}

void conch_tally_cache_miss(conch_tally *tally, int64_t ns) {
  conch_statistics *totals = &tally->totals;
  add(&totals->cache_miss, 0, ns);
  if (!totals->latencies) return;
  conch_latencies_add(totals->latencies, CONCH_STAGE_CACHE_MISS, between(0, ns), conch_now());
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

void conch_tally_response(conch_tally *tally, size_t place, conch_response_outcome outcome,
                          const conch_response_times *times) {
  conch_statistics *totals = &tally->totals;
  if (!place && totals->latencies && outcome == CONCH_RESPONSE_MADE) {
    conch_latencies_add_first_response(totals->latencies, between(times->arrived, times->sent));
  }
  if (place >= CONCH_MOST_RESPONSE_PLACES) return;
  if (!CONCH_GROW(totals->responses, tally->response_capacity, place + 1)) return;
  while (totals->response_count <= place) {
    totals->responses[totals->response_count++] = (conch_response_statistics){0};
  }
  conch_response_statistics *counted = &totals->responses[place];
  conch_duration *by_outcome[] = {[CONCH_RESPONSE_MADE] = &counted->success,
                                  [CONCH_RESPONSE_EMPTY] = &counted->empty_response,
                                  [CONCH_RESPONSE_FAILED] = &counted->fail,
                                  [CONCH_RESPONSE_CANCELLED] = &counted->cancel};
  add(by_outcome[outcome], times->begun, times->sent);
  if (outcome == CONCH_RESPONSE_CANCELLED) return;
  add(&counted->compute_infer, times->begun, times->ready);
  if (outcome != CONCH_RESPONSE_EMPTY) add(&counted->compute_output, times->ready, times->sent);
}

conch_status conch_tally_read(const conch_tally *tally, conch_arena *arena,
                              conch_statistics *out_statistics) {
  conch_statistics copy = tally->totals;
  copy.batches = conch_arena_copy(arena, copy.batches, copy.batch_count * sizeof(*copy.batches));
  copy.responses =
      conch_arena_copy(arena, copy.responses, copy.response_count * sizeof(*copy.responses));
  if (!copy.batches || !copy.responses) return conch_out_of_memory();
  if (copy.latencies) {
    copy.latencies = conch_latencies_copy(copy.latencies, arena);
    if (!copy.latencies) return conch_out_of_memory();
  }
  if (tally->last_arrival) {
    int64_t age = conch_now() - tally->last_arrival;
    copy.last_inference = (uint64_t)((conch_unix_time() - age) / CONCH_MILLISECOND);
  }
  *out_statistics = copy;
  return CONCH_OK;
}

void conch_tally_destroy(conch_tally *tally) {
  conch_free(tally->totals.batches);
  conch_free(tally->totals.responses);
  conch_free(tally->totals.latencies);
}
