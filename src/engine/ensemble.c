// Everything that happens to a request is posted to its run. The thread that finds the run free
// handles events until none is left, so a chain of quick steps is a loop on one thread, and nothing
// ever waits for a lock that is held across a call to a model.
#include "engine/ensemble.h"

#include "base/clock.h"
#include "engine/ensemble_run.h"
#include "engine/errands.h"
#include "engine/sequence_step.h"
#include "engine/succession.h"

// A borrowed thread has other things to do, so after this many turns the pool takes over.
enum { MOST_TURNS = 64 };

conch_status conch_ensemble_load(conch_model *model) {
  conch_ensemble *self = model->ensemble = CONCH_ARENA_NEW(&model->arena, conch_ensemble, 1);
  if (!self) return conch_out_of_memory();
  CONCH_TRY(conch_ensemble_plan_make(model, &self->plan));
  self->gates = CONCH_ARENA_NEW(&model->arena, conch_gate, self->plan.step_count);
  return self->gates ? CONCH_OK : conch_out_of_memory();
}

// Sequences. One that misses a request would go on with the wrong state, and its steps cannot tell
// if the request was dropped before it reached them.

static void close_in_steps(const conch_model *model, conch_table_key sequence) {
  // A stop ends all sequences, and its caller holds a mutex that comes after the register's lock.
  if (atomic_load(&model->runtime->stops)) return;
  const conch_ensemble_plan *plan = &model->ensemble->plan;
  for (size_t i = 0; i < plan->step_count; i++) {
    conch_model *step;
    conch_status_free(conch_engine_find(model->runtime->engine, plan->steps[i].model,
                                        plan->steps[i].version, &step));
    if (step && step->ensemble && step->takes_sequences) close_in_steps(step, sequence);
    if (step && step->sequences) conch_succession_close(step, sequence);
    conch_model_release(step);
  }
}

// Only the outermost ensemble judges, since an inner one is also cancelled for another step's
// error.
static bool is_dropped_from_sequence(const conch_ensemble_run *run) {
  if (!run->sequence.bytes.size || run->ticket->caller_count) return false;
  conch_code code = conch_status_code(run->ticket->reserve->response.status);
  return code == CONCH_CANCELLED || code == CONCH_DEADLINE_EXCEEDED || code == CONCH_UNAVAILABLE;
}

static void leave_lane(conch_ensemble_run *run) {
  const conch_model *model = run->ticket->model;
  conch_task *next;
  while (!conch_lanes_leave(&model->runtime->lanes, &run->place, &next))
    close_in_steps(model, run->sequence);
  if (next) conch_pool_submit(model->runtime->host.pool, next);
}

// The end of a run.

static conch_status explain(const conch_ensemble_run *run) {
  conch_code code = conch_status_code(run->status);
  if (!code || code == CONCH_CANCELLED || code == CONCH_DEADLINE_EXCEEDED) return run->status;
  conch_status status =
      conch_fail(code, "in ensemble '%.*s', %s", CONCH_SHOW(run->ticket->model->origin.model),
                 conch_status_message(run->status));
  conch_status_free(run->status);
  return status;
}

static void count(const conch_ensemble_run *run, conch_code code) {
  conch_ticket *ticket = run->ticket;
  conch_tally *tally = &ticket->model->scheduler.tally;
  int64_t now = ticket->timeline.concluded = conch_now();
  ticket->timeline.times = (conch_batch_times){run->started, run->started, now};
  if (code) {
    conch_tally_failure(tally, conch_failure_reason_of(code), ticket->arrived, now);
  } else {
    conch_tally_success(tally, ticket->entries, ticket->arrived, &ticket->timeline.times, now);
    conch_tally_batch(tally, ticket->entries, &ticket->timeline.times, now);
  }
}

static void send(const conch_ensemble_run *run, conch_response *response) {
  if (run->ticket->model->decoupled) {
    conch_timeline_count_response(response, run->started, conch_now());
  }
  conch_respond(response);
}

static void finish(conch_ensemble_run *run) {
  conch_ticket *ticket = run->ticket;
  conch_model *model = ticket->model;
  conch_response *response = &ticket->reserve->response;
  run->finished = true;
  if (model->decoupled)
    conch_envelope_fail(ticket->reserve, conch_envelope_seal(ticket->reserve, NULL, NULL));
  conch_envelope_fail(ticket->reserve, explain(run));
  response->final = true;
  response->busy = run->busy;
  response->origin.device = run->device;
  conch_steps_end(run);
  pthread_mutex_lock(&model->scheduler.mutex);
  count(run, conch_status_code(response->status));
  run->ensemble->runs--;
  run->ensemble->bytes -= ticket->bytes;
  pthread_mutex_unlock(&model->scheduler.mutex);
  if (is_dropped_from_sequence(run)) close_in_steps(model, run->sequence);
  send(run, response);
  if (run->place.lane) leave_lane(run);
  conch_request_release(ticket->request);
}

