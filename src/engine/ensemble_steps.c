#include "base/clock.h"
#include "engine/adapt.h"
#include "engine/ensemble_run.h"
#include "engine/ensemble_tensors.h"

// A stream is paused while this many of its responses are on their way through the later steps.
enum { MOST_ANSWERS = 64 };

// One step in one frame.
typedef struct call {
  conch_ensemble_party party;
  conch_link link;
  struct frame *frame;
  size_t step, supplied;
  int64_t at_gate_since;   // 0 unless it had to wait
  conch_request *request;  // once it has been submitted
} call;

typedef struct value {
  conch_column column;  // CONCH_TYPE_INVALID if it was left out; it holds its buffer
  size_t reads;
} value;

typedef struct frame {
  conch_arena arena;
  conch_link link;
  conch_list *list;
  value *values;  // by tensor
  call *calls;    // by step
  size_t open_calls;
} frame;

static call *call_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, call, link);
}

static frame *frame_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, frame, link);
}

static const conch_ensemble_step *step_of(const call *self) {
  return &self->party.run->ensemble->plan.steps[self->step];
}

// 0 for no limit. Sequences that wait for a slot must not keep out those that could free one.
static size_t most_in_flight(const conch_ensemble_run *run, const call *self) {
  if (run->models[self->step]->takes_sequences) return 0;
  return run->ticket->model->config->ensemble_scheduling->max_inflight_requests;
}

// Frames.

static frame *create_frame(conch_ensemble_run *run, size_t scope) {
  const conch_ensemble_plan *plan = &run->ensemble->plan;
  frame *self = conch_arena_create_owner(sizeof(*self));
  if (!self) return NULL;
  self->values = CONCH_ARENA_NEW(&self->arena, value, plan->tensor_count);
  self->calls = conch_arena_alloc(&self->arena, plan->step_count * sizeof(call));
  if (!self->values || !self->calls) {
    conch_arena_destroy_owner(self);
    return NULL;
  }
  conch_ensemble_party party = conch_ensemble_party_of(run);
  for (size_t i = 0; i < plan->step_count; i++) {
    self->calls[i] = (call){party, .frame = self, .step = i};
    self->open_calls += run->models[i] && plan->steps[i].scope == scope;
  }
  self->list = scope == plan->output_scope ? &run->answers : &run->frames;
  conch_list_append(self->list, &self->link);
  return self;
}

static void destroy_frame(const conch_ensemble_run *run, frame *self) {
  for (size_t i = 0; i < run->ensemble->plan.tensor_count; i++) {
    conch_buffer_release(self->values[i].column.buffer);
  }
  conch_list_remove(self->list, &self->link);
  conch_arena_destroy_owner(self);
}

// The tensor now exists in the frame, or never will.
static void supply(conch_ensemble_run *run, frame *self, size_t tensor) {
  const conch_ensemble_tensor *planned = &run->ensemble->plan.tensors[tensor];
  for (size_t i = 0; i < planned->reader_count; i++) {
    call *reader = &self->calls[planned->readers[i]];
    if (run->models[reader->step] && ++reader->supplied == step_of(reader)->input_count) {
      conch_list_append(&run->ready, &reader->link);
    }
  }
}

// Calls.

// A tensor goes with its last reader, so a long chain holds few at a time.
static void end_call(conch_ensemble_run *run, call *self) {
  const conch_ensemble_step *step = step_of(self);
  frame *home = self->frame;
  for (size_t i = 0; i < step->input_count; i++) {
    value *input = &home->values[step->inputs[i].tensor];
    if (++input->reads < run->readers[step->inputs[i].tensor]) continue;
    conch_buffer_release(input->column.buffer);
    input->column = (conch_column){0};
  }
  conch_request_release(self->request);
  conch_list_remove(&run->active, &self->link);
  if (--home->open_calls == 0 && home->list == &run->frames) destroy_frame(run, home);
}

static void leave_gate_and_end(conch_ensemble_run *run, call *self) {
  if (most_in_flight(run, self)) {
    conch_model *model = run->ticket->model;
    pthread_mutex_lock(&model->scheduler.mutex);
    conch_task *next = conch_gate_leave(&run->ensemble->gates[self->step]);
    pthread_mutex_unlock(&model->scheduler.mutex);
    if (next) conch_pool_submit(model->runtime->host.pool, next);
  }
  end_call(run, self);
}

static bool enter_gate(conch_ensemble_run *run, call *self) {
  if (!most_in_flight(run, self)) return true;
  pthread_mutex_t *mutex = &run->ticket->model->scheduler.mutex;
  pthread_mutex_lock(mutex);
  bool inside = conch_gate_enter(&run->ensemble->gates[self->step], most_in_flight(run, self),
                                 &self->party.at_gate);
  pthread_mutex_unlock(mutex);
  if (!inside) self->at_gate_since = conch_now();
  return inside;
}

