// Keeps a model's statistics. The caller holds the lock.
#pragma once

#include "base/arena.h"
#include "base/status.h"
#include "engine/statistics.h"

// When a batch left the queue, reached its back end, and was finished by it.
typedef struct conch_batch_times {
  int64_t taken, started, finished;
} conch_batch_times;

typedef struct conch_tally {
  conch_statistics totals;
  size_t batch_capacity;
  int64_t last_arrival;
} conch_tally;

void conch_tally_success(conch_tally *tally, int64_t entries, int64_t arrived,
                         const conch_batch_times *times, int64_t now);
void conch_tally_failure(conch_tally *tally, conch_failure_reason reason, int64_t arrived,
                         int64_t now);
void conch_tally_batch(conch_tally *tally, int64_t entries, const conch_batch_times *times,
                       int64_t now);
conch_status conch_tally_read(const conch_tally *tally, conch_arena *arena,
                              conch_statistics *out_statistics);
void conch_tally_destroy(conch_tally *tally);
