#include "engine/running_work.h"

#include <inttypes.h>

#include "base/clock.h"
#include "engine/adapt.h"
#include "engine/loaded_model.h"
#include "engine/sequence_tensors.h"
#include "engine/staging.h"

static conch_running_work *running(const conch_work *work) {
  return CONCH_CONTAINER_OF(work, conch_running_work, work);
}

conch_running_work *conch_running_work_hold(conch_running_work *work) {
  atomic_fetch_add_explicit(&work->holds, 1, memory_order_relaxed);
  return work;
}

void conch_running_work_release(conch_running_work *work) {
  if (atomic_fetch_sub(&work->holds, 1) != 1) return;
  for (size_t i = 0; work->outputs && i < work->instance->model->config->output_count; i++) {
    conch_buffer_release(work->outputs[i].buffer);
  }
  // Last, since the requests are what keeps the model alive.
  for (size_t i = 0; i < work->work.item_count; i++) {
    conch_request_release(work->outboxes[i].ticket->request);
  }
  conch_arena_destroy_owner(work);
}

static bool wants(const conch_work *work, size_t output) {
  for (size_t i = 0; i < work->item_count; i++) {
    const conch_ticket *ticket = running(work)->outboxes[i].ticket;
    if (ticket->output_positions[output] < ticket->wanted_count) return true;
  }
  return false;
}

static conch_status keep_output(conch_running_work *self, size_t request, size_t output,
                                conch_column *column, const conch_device *writer) {
  conch_work *work = &self->work;
  const conch_model_config *config = self->instance->model->config;
  if (request != CONCH_WHOLE_BATCH || conch_running_work_is_lone(self)) {
    conch_envelope *draft =
        conch_outbox_draft(&self->outboxes[request == CONCH_WHOLE_BATCH ? 0 : request]);
    return draft ? conch_envelope_add(draft, output, column, writer) : conch_out_of_memory();
  }
  if (!self->outputs)
    self->outputs = CONCH_ARENA_NEW(&work->arena, conch_column, config->output_count);
  if (!self->outputs) return conch_out_of_memory();
  return conch_output_share(column, &work->arena, &self->outputs[output]);
}

static conch_status add_output(conch_work *work, size_t request, size_t output,
                               conch_column *column, const conch_device *writer) {
  const conch_model_config *config = running(work)->instance->model->config;
  conch_column adapted = *column;
  adapted.name = config->output[output].name;
  adapted.type = config->output[output].data_type;
  CONCH_TRY(conch_adapt_output(config, work, output, &adapted));
  if (request == CONCH_WHOLE_BATCH && config->max_batch_size &&
      (!adapted.rank || adapted.shape[0] != work->entries)) {
    return conch_fail(CONCH_INTERNAL,
                      "the model gave output '%.*s' the shape %s for a batch of %" PRId64,
                      CONCH_SHOW(adapted.name), conch_shape_show(adapted.shape, adapted.rank).text,
                      work->entries);
  }
  CONCH_TRY(keep_output(running(work), request, output, &adapted, writer));
  column->type = adapted.type;
  column->data = adapted.data;
  column->size = adapted.size;
  if (writer) {
    column->buffer = adapted.buffer;
    column->start = adapted.start;
  }
  return CONCH_OK;
}

static void emit(conch_work *work, size_t request, conch_fence *fence) {
  conch_outbox_emit(&running(work)->outboxes[request], fence);
}

static bool may_run_again(const conch_running_work *self, conch_status status) {
  if (!status || conch_status_code(status) == CONCH_CANCELLED) return false;
  if (self->instance->model->traits.stateful) return false;
  for (size_t i = 0; i < self->work.item_count; i++) {
    if (self->outboxes[i].emitted || self->outboxes[i].finished) return false;
  }
  return true;
}

