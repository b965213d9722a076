// The ways into a model: submit, submit and wait, and a sub-request.
#include <pthread.h>

#include "base/thread.h"
#include "engine/admission.h"
#include "engine/cache_lookup.h"
#include "engine/ensemble.h"
#include "engine/envelope.h"
#include "engine/loaded_model.h"
#include "engine/sequences.h"
#include "engine/succession.h"
#include "engine/ticket.h"

static void flow_changed(conch_request *request) {
  conch_ticket *ticket = request->ticket;
  (ticket->model->ensemble ? conch_ensemble_flow_changed : conch_scheduler_flow_changed)(ticket);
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

conch_status conch_ticket_issue(conch_model *model, conch_request *request) {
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

// For the model, or for the older copy of it that has the request's sequence.
static conch_status issue_ticket(conch_model *model, conch_request *request) {
  if (CONCH_LIKELY(!atomic_load(&model->predecessor))) return conch_ticket_issue(model, request);
  conch_model *routed = conch_succession_route(model, request);
  conch_status status = conch_ticket_issue(routed ? routed : model, request);
  conch_model_release(routed);
  return status;
}

void conch_ticket_schedule(conch_ticket *ticket, conch_status admission) {
  if (ticket->model->ensemble && !admission) {
    conch_ensemble_submit(ticket);
  } else {
    conch_scheduler_submit(ticket, admission);
  }
}

static conch_status admit(conch_ticket *ticket) {
  CONCH_TRY(conch_admit(ticket));
  if (ticket->model->sequences) CONCH_TRY(conch_sequences_admit(ticket));
  if (!ticket->model->ordered) return CONCH_OK;
  ticket->turn = CONCH_ARENA_NEW(&ticket->request->arena, conch_turn, 1);
  return ticket->turn ? CONCH_OK : conch_out_of_memory();
}

// The request is held meanwhile, since it may be all that keeps an older copy of a model alive.
static void send_on(conch_ticket *ticket) {
  const conch_model *model = ticket->model;
  conch_request *held = model->sequences ? conch_request_retain(ticket->request) : NULL;
  conch_status admission = admit(ticket);
  if (model->cached && !admission) {
    conch_cache_submit(ticket);
  } else {
    conch_ticket_schedule(ticket, admission);
  }
  conch_request_release(held);
}

conch_status conch_model_submit(conch_model *model, conch_request *request) {
  CONCH_TRY(issue_ticket(model, request));
  send_on(request->ticket);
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

conch_status conch_ticket_submit_step(conch_ticket *parent, conch_model *model,
                                      conch_request *request, bool kept) {
  const conch_model **callers = NULL;
  CONCH_TRY(list_callers(parent, model, &request->arena, &callers));
  CONCH_TRY(issue_ticket(model, request));
  conch_ticket *child = request->ticket;
  child->callers = callers;
  child->caller_count = parent->caller_count + 1;
  request->deadline = CONCH_MIN(request->deadline, parent->request->deadline);
  if (!request->priority) request->priority = parent->request->priority;
  if (kept) {
    conch_request_retain(request);
    child->older_sibling = atomic_load(&parent->newest_child);
    atomic_store(&parent->newest_child, child);
  }
  if (atomic_load(&parent->request->cancelled)) conch_request_cancel(request);
  send_on(child);
  return CONCH_OK;
}

conch_status conch_ticket_submit_to(conch_ticket *parent, conch_model *model,
                                    conch_request *request) {
  if (request->lending == CONCH_LEND_FREELY) request->lending = CONCH_LEND_BRIEFLY;
  return conch_ticket_submit_step(parent, model, request, true);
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
    if (model->group_devices && model->group_devices->accelerator &&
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
