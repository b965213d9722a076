// Sends one running request its responses: in order, one at a time, each after its fence and after
// its copies to the host. This is the only path from a back end to a consumer.
#pragma once

#include <pthread.h>

#include "engine/envelope.h"
#include "engine/scheduler.h"

typedef struct conch_outbox {
  conch_running_work *work;
  conch_ticket *ticket;
  const conch_work_item *item;
  const conch_column **inputs;  // the ticket's, or their copies on the host

  // The back end's side.
  conch_envelope *draft;
  conch_status lost;  // why a response could not be made; the final one carries it
  bool emitted, finished;

  // Used only once something has been emitted.
  pthread_mutex_t mutex;
  conch_list posted;
  bool sending;

  // The sender's side.
  conch_envelope *current;
  conch_fence_waiter waiter;
  conch_status broken;  // why a response was held back; the final one carries it
  int64_t ready_at;
  bool waited;
} conch_outbox;

// The envelope of the next response; NULL without memory.
conch_envelope *conch_outbox_draft(conch_outbox *outbox);
void conch_outbox_emit(conch_outbox *outbox, conch_fence *fence);
// Takes `status`. The outbox releases its work once the final response has gone.
void conch_outbox_finish(conch_outbox *outbox, conch_status status, conch_fence *fence);