// The fence of a batch that was finished as a whole has passed, with `fence_status`.
static void end_batch(conch_fence_waiter *waiter, conch_status fence_status) {
  conch_running_work *self = CONCH_CONTAINER_OF(waiter, conch_running_work, waiter);
  conch_fence_release(self->fence);
  conch_status status = self->status ? self->status : fence_status;
  if (status != fence_status) conch_status_free(fence_status);
  if (may_run_again(self, status)) {
    for (size_t i = 0; i < self->work.item_count; i++) {
      conch_outbox *outbox = &self->outboxes[i];
      if (outbox->draft) conch_response_free(&outbox->draft->response);
      conch_status_free(outbox->lost);
    }
    conch_scheduler_retry(self);
    atomic_fetch_sub(&self->holds, self->work.item_count);
  } else {
    for (size_t i = 0; i < self->work.item_count; i++) {
      conch_outbox *outbox = &self->outboxes[i];
      if (!outbox->finished) conch_outbox_finish(outbox, conch_status_copy(status), NULL);
    }
  }
  conch_status_free(status);
  conch_running_work_release(self);
}

static void finish(conch_work *work, size_t request, conch_status status, conch_fence *fence) {
  conch_running_work *self = running(work);
  if (request != CONCH_WHOLE_BATCH || work->item_count == 1) {
    conch_outbox *outbox = &self->outboxes[request == CONCH_WHOLE_BATCH ? 0 : request];
    outbox->finished = true;
    conch_outbox_finish(outbox, status, fence);
    return;
  }
  conch_running_work_hold(self);
  self->status = status;
  self->fence = conch_fence_retain(fence);
  self->waiter.reached = end_batch;
  conch_status fence_status;
  if (conch_fence_passed(fence, &self->waiter, &fence_status))
    end_batch(&self->waiter, fence_status);
}

static void continuation_due(conch_fence_waiter *waiter, conch_status status) {
  conch_running_work *self = CONCH_CONTAINER_OF(waiter, conch_running_work, waiter);
  conch_fence_release(self->fence);
  self->status = status;
  conch_scheduler_continue(self);
}

static void then(conch_work *work, conch_fence *fence, conch_work_next *next) {
  conch_running_work *self = running(work);
  self->next = next;
  self->fence = conch_fence_retain(fence);
  self->waiter.reached = continuation_due;
  conch_status status;
  if (conch_fence_passed(fence, &self->waiter, &status)) continuation_due(&self->waiter, status);
}

void conch_running_work_continue(conch_running_work *work) {
  conch_status status = work->status;
  work->status = CONCH_OK;
  work->next(work->instance->state, &work->work, status);
}

static int64_t wanted_until(const conch_ticket *ticket) {
  bool ended =
      atomic_load(&ticket->request->cancelled) || atomic_load(&ticket->model->scheduler.stopping);
  return ended ? 0 : ticket->request->deadline;
}

int64_t conch_running_work_wanted_until(const conch_running_work *work) {
  int64_t latest = 0;
  for (size_t i = 0; i < work->work.item_count; i++) {
    int64_t own = wanted_until(work->outboxes[i].ticket);
    latest = CONCH_MAX(latest, own);
  }
  return latest;
}

static conch_flow flow(const conch_work *work, size_t index) {
  const conch_ticket *ticket = running(work)->outboxes[index].ticket;
  int64_t end = wanted_until(ticket);
  if (end != CONCH_NEVER && end <= conch_now()) return CONCH_FLOW_CANCELLED;
  bool held_back = ticket->turn && atomic_load(&ticket->turn->held_back);
  return held_back || atomic_load(&ticket->request->paused) ? CONCH_FLOW_PAUSED : CONCH_FLOW_GO;
}

static conch_status submit(conch_work *work, size_t request, conch_text model, int64_t version,
                           conch_request *subrequest) {
  return conch_ticket_submit_child(running(work)->outboxes[request].ticket, model, version,
                                   subrequest);
}

// Among several requests, one that is cancelled must not take the others' sub-request with it.
static conch_status ask(conch_work *work, const conch_dependency *dependency,
                        conch_request *subrequest) {
  if (work->item_count == 1)
    return conch_ticket_submit_to(running(work)->outboxes[0].ticket, dependency->model, subrequest);
  int64_t end = conch_running_work_wanted_until(running(work));
  subrequest->deadline = CONCH_MIN(subrequest->deadline, end);
  return conch_model_submit(dependency->model, subrequest);
}

static const conch_work_ops ops = {wants, add_output, emit, finish, then, flow, submit, ask};

