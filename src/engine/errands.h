// What a scheduler decides under its mutex but must do outside it, above all refusing requests.
#pragma once

#include "engine/scheduler.h"

typedef struct conch_errands {
  conch_list refused;         // tickets whose reserve envelope holds their error
  conch_list woken;           // instances to hand to the pool
  conch_running_work *spent;  // to release
} conch_errands;

// Takes `status`. The ticket is in no queue or instance.
void conch_refuse(conch_ticket *ticket, conch_status status, conch_failure_reason reason,
                  int64_t now, conch_errands *todo);
// Those that the queue has given up.
void conch_refuse_expired(conch_list *expired, int64_t now, conch_errands *todo);
// Refuses a ticket that is about to be queued, if it is not worth queueing.
bool conch_refuse_if_unwanted(conch_ticket *ticket, int64_t now, conch_errands *todo);
// All that are queued. Takes `status`.
void conch_refuse_all(conch_scheduler *scheduler, conch_status status, conch_errands *todo);
// A sequence that misses a step would go on with the wrong state, so it ends there: this refuses
// the requests that were to follow the ticket's.
void conch_break_sequence(conch_ticket *ticket, int64_t now, conch_errands *todo);

// Unlocks the model's scheduler, then does them.
void conch_run_errands(conch_model *model, conch_errands *todo);
