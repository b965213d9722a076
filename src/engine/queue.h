// The requests that wait for a model, by priority and then by arrival, and the dynamic batcher's
// rule for which of them run next. It has no lock, thread or clock of its own.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/list.h"
#include "engine/ticket.h"
#include "model/config.h"

typedef struct conch_queue_level {
  conch_link link;
  uint64_t priority;
  conch_config_queue_policy policy;
  conch_list waiting;
  conch_list delayed;  // timed out under the action DELAY, so behind the waiting ones
} conch_queue_level;

typedef struct conch_queue {
  const conch_model_config *config;
  size_t most_requests, most_bytes;
  int64_t smallest_preferred, largest_preferred;
  size_t most_passed_over;

  // Only levels that hold requests exist, since `priority_levels` may be any number.
  conch_list levels, spare_levels;
  conch_arena level_memory;
  conch_list retries;  // from failed batches; they go first, one by one

  size_t count, bytes;
  int64_t entries;
  bool mixed;           // some neighbours may not fit in one batch
  int64_t next_expiry;  // nothing expires sooner
  int64_t rests_until;  // after a sweep
} conch_queue;

void conch_queue_init(conch_queue *queue, const conch_model_config *config, size_t most_requests,
                      size_t most_bytes);
void conch_queue_destroy(conch_queue *queue);

// Whether two requests may share a batch.
bool conch_queue_compatible(const conch_queue *queue, const conch_ticket *a, const conch_ticket *b);

// The ticket's `arrived` is set. Fails if the queue is full.
conch_status conch_queue_push(conch_queue *queue, conch_ticket *ticket);
void conch_queue_push_retry(conch_queue *queue, conch_ticket *ticket);
// Does nothing if the ticket is not queued.
void conch_queue_remove(conch_queue *queue, conch_ticket *ticket);
// The request that would run next, or NULL.
conch_ticket *conch_queue_first(conch_queue *queue);

// Applies timeouts and deadlines. Requests that they end move to `out_expired`.
void conch_queue_expire(conch_queue *queue, int64_t now, conch_list *out_expired);
// When that is next worth doing.
int64_t conch_queue_next_sweep(const conch_queue *queue);

// How many requests should run now as one batch: the first, and on from it by `next_in_batch`. If
// none, `out_due` says when that changes without an arrival. Requests found to have expired move
// to `out_expired`.
//
// This is Triton's rule, but for one thing: a request of another shape is passed over rather than
// ending the batch. It cannot starve, since every batch starts with the first in line.
size_t conch_queue_plan(conch_queue *queue, int64_t now, conch_list *out_expired, int64_t *out_due);
