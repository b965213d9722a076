// The engine's record of one submitted request. It lives in the request's arena.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/list.h"
#include "engine/model.h"
#include "engine/timeline.h"
#include "model/request.h"

typedef struct conch_ticket conch_ticket;

struct conch_ticket {
  conch_request *request;  // the engine holds a reference until it has answered
  conch_model *model;      // retained until the request is destroyed
  // Made at the submit, so that no later lack of memory can leave the request unanswered.
  struct conch_envelope *reserve;

  // Set by admission.
  const conch_column **inputs;  // in the config's order; NULL where absent
  size_t *output_positions;     // for each of the config's outputs; the wanted ones come first
  size_t wanted_count;
  int64_t entries;
  size_t bytes;
  bool has_device_inputs;
  bool warms_up;  // it is no client's, and gives a sequence model's own inputs too

  // NULL unless the model's config calls for them.
  struct conch_turn *turn;
  struct conch_sequence_step *step;
  struct conch_cache_lookup *lookup;
  _Atomic(struct conch_ensemble_run *) run;
  // The cache or a sequence reads its outputs, on the host, before they reach the client's memory.
  bool keeps_outputs;

  // Guarded by the scheduler's mutex.
  int64_t arrived, times_out;
  conch_timeline timeline;
  conch_link link;
  conch_list *line;  // the part of the queue that it waits in, if any
  struct conch_queue_level *level;
  conch_ticket *next_in_batch;      // of the latest plan
  struct conch_instance *instance;  // while it runs

  // Sub-requests form a tree. A child is retained until its parent is destroyed.
  _Atomic(conch_ticket *) newest_child;
  conch_ticket *older_sibling;
  const conch_model **callers;  // the models above it, to refuse a cycle
  size_t caller_count;
};

static inline conch_ticket *conch_ticket_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, conch_ticket, link);
}

static inline conch_status conch_deadline_exceeded(void) {
  return conch_fail(CONCH_DEADLINE_EXCEEDED, "Deadline Exceeded");
}

static inline conch_status conch_shutting_down(void) {
  return conch_fail(CONCH_UNAVAILABLE, "the model is shutting down");
}

static inline conch_status conch_queue_full(void) {
  return conch_fail(CONCH_UNAVAILABLE, "Exceeds maximum queue size");
}

static inline conch_status conch_timed_out(void) {
  return conch_fail(CONCH_UNAVAILABLE, "Request timeout expired");
}

// For a request that began to run and ended with this error.
static inline conch_failure_reason conch_failure_reason_of(conch_code code) {
  bool cancelled = code == CONCH_CANCELLED || code == CONCH_DEADLINE_EXCEEDED;
  return cancelled ? CONCH_FAILED_CANCELED : CONCH_FAILED_BACKEND;
}

// Sets `request->ticket`. From then on the engine owes the request a response.
conch_status conch_ticket_issue(conch_model *model, conch_request *request);
// Hands it to its model's scheduler or ensemble. Takes `admission`; an error is the answer.
void conch_ticket_schedule(conch_ticket *ticket, conch_status admission);

// For an ensemble. Unless it is `kept` as a child, the parent's cancellation does not reach it.
conch_status conch_ticket_submit_step(conch_ticket *parent, conch_model *model,
                                      conch_request *request, bool kept);
// conch_work_ask and conch_work_submit, for the request of `parent`.
conch_status conch_ticket_submit_to(conch_ticket *parent, conch_model *model,
                                    conch_request *request);
conch_status conch_ticket_submit_child(conch_ticket *parent, conch_text name, int64_t version,
                                       conch_request *request);
