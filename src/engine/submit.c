// The ways into a model: submit, submit and wait, and a sub-request.
#include <pthread.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/admission.h"
#include "engine/envelope.h"
#include "engine/loaded_model.h"
#include "engine/ticket.h"

static void flow_changed(conch_request *request) {
  conch_ticket *ticket = request->ticket;
  conch_scheduler_flow_changed(ticket);
  if (!atomic_load(&request->cancelled)) return;
  for (conch_ticket *child = atomic_load(&ticket->newest_child); child;
       child = child->older_sibling) {
    conch_request_cancel(child->request);
  }
}

static void request_destroyed(conch_request *request) {
  conch_ticket *ticket = request->ticket;
  for (conch_ticket *child = atomic_load(&ticket->newest_child); child;) {
    conch_ticket *older = child->older_sibling;
    conch_request_release(child->request);
    child = older;
  }
  conch_model_release(ticket->model);
}

static const conch_request_holder holder = {flow_changed, request_destroyed};

static conch_status issue_ticket(conch_model *model, conch_request *request) {
  conch_ticket *ticket = CONCH_ARENA_NEW(&request->arena, conch_ticket, 1);
  if (!ticket) return conch_out_of_memory();
  ticket->request = request;
  ticket->model = model;
  ticket->reserve = conch_envelope_create(ticket);
  if (!ticket->reserve) return conch_out_of_memory();
  conch_model_retain(model);
  request->ticket = ticket;
  conch_request_retain(request);
  atomic_store(&request->holder, &holder);
  return CONCH_OK;
}

conch_status conch_model_submit(conch_model *model, conch_request *request) {
  CONCH_TRY(issue_ticket(model, request));
  conch_scheduler_submit(request->ticket, conch_admit(request->ticket));
  return CONCH_OK;
}

static conch_status list_callers(const conch_ticket *parent, const conch_model *callee,
                                 conch_arena *arena, const conch_model ***out_callers) {
  const conch_model **callers =
      CONCH_ARENA_NEW(arena, const conch_model *, parent->caller_count + 1);
  if (!callers) return conch_out_of_memory();
  for (size_t i = 0; i <= parent->caller_count; i++) {
    callers[i] = i < parent->caller_count ? parent->callers[i] : parent->model;
    if (callers[i] == callee) {
      return conch_invalid("model '%.*s' would wait for itself", CONCH_SHOW(callee->origin.model));
    }
  }
  *out_callers = callers;
  return CONCH_OK;
}

conch_status conch_ticket_submit_to(conch_ticket *parent, conch_model *model,
                                    conch_request *request) {
  const conch_model **callers = NULL;
  CONCH_TRY(list_callers(parent, model, &request->arena, &callers));
  CONCH_TRY(issue_ticket(model, request));
  conch_ticket *child = conch_request_retain(request)->ticket;
  child->callers = callers;
  child->caller_count = parent->caller_count + 1;
  child->older_sibling = atomic_load(&parent->newest_child);
  request->deadline = CONCH_MIN(request->deadline, parent->request->deadline);
  if (!request->priority) request->priority = parent->request->priority;
  if (request->lending == CONCH_LEND_FREELY) request->lending = CONCH_LEND_BRIEFLY;
  atomic_store(&parent->newest_child, child);
  if (atomic_load(&parent->request->cancelled)) conch_request_cancel(request);
  conch_scheduler_submit(child, conch_admit(child));
  return CONCH_OK;
}

conch_status conch_ticket_submit_child(conch_ticket *parent, conch_text name, int64_t version,
                                       conch_request *request) {
  conch_model *model;
  CONCH_TRY(conch_engine_find(parent->model->runtime->engine, name, version, &model));
  conch_status status = conch_ticket_submit_to(parent, model, request);
  conch_model_release(model);
  return status;
}

typedef struct waiting_caller {
  pthread_t thread;
  bool answered_here;  // on its own thread, which needs no lock
  pthread_mutex_t mutex;
  pthread_cond_t answered;
  atomic_bool has_response;
  conch_response *response;
} waiting_caller;

static void wake_caller(conch_response *response) {
  waiting_caller *caller = response->request->context;
  if (pthread_equal(caller->thread, pthread_self())) {
    caller->answered_here = true;
    caller->response = response;
    return;
  }
  pthread_mutex_lock(&caller->mutex);
  caller->response = response;
  caller->has_response = true;
  pthread_cond_signal(&caller->answered);
  pthread_mutex_unlock(&caller->mutex);
}

conch_status conch_model_infer(conch_model *model, conch_request *request,
                               conch_response **out_response) {
  *out_response = NULL;
  waiting_caller caller = {.thread = pthread_self(),
                           .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .answered = PTHREAD_COND_INITIALIZER};
  request->respond = wake_caller;
  request->context = &caller;
  request->lending = CONCH_LEND_FREELY;
  request->takes_streams = false;
  conch_status status = conch_model_submit(model, request);
  if (!status && !caller.answered_here) {
    pthread_mutex_lock(&caller.mutex);
    if (model->group_devices->accelerator &&
        model->runtime->options.threads >= CONCH_CORES_FOR_SPINNING) {
      conch_spin_for(&caller.has_response, &caller.mutex);
    }
    while (!caller.response) pthread_cond_wait(&caller.answered, &caller.mutex);
    pthread_mutex_unlock(&caller.mutex);
  }
  request->context = NULL;
  if (status) return status;
  status = caller.response->status;
  if (!status) {
    *out_response = caller.response;
    return CONCH_OK;
  }
  caller.response->status = CONCH_OK;
  conch_response_free(caller.response);
  return status;
}
