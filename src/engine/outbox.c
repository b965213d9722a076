#include "engine/outbox.h"

#include "base/clock.h"
#include "engine/loaded_model.h"
#include "engine/running_work.h"

static void keep_first(conch_status *kept, conch_status status) {
  if (*kept) {
    conch_status_free(status);
  } else {
    *kept = status;
  }
}

// Takes the current envelope as far as it can go. False if it now waits for a fence.
static bool make_ready(conch_outbox *outbox) {
  conch_envelope *envelope = outbox->current;
  for (;;) {
    if (envelope->fence) {
      outbox->waited |= envelope->sealed;
      conch_status status;
      if (!conch_fence_passed(envelope->fence, &outbox->waiter, &status)) return false;
      conch_envelope_end_wait(envelope);
      conch_envelope_fail(envelope, status);
    }
    if (!outbox->waited) outbox->ready_at = conch_now();
    if (envelope->verdict) {
      conch_envelope_fail(envelope, envelope->verdict);
      envelope->verdict = CONCH_OK;
    }
    if (!envelope->sealed) {
      const conch_column *shared = envelope->response.final ? outbox->work->outputs : NULL;
      conch_envelope_fail(envelope, conch_envelope_seal(envelope, shared, outbox->item));
    }
    conch_envelope_fail(envelope, conch_envelope_fetch_next(envelope));
    if (!envelope->fence) return true;
  }
}

// A back end only knows that the flow ended; the consumer is told why.
static conch_status explain_cancellation(const conch_ticket *ticket, conch_status status) {
  if (conch_status_code(status) != CONCH_CANCELLED || atomic_load(&ticket->request->cancelled)) {
    return status;
  }
  bool late = ticket->request->deadline <= conch_now();
  if (!late && !atomic_load(&ticket->model->scheduler.stopping)) return status;
  conch_status_free(status);
  return late ? conch_deadline_exceeded() : conch_shutting_down();
}

static void count_response(const conch_outbox *outbox, const conch_response *response) {
  if (!outbox->ticket->model->decoupled) return;
  conch_timeline_count_response(response, outbox->work->times.started, outbox->ready_at);
}

static void send_final(conch_outbox *outbox) {
  conch_envelope *envelope = outbox->current;
  conch_response *response = &envelope->response;
  conch_running_work *work = outbox->work;
  if (outbox->broken) {
    conch_status_free(response->status);  // only the cancellation that it led to
    response->status = CONCH_OK;
    conch_envelope_fail(envelope, outbox->broken);
  }
  if (response->status) response->status = explain_cancellation(outbox->ticket, response->status);
  response->busy =
      (outbox->ready_at - work->times.started) / work->work.entries * outbox->item->entries;
  // Counted first, so that a client that has its answer finds it in the statistics.
  count_response(outbox, response);
  conch_code code = conch_status_code(response->status);
  conch_scheduler_conclude(work, outbox->ticket, code, outbox->ready_at,
                           outbox->waited ? conch_now() : outbox->ready_at);
  conch_respond(response);
  if (outbox->ticket->step) conch_scheduler_pass_on(outbox->ticket, code == CONCH_CODE_OK);
  conch_running_work_release(work);
}

// An error has to be the last response, so it waits for that, and the back end is asked to stop.
static void send_partial(conch_outbox *outbox) {
  conch_response *response = &outbox->current->response;
  if (!response->status && !outbox->broken) {
    count_response(outbox, response);
    conch_respond(response);
    return;
  }
  keep_first(&outbox->broken, response->status);
  response->status = CONCH_OK;
  conch_request_cancel(response->request);
  conch_response_free(response);
}

static void send(conch_outbox *outbox) {
  while (make_ready(outbox)) {
    if (outbox->current->response.final) {
      send_final(outbox);
      return;
    }
    send_partial(outbox);
    outbox->waited = false;
    pthread_mutex_lock(&outbox->mutex);
    conch_link *next = conch_list_pop(&outbox->posted);
    outbox->sending = next != NULL;
    pthread_mutex_unlock(&outbox->mutex);
    if (!next) return;
    outbox->current = CONCH_CONTAINER_OF(next, conch_envelope, link);
  }
}

static void fence_reached(conch_fence_waiter *waiter, conch_status status) {
  conch_outbox *outbox = CONCH_CONTAINER_OF(waiter, conch_outbox, waiter);
  conch_envelope_end_wait(outbox->current);
  conch_envelope_fail(outbox->current, status);
  send(outbox);
}

static void post(conch_outbox *outbox, conch_envelope *envelope, conch_fence *fence) {
  outbox->draft = NULL;
  envelope->fence = conch_fence_retain(fence);
  const conch_work *work = &outbox->work->work;
  envelope->response.origin.device =
      work->ran_elsewhere ? work->ran_elsewhere : conch_device_kind_name(work->ran_on);
  if (outbox->emitted) {
    pthread_mutex_lock(&outbox->mutex);
    bool queued = outbox->sending;
    if (queued) conch_list_append(&outbox->posted, &envelope->link);
    outbox->sending = true;
    pthread_mutex_unlock(&outbox->mutex);
    if (queued) return;
  }
  outbox->current = envelope;
  outbox->waiter.reached = fence_reached;
  send(outbox);
}

conch_envelope *conch_outbox_draft(conch_outbox *outbox) {
  conch_ticket *ticket = outbox->ticket;
  // A lone request cannot be run again, so its one response may use up the reserve.
  bool last_chance = !ticket->model->decoupled && outbox->work->work.item_count == 1;
  if (!outbox->draft) outbox->draft = last_chance ? ticket->reserve : conch_envelope_create(ticket);
  return outbox->draft;
}

void conch_outbox_emit(conch_outbox *outbox, conch_fence *fence) {
  const conch_model *model = outbox->ticket->model;
  if (!model->decoupled) {
    keep_first(&outbox->lost,
               conch_fail(CONCH_INTERNAL, "model '%.*s' streams responses, but is not decoupled",
                          CONCH_SHOW(model->origin.model)));
  } else if (!conch_outbox_draft(outbox)) {
    keep_first(&outbox->lost, conch_out_of_memory());
  } else {
    if (!outbox->emitted) pthread_mutex_init(&outbox->mutex, NULL);
    outbox->emitted = true;
    // After a gap in the stream, later responses are dropped too.
    if (outbox->lost) outbox->draft->verdict = conch_status_copy(outbox->lost);
    post(outbox, outbox->draft, fence);
  }
}

void conch_outbox_finish(conch_outbox *outbox, conch_status status, conch_fence *fence) {
  conch_envelope *envelope = outbox->ticket->reserve;
  if (outbox->draft && outbox->draft != envelope) {
    conch_response_free(&envelope->response);
    envelope = outbox->draft;
  }
  envelope->response.final = true;
  keep_first(&outbox->lost, status);
  envelope->verdict = outbox->lost;
  post(outbox, envelope, fence);
}