// Answers.

// Its outputs are where the consumer wants them. The final response waits for the end.
static void take_delivered(conch_ensemble_run *run, conch_envelope *envelope) {
  run->delivering = false;
  if (envelope == run->ticket->reserve) return;
  conch_steps_fail(run, conch_status_copy(envelope->response.status));
  if (run->status) {
    conch_response_free(&envelope->response);
  } else {
    send(run, &envelope->response);
  }
}

static void post_delivered(conch_envelope *envelope) {
  conch_response *response = &envelope->response;
  conch_ensemble_post_response(atomic_load(&response->request->ticket->run), response);
}

static void deliver_answers(conch_ensemble_run *run) {
  conch_ticket *ticket = run->ticket;
  while (!run->delivering && conch_steps_has_answer(run)) {
    conch_envelope *envelope =
        ticket->model->decoupled ? conch_envelope_create(ticket) : ticket->reserve;
    if (!envelope) {
      conch_steps_fail(run, conch_out_of_memory());
      return;
    }
    envelope->response.origin.device = run->device;
    conch_envelope_fail(envelope, conch_steps_take_answer(run, envelope));
    run->delivering = true;
    if (conch_envelope_deliver(envelope, post_delivered)) take_delivered(run, envelope);
  }
}

// Events.

static void heed_flow(conch_ensemble_run *run) {
  conch_scheduler *scheduler = &run->ticket->model->scheduler;
  if (run->status) return;
  if (atomic_load(&run->ticket->request->cancelled)) {
    conch_steps_fail(run, conch_cancelled());
  } else if (atomic_load(&scheduler->stopping)) {
    conch_steps_fail(run, conch_shutting_down());
  }
}

// A request that waits in a lane keeps its place even if it is cancelled, since the one before it
// still runs.
static void take_turn(conch_ensemble_run *run, conch_list responses, conch_list admitted) {
  for (conch_link *link; (link = conch_list_pop(&responses));) {
    conch_envelope *envelope = CONCH_CONTAINER_OF(link, conch_envelope, link);
    if (envelope->response.request == run->ticket->request) {
      take_delivered(run, envelope);
    } else {
      conch_steps_take_response(run, &envelope->response);
    }
  }
  for (conch_link *link; (link = conch_list_pop(&admitted));) {
    conch_ensemble_party *party = CONCH_CONTAINER_OF(link, conch_ensemble_party, at_gate.link);
    if (party == &run->party) {
      run->waits = false;
    } else {
      conch_steps_admit(party);
    }
  }
  if (run->finished || run->waits) return;
  if (!run->started) {
    run->started = run->place.lane ? conch_now() : run->ticket->arrived;
    conch_steps_begin(run);
  }
  heed_flow(run);
  deliver_answers(run);
  conch_steps_advance(run);
  if (!run->active.count && !run->delivering) finish(run);
}

// Called with the mutex held and with a reference to the request, both of which it gives up.
static void drive(conch_ensemble_run *run) {
  conch_request *request = run->ticket->request;
  for (size_t turns = 0; run->stirred; turns++) {
    if (turns == MOST_TURNS && run->lending != CONCH_LEND_FREELY) {
      pthread_mutex_unlock(&run->mutex);
      conch_pool_submit(run->ticket->model->runtime->host.pool, &run->task);
      return;
    }
    conch_list responses = run->responses, admitted = run->admitted;
    run->responses = run->admitted = (conch_list){0};
    run->stirred = false;
    pthread_mutex_unlock(&run->mutex);
    take_turn(run, responses, admitted);
    pthread_mutex_lock(&run->mutex);
  }
  run->driven = false;
  run->lending = CONCH_LEND_BRIEFLY;  // the submitter's thread is done with it
  pthread_mutex_unlock(&run->mutex);
  conch_request_release(request);
}

static void drive_from_pool(conch_task *task) {
  conch_ensemble_run *run = CONCH_CONTAINER_OF(task, conch_ensemble_run, task);
  pthread_mutex_lock(&run->mutex);
  drive(run);
}

// Without an event, it only makes the run look at its flow.
static void post(conch_ensemble_run *run, conch_list *events, conch_link *event) {
  pthread_mutex_lock(&run->mutex);
  if (event) conch_list_append(events, event);
  run->stirred = true;
  if (run->driven) {
    pthread_mutex_unlock(&run->mutex);
    return;
  }
  run->driven = true;
  conch_request_retain(run->ticket->request);
  drive(run);
}

