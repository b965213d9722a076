// The engine's side of a conch_work: the joined inputs, the outputs so far, an outbox per request.
#pragma once

#include <stdatomic.h>

#include "engine/outbox.h"
#include "engine/scheduler.h"
#include "model/work.h"

struct conch_running_work {
  conch_work work;
  conch_instance *instance;
  conch_work_item *items;
  conch_outbox *outboxes;
  conch_column *outputs;  // of the whole batch, in the config's order; NULL until there is one
  atomic_size_t holds;    // one per unanswered request, and per call that waits for a fence

  // A pending conch_work_then, or else the end of the whole batch.
  conch_fence_waiter waiter;
  conch_fence *fence;
  conch_status status;
  conch_work_next *next;

  // Guarded by the scheduler's mutex once the work has started.
  conch_link link;
  conch_batch_times times;
  size_t concluded;
  bool succeeded;
};

// With room for `count` requests; NULL without memory.
conch_running_work *conch_running_work_create(conch_instance *instance, size_t count, int64_t now);
// Takes over the engine's reference to the request. Its entries start no sooner than `row`.
void conch_running_work_add(conch_running_work *work, conch_ticket *ticket, int64_t row);

// Whether all of it is one request's, whose memory can then be used in place.
static inline bool conch_running_work_is_lone(const conch_running_work *work) {
  return work->items[0].entries == work->work.entries;
}

// These two call the back end, so only the instance's driver may call them.
void conch_running_work_start(conch_running_work *work);
void conch_running_work_continue(conch_running_work *work);
// The time from which the flow of all its requests is cancelled.
int64_t conch_running_work_wanted_until(const conch_running_work *work);
conch_running_work *conch_running_work_hold(conch_running_work *work);
void conch_running_work_release(conch_running_work *work);