static bool withdraw(conch_ensemble_run *run, call *self) {
  pthread_mutex_t *mutex = &run->ticket->model->scheduler.mutex;
  pthread_mutex_lock(mutex);
  bool withdrawn = conch_gate_withdraw(&run->ensemble->gates[self->step], &self->party.at_gate);
  pthread_mutex_unlock(mutex);
  return withdrawn;
}

// Cancelling it would end its sequence for another step's error. The client's own cancel reaches it
// through the ticket.
static bool runs_to_its_end(const conch_ensemble_run *run, const call *self) {
  const conch_ensemble_step *step = step_of(self);
  return run->models[self->step]->takes_sequences && !step->decoupled && step->scope == 0;
}

void conch_steps_fail(conch_ensemble_run *run, conch_status status) {
  if (!status) return;
  if (run->status) {
    conch_status_free(status);
    return;
  }
  run->status = status;
  for (conch_link *link = run->active.first, *next; link; link = next) {
    next = link->next;
    if (call_of(link)->request) {
      if (!runs_to_its_end(run, call_of(link))) conch_request_cancel(call_of(link)->request);
    } else if (withdraw(run, call_of(link))) {
      end_call(run, call_of(link));
    }
  }
}

static void post_response(conch_response *response) {
  const call *self = response->request->context;
  conch_ensemble_post_response(self->party.run, response);
}

// Only the last stream is held back for the steps after it. An earlier one might keep the very
// instance that a later stream needs, whereas all other steps end by themselves.
static bool should_pause(const conch_ensemble_run *run, const call *self) {
  return run->paused || (run->flooded && self->step + 1 == run->ensemble->plan.output_scope);
}

static conch_status fill_tensors(const conch_ensemble_run *run, const call *self,
                                 conch_request *request) {
  const conch_ensemble_step *step = step_of(self);
  const conch_model_config *config = run->models[self->step]->shown_config;
  request->inputs = conch_arena_alloc(&request->arena, step->input_count * sizeof(conch_column));
  request->outputs = CONCH_ARENA_NEW(&request->arena, conch_wanted_output, step->output_count);
  if (!request->inputs || !request->outputs) return conch_out_of_memory();
  for (size_t i = 0; i < step->input_count; i++) {
    conch_column *input = &request->inputs[request->input_count];
    *input = self->frame->values[step->inputs[i].tensor].column;
    if (input->type == CONCH_TYPE_INVALID) continue;
    request->input_count++;
    CONCH_TRY(conch_ensemble_make_input(config, step->inputs[i].name, &request->arena, input));
  }
  for (size_t i = 0; i < step->output_count; i++) {
    size_t tensor = step->outputs[i].tensor;
    if (!run->readers[tensor]) continue;
    request->outputs[request->output_count++] = (conch_wanted_output){
        step->outputs[i].name, .on_host = run->ensemble->plan.tensors[tensor].on_host};
  }
  return CONCH_OK;
}

// A caller that only waits may run a long step itself, unless that would hold up another branch.
static conch_lending choose_lending(const conch_ensemble_run *run) {
  bool alone = run->active.count == 1 && !run->ready.count;
  return run->lending == CONCH_LEND_FREELY && !alone ? CONCH_LEND_BRIEFLY : run->lending;
}

static conch_status submit(conch_ensemble_run *run, call *self) {
  const conch_ensemble_step *step = step_of(self);
  const conch_request *parent = run->ticket->request;
  conch_request *request = self->request = conch_request_create();
  if (!request) return conch_out_of_memory();
  CONCH_TRY(fill_tensors(run, self, request));
  request->id = parent->id;
  request->parameters = parent->parameters;
  request->parameter_count = parent->parameter_count;
  request->timeout_us = parent->timeout_us;
  request->waited = parent->waited + (run->started - run->ticket->arrived) +
                    (self->at_gate_since ? conch_now() - self->at_gate_since : 0);
  request->lending = choose_lending(run);
  request->takes_streams = step->decoupled;
  request->takes_memory = step->memory;
  request->respond = post_response;
  request->context = self;
  if (step->decoupled) conch_request_set_paused(request, should_pause(run, self));
  // Those that follow a stream are not kept for a trace, since they may be any number.
  return conch_ticket_submit_step(run->ticket, run->models[self->step], request, step->scope == 0);
}

void conch_steps_admit(conch_ensemble_party *party) {
  call *self = CONCH_CONTAINER_OF(party, call, party);
  conch_ensemble_run *run = party->run;
  conch_status status = CONCH_OK;
  if (!run->status && !(status = submit(run, self))) return;
  leave_gate_and_end(run, self);
  conch_steps_fail(run, status);
}

static void steer_streams(conch_ensemble_run *run) {
  bool paused = atomic_load(&run->ticket->request->paused);
  bool flooded = run->answers.count >= (run->flooded ? MOST_ANSWERS / 2 : MOST_ANSWERS);
  if (paused == run->paused && flooded == run->flooded) return;
  run->paused = paused;
  run->flooded = flooded;
  for (conch_link *link = run->active.first; link; link = link->next) {
    const call *each = call_of(link);
    if (each->request && step_of(each)->decoupled) {
      conch_request_set_paused(each->request, should_pause(run, each));
    }
  }
}