conch_running_work *conch_running_work_create(conch_instance *instance, size_t count, int64_t now) {
  conch_running_work *self = conch_arena_create_owner(sizeof(*self));
  if (!self) return NULL;
  self->items = conch_arena_alloc(&self->work.arena, count * sizeof(*self->items));
  self->outboxes = CONCH_ARENA_NEW(&self->work.arena, conch_outbox, count);
  if (!self->items || !self->outboxes) {
    conch_arena_destroy_owner(self);
    return NULL;
  }
  self->work.items = self->items;
  self->work.ops = &ops;
  self->work.ran_on = instance->device.kind;
  self->instance = instance;
  self->times.taken = self->times.started = now;
  atomic_init(&self->holds, count);
  return self;
}

void conch_running_work_add(conch_running_work *work, conch_ticket *ticket, int64_t row) {
  size_t index = work->work.item_count++;
  work->work.entries = CONCH_MAX(work->work.entries, row);
  work->items[index] = (conch_work_item){ticket->request, work->work.entries, ticket->entries};
  work->work.entries += ticket->entries;
  conch_outbox *outbox = &work->outboxes[index];
  outbox->work = work;
  outbox->ticket = ticket;
  outbox->inputs = ticket->inputs;
  outbox->item = &work->items[index];
}

static conch_status join_input(conch_running_work *self, size_t input, conch_column *out_joined) {
  conch_work *work = &self->work;
  const conch_model *model = self->instance->model;
  size_t count = 0, most = model->sequences ? (size_t)work->entries : 0;
  const conch_column **parts =
      CONCH_ARENA_NEW(&work->arena, const conch_column *, CONCH_MAX(most, work->item_count));
  if (!parts) return conch_out_of_memory();
  const conch_column *filler = NULL;
  int64_t row = 0;
  for (size_t i = 0; i < work->item_count; i++) {
    const conch_column *own = self->outboxes[i].inputs[input];
    for (; row < work->items[i].first_entry; row++) {  // the slots of idle sequences
      if (!filler) CONCH_TRY(conch_sequence_tensors_fill(model, input, own, &work->arena, &filler));
      parts[count++] = filler;
    }
    parts[count++] = own;
    row += work->items[i].entries;
  }
  return conch_column_join(parts, count, &work->arena, out_joined);
}

static conch_status gather_inputs(conch_running_work *self) {
  conch_work *work = &self->work;
  const conch_model_config *config = self->instance->model->config;
  work->input_count = conch_count_model_inputs(config);
  conch_column *inputs = conch_arena_alloc(&work->arena, work->input_count * sizeof(*inputs));
  if (!inputs) return conch_out_of_memory();
  work->inputs = inputs;
  bool copied = false;
  for (size_t i = 0; i < config->input_count; i++) {
    const conch_column *first = self->outboxes[0].inputs[i];
    if (!first) {
      inputs[i] = (conch_column){0};
    } else if (conch_running_work_is_lone(self) &&
               !((uintptr_t)first->data & (conch_dtype_size(first->type) - 1))) {
      inputs[i] = *first;
    } else {
      CONCH_TRY(join_input(self, i, &inputs[i]));
      copied = true;
    }
  }
  if (copied) self->times.started = conch_now();
  return conch_adapt_inputs(config, work, inputs);
}

static void start_back_end(conch_running_work *work, conch_status status) {
  conch_instance *instance = work->instance;
  if (!status) status = gather_inputs(work);
  if (status) {
    finish(&work->work, CONCH_WHOLE_BATCH, status, NULL);
  } else {
    instance->model->backend->start(instance->state, &work->work);
  }
}

static void start_staged(void *instance, conch_work *work, conch_status status) {
  (void)instance;
  running(work)->times.started = conch_now();
  start_back_end(running(work), status ? status : conch_check_staged_inputs(running(work)));
}

void conch_running_work_start(conch_running_work *work) {
  conch_fence *staged;
  conch_status status = conch_stage_inputs(work, &staged);
  if (staged) {
    then(&work->work, staged, start_staged);
    conch_fence_release(staged);
  } else {
    start_back_end(work, status);
  }
}