void conch_ensemble_post_response(conch_ensemble_run *run, conch_response *response) {
  post(run, &run->responses, &conch_envelope_of(response)->link);
}

static void post_admitted(conch_task *task) {
  conch_ensemble_party *party = CONCH_CONTAINER_OF(task, conch_ensemble_party, at_gate.admitted);
  post(party->run, &party->run->admitted, &party->at_gate.link);
}

conch_ensemble_party conch_ensemble_party_of(conch_ensemble_run *run) {
  return (conch_ensemble_party){{.admitted.run = post_admitted}, run};
}

void conch_ensemble_flow_changed(conch_ticket *ticket) {
  conch_ensemble_run *run = atomic_load(&ticket->run);
  if (run) post(run, NULL, NULL);
}

// The way in.

static conch_ensemble_run *create_run(conch_ticket *ticket) {
  conch_ensemble *ensemble = ticket->model->ensemble;
  conch_arena *arena = &ticket->request->arena;
  conch_ensemble_run *run = conch_arena_alloc(arena, sizeof(*run));
  if (!run) return NULL;
  *run = (conch_ensemble_run){
      ticket,
      ensemble,
      PTHREAD_MUTEX_INITIALIZER,
      .stirred = true,
      .driven = true,
      .task.run = drive_from_pool,
      .lending = ticket->request->lending,
      .party = conch_ensemble_party_of(run),
      .device = conch_device_kind_name(CONCH_DEVICE_CPU),
      .models = CONCH_ARENA_NEW(arena, conch_model *, ensemble->plan.step_count),
      .readers = CONCH_ARENA_NEW(arena, size_t, ensemble->plan.tensor_count)};
  return run->models && run->readers ? run : NULL;
}

static conch_status read_sequence(conch_ensemble_run *run, conch_table_key *out_lane) {
  conch_request *request = run->ticket->request;
  conch_sequence_step step = {0};
  CONCH_TRY(conch_sequence_step_read(request, &step));
  run->sequence = step.key;
  if (!step.key.bytes.size) return CONCH_OK;
  return conch_lanes_make_key(run->ticket->model->origin.model, step.key.bytes, &request->arena,
                              out_lane);
}

// The engine's bounds on a queue hold for all the requests in an ensemble.
static conch_status let_in(conch_ensemble_run *run, conch_table_key lane) {
  conch_ensemble *ensemble = run->ensemble;
  const conch_model *model = run->ticket->model;
  const conch_engine_options *options = &model->runtime->options;
  size_t bytes = ensemble->bytes + run->ticket->bytes;
  if (ensemble->runs &&
      (ensemble->runs >= options->max_queued_requests || bytes > options->max_queued_bytes)) {
    return conch_queue_full();
  }
  if (lane.bytes.size) {
    CONCH_TRY(conch_lanes_enter(&model->runtime->lanes, lane, &run->party.at_gate, &run->place,
                                &run->waits));
  }
  ensemble->runs++;
  ensemble->bytes = bytes;
  return CONCH_OK;
}

void conch_ensemble_submit(conch_ticket *ticket) {
  conch_model *model = ticket->model;
  conch_ensemble_run *run = create_run(ticket);
  conch_table_key lane = {0};
  conch_status status = run ? CONCH_OK : conch_out_of_memory();
  if (!status && model->takes_sequences) status = read_sequence(run, &lane);
  if (status || !run) {
    conch_scheduler_submit(ticket, status);
    return;
  }
  conch_errands todo = {0};
  int64_t now = conch_now();
  pthread_mutex_lock(&model->scheduler.mutex);
  ticket->arrived = now;
  if (!conch_refuse_if_unwanted(ticket, now, &todo) && (status = let_in(run, lane))) {
    conch_refuse(ticket, status, CONCH_FAILED_REJECTED, now, &todo);
  }
  bool refused = todo.refused.count;
  if (refused && is_dropped_from_sequence(run) &&
      !conch_lanes_note_gap(&model->runtime->lanes, lane)) {
    pthread_mutex_unlock(&model->scheduler.mutex);
    close_in_steps(model, run->sequence);
    pthread_mutex_lock(&model->scheduler.mutex);
  }
  conch_run_errands(model, &todo);
  if (refused) return;
  atomic_store(&ticket->run, run);
  conch_request_retain(ticket->request);
  pthread_mutex_lock(&run->mutex);
  drive(run);
}
