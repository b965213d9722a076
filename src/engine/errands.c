#include "engine/errands.h"

#include "base/clock.h"
#include "engine/envelope.h"
#include "engine/loaded_model.h"
#include "engine/running_work.h"
#include "engine/sequences.h"

static void refuse_alone(conch_ticket *ticket, conch_status status, conch_failure_reason reason,
                         int64_t now, conch_errands *todo) {
  conch_envelope_fail(ticket->reserve, status);
  conch_tally_failure(&ticket->model->scheduler.tally, reason, ticket->arrived, now);
  conch_list_append(&todo->refused, &ticket->link);
}

void conch_break_sequence(conch_ticket *ticket, int64_t now, conch_errands *todo) {
  conch_scheduler *scheduler = &ticket->model->scheduler;
  for (conch_ticket *next; (next = conch_sequences_cut_after(ticket));) {
    if (!next->line) continue;  // it has expired too, and is about to be told so
    conch_queue_remove(&scheduler->queue, next);
    conch_status status =
        atomic_load(&scheduler->stopping)
            ? conch_shutting_down()
            : conch_fail(CONCH_CANCELLED, "an earlier request of the sequence was dropped");
    refuse_alone(next, status, CONCH_FAILED_CANCELED, now, todo);
  }
}

void conch_refuse(conch_ticket *ticket, conch_status status, conch_failure_reason reason,
                  int64_t now, conch_errands *todo) {
  refuse_alone(ticket, status, reason, now, todo);
  if (!conch_is_in_sequence(ticket)) return;
  conch_break_sequence(ticket, now, todo);
  conch_sequences_leave(ticket, false, now);
}

void conch_refuse_expired(conch_list *expired, int64_t now, conch_errands *todo) {
  for (conch_link *link; (link = conch_list_pop(expired));) {
    conch_ticket *ticket = conch_ticket_of(link);
    if (ticket->request->deadline <= now) {
      conch_refuse(ticket, conch_deadline_exceeded(), CONCH_FAILED_CANCELED, now, todo);
    } else {
      conch_refuse(ticket, conch_timed_out(), CONCH_FAILED_REJECTED, now, todo);
    }
  }
}

bool conch_refuse_if_unwanted(conch_ticket *ticket, int64_t now, conch_errands *todo) {
  if (atomic_load(&ticket->request->cancelled)) {
    conch_refuse(ticket, conch_cancelled(), CONCH_FAILED_CANCELED, now, todo);
  } else if (ticket->request->deadline <= now) {
    conch_refuse(ticket, conch_deadline_exceeded(), CONCH_FAILED_CANCELED, now, todo);
  } else if (atomic_load(&ticket->model->scheduler.stopping)) {
    conch_refuse(ticket, conch_shutting_down(), CONCH_FAILED_REJECTED, now, todo);
  } else {
    return false;
  }
  return true;
}

void conch_refuse_all(conch_scheduler *scheduler, conch_status status, conch_errands *todo) {
  int64_t now = conch_now();
  for (conch_ticket *ticket; (ticket = conch_queue_first(&scheduler->queue));) {
    conch_queue_remove(&scheduler->queue, ticket);
    conch_refuse(ticket, conch_status_copy(status), CONCH_FAILED_REJECTED, now, todo);
  }
  conch_status_free(status);
}

void conch_run_errands(conch_model *model, conch_errands *todo) {
  bool let_go = model->sequences && conch_sequences_let_go(model);
  pthread_mutex_unlock(&model->scheduler.mutex);
  for (conch_link *link; (link = conch_list_pop(&todo->woken));) {
    conch_pool_submit(model->runtime->host.pool,
                      &CONCH_CONTAINER_OF(link, conch_instance, link)->task);
  }
  for (conch_link *link; (link = conch_list_pop(&todo->refused));) {
    conch_ticket *ticket = conch_ticket_of(link);
    conch_request *request = ticket->request;
    ticket->reserve->response.final = true;
    conch_respond(&ticket->reserve->response);
    conch_request_release(request);
  }
  if (todo->spent) conch_running_work_release(todo->spent);
  todo->spent = NULL;
  if (let_go) conch_model_release(model);
}
