// Keeps a model's statistics. The caller holds the lock.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "engine/statistics.h"
#include "model/config.h"

// When a batch left the queue, reached its back end, and was finished by it.
typedef struct conch_batch_times {
  int64_t taken, started, finished;
} conch_batch_times;

// When its request arrived, and when a response was begun, was ready, and left.
typedef struct conch_response_times {
  int64_t arrived, begun, ready, sent;
} conch_response_times;

typedef enum conch_response_outcome {
  CONCH_RESPONSE_MADE,
  CONCH_RESPONSE_EMPTY,
  CONCH_RESPONSE_FAILED,
  CONCH_RESPONSE_CANCELLED,
} conch_response_outcome;

typedef struct conch_tally {
  conch_statistics totals;
  size_t batch_capacity, response_capacity;
  int64_t last_arrival;
} conch_tally;

// At the end of a load that began at `start`. What warm-up counted is forgotten.
conch_status conch_tally_open(conch_tally *tally, const conch_model_config *config,
                              bool keeps_latencies, int64_t start);

void conch_tally_success(conch_tally *tally, int64_t entries, int64_t arrived,
                         const conch_batch_times *times, int64_t now);
void conch_tally_failure(conch_tally *tally, conch_failure_reason reason, int64_t arrived,
                         int64_t now);
void conch_tally_batch(conch_tally *tally, int64_t entries, const conch_batch_times *times,
                       int64_t now);
// A success, in place of conch_tally_success. The look-up began at `looked_up`.
void conch_tally_cache_hit(conch_tally *tally, int64_t arrived, int64_t looked_up, int64_t now);
// Besides the request's own outcome: the time of the look-up and the insertion.
void conch_tally_cache_miss(conch_tally *tally, int64_t ns);
// Of a decoupled model. `place` counts the request's responses from 0.
void conch_tally_response(conch_tally *tally, size_t place, conch_response_outcome outcome,
                          const conch_response_times *times);
conch_status conch_tally_read(const conch_tally *tally, conch_arena *arena,
                              conch_statistics *out_statistics);
void conch_tally_destroy(conch_tally *tally);