void conch_steps_advance(conch_ensemble_run *run) {
  steer_streams(run);
  for (conch_link *link; !run->status && (link = conch_list_pop(&run->ready));) {
    conch_list_append(&run->active, link);
    if (enter_gate(run, call_of(link))) conch_steps_admit(&call_of(link)->party);
  }
}

// Takes the response, whose outputs are in the order of the step's, but perhaps not all there.
static conch_status take_outputs(conch_ensemble_run *run, const call *self,
                                 conch_response *response) {
  const conch_ensemble_step *step = step_of(self);
  frame *home = step->decoupled ? create_frame(run, self->step + 1) : self->frame;
  conch_column **places = CONCH_ARENA_NEW(&response->arena, conch_column *, response->output_count);
  if (!home || !places) {
    conch_response_free(response);
    return conch_out_of_memory();
  }
  const conch_ensemble_port *port = step->outputs;
  for (size_t i = 0; i < response->output_count; i++) {
    while (!conch_text_equal(port->name, response->outputs[i].name)) port++;
    places[i] = &home->values[port->tensor].column;
  }
  CONCH_TRY(conch_ensemble_take_outputs(response, places, &home->arena));
  for (size_t i = 0; i < step->output_count; i++) supply(run, home, step->outputs[i].tensor);
  return CONCH_OK;
}

void conch_steps_take_response(conch_ensemble_run *run, conch_response *response) {
  call *self = response->request->context;
  bool final = response->final;
  run->busy += response->busy;
  const char *device = response->origin.device;
  if (device && strcmp(device, conch_device_kind_name(CONCH_DEVICE_CPU)) != 0) run->device = device;
  conch_status status = conch_status_copy(response->status);
  if (run->status || !response->output_count) {
    conch_response_free(response);
  } else {
    status = take_outputs(run, self, response);
  }
  if (final) leave_gate_and_end(run, self);
  conch_steps_fail(run, status);
}

// The beginning and the end.

static conch_status find_needed_models(conch_ensemble_run *run) {
  const conch_ticket *ticket = run->ticket;
  const conch_ensemble_plan *plan = &run->ensemble->plan;
  for (size_t i = 0; i < ticket->model->config->output_count; i++) {
    run->readers[plan->outputs[i]] += ticket->output_positions[i] < ticket->wanted_count;
  }
  for (size_t i = plan->step_count; i-- > 0;) {
    const conch_ensemble_step *step = &plan->steps[plan->order[i]];
    bool needed = false;
    for (size_t k = 0; k < step->output_count; k++) needed |= run->readers[step->outputs[k].tensor];
    if (!needed) continue;
    for (size_t k = 0; k < step->input_count; k++) run->readers[step->inputs[k].tensor]++;
    CONCH_TRY(conch_engine_find(ticket->model->runtime->engine, step->model, step->version,
                                &run->models[plan->order[i]]));
  }
  return CONCH_OK;
}

static conch_status begin(conch_ensemble_run *run) {
  const conch_ticket *ticket = run->ticket;
  const conch_model_config *config = ticket->model->config;
  CONCH_TRY(find_needed_models(run));
  frame *root = create_frame(run, 0);
  if (!root) return conch_out_of_memory();
  for (size_t i = 0; i < config->input_count; i++) {
    conch_column *input = &root->values[i].column;
    if (ticket->inputs[i]) *input = *ticket->inputs[i];
    conch_buffer_retain(input->buffer);
    CONCH_TRY(conch_reshape_input(config, i, &root->arena, input));
    supply(run, root, i);
  }
  return CONCH_OK;
}

void conch_steps_begin(conch_ensemble_run *run) {
  conch_steps_fail(run, begin(run));
}

bool conch_steps_has_answer(const conch_ensemble_run *run) {
  return !run->status && run->answers.first && !frame_of(run->answers.first)->open_calls;
}

conch_status conch_steps_take_answer(conch_ensemble_run *run, conch_envelope *envelope) {
  const conch_ticket *ticket = run->ticket;
  frame *answer = frame_of(run->answers.first);
  conch_status status = CONCH_OK;
  for (size_t i = 0; !status && i < ticket->model->config->output_count; i++) {
    conch_column output = answer->values[run->ensemble->plan.outputs[i]].column;
    if (ticket->output_positions[i] >= ticket->wanted_count || !output.type) continue;
    status = conch_ensemble_add_output(envelope, i, output);
  }
  destroy_frame(run, answer);
  return status ? status : conch_envelope_seal(envelope, NULL, NULL);
}

void conch_steps_end(conch_ensemble_run *run) {
  while (run->frames.first) destroy_frame(run, frame_of(run->frames.first));
  while (run->answers.first) destroy_frame(run, frame_of(run->answers.first));
  for (size_t i = 0; i < run->ensemble->plan.step_count; i++) conch_model_release(run->models[i]);
}
