#include "backends/trigger/batch.h"

#include <inttypes.h>

#include "backends/trigger/call.h"
#include "base/join.h"

enum { FAILURES_ALWAYS_LOGGED = 16 };

#define EACH_NEW_CALL(call, batch)                                             \
  for (conch_producer_call *call = (batch)->calls; (call) != (batch)->settled; \
       (call) = (call)->older)

static conch_arena *arena_of(const conch_trigger_batch *batch) {
  return &batch->given->work->arena;
}

// Takes `status`.
static void finish(conch_trigger_batch *batch, conch_status status) {
  for (conch_producer_call *call = batch->calls; call; call = call->older) {
    for (conch_errand *errand = call->errands; errand != call->errands + call->errand_count;
         errand++) {
      for (size_t i = 0; i < errand->request->input_count; i++)
        conch_buffer_release(errand->request->inputs[i].buffer);
      conch_response_free(errand->response);
      conch_request_release(errand->request);
    }
  }
  conch_work_finish(batch->given->work, CONCH_WHOLE_BATCH, status, NULL);
}

// Planning a round.

static conch_status add_call(conch_trigger_batch *batch, const conch_definition *definition,
                             conch_event **events, size_t count) {
  conch_producer_call *call = CONCH_ARENA_NEW(arena_of(batch), conch_producer_call, 1);
  events = conch_arena_copy(arena_of(batch), events, count * sizeof(conch_event *));
  if (!call || !events) return conch_out_of_memory();
  *call = (conch_producer_call){batch->calls, definition, events, count};
  batch->calls = call;
  return CONCH_OK;
}

// `due` has room for all events. A producer that lacks an input fails at once, which is progress.
static conch_status plan_producer(conch_trigger_batch *batch, const conch_definition *definition,
                                  conch_event **due, bool *progress) {
  const conch_producer *producer = definition->producer;
  size_t count = 0, index = producer->index;
  for (conch_event *event = batch->events; event < batch->events + batch->given->count; event++) {
    if (!conch_producer_set_has(&event->wanted, index) ||
        conch_producer_set_has(&event->done, index) ||
        !conch_producer_set_covers(&event->done, &producer->waits)) {
      continue;
    }
    if (conch_producer_set_meets(&event->failed, &producer->waits)) {
      conch_producer_set_add(&event->done, index);
      conch_producer_set_add(&event->failed, index);
      *progress = true;
    } else if (conch_producer_set_has(&event->alone, index)) {
      CONCH_TRY(add_call(batch, definition, &event, 1));
    } else {
      due[count++] = event;
    }
  }
  size_t most = producer->tabular ? count : (size_t)producer->most_entries;
  for (size_t first = 0; first < count; first += most)
    CONCH_TRY(add_call(batch, definition, due + first, CONCH_MIN(most, count - first)));
  return CONCH_OK;
}

// Leaves no new call only if the batch is decided.
static conch_status plan_round(conch_trigger_batch *batch) {
  const conch_menu *menu = &batch->trigger->menu;
  conch_event **due =
      conch_arena_alloc(arena_of(batch), batch->given->count * sizeof(conch_event *));
  if (!due) return conch_out_of_memory();
  batch->settled = batch->calls;
  for (bool progress = true; progress && batch->calls == batch->settled;) {
    for (conch_event *event = batch->events; event < batch->events + batch->given->count; event++) {
      bool ended = conch_event_advance(event, menu);
      if (event->out_of_memory) return conch_out_of_memory();
      if (!event->accepted_only ||
          (ended && conch_trigger_accepts(event->results, menu->path_count)))
        conch_producer_set_join(&event->wanted, &batch->for_asked);
    }
    progress = false;
    for (size_t i = 0; i < menu->producer_count; i++)
      CONCH_TRY(plan_producer(batch, menu->producers[i], due, &progress));
  }
  return CONCH_OK;
}

// The end of a round.

// Otherwise the next event would fail too: a device or a server is lost, or memory has run out.
// An error that says nothing may be a device's, unless the producer runs on this CPU.
static bool blames_the_events(const conch_producer *producer, conch_status failure) {
  conch_code code = conch_status_code(failure);
  bool on_this_cpu = !producer->remote && producer->model->device.kind == CONCH_DEVICE_CPU;
  return code == CONCH_INVALID_ARGUMENT ||
         (on_this_cpu && (code == CONCH_INTERNAL || code == CONCH_UNKNOWN));
}

static void report_failure(const conch_trigger_batch *batch, const conch_producer_call *call,
                           conch_status failure) {
  size_t count = atomic_fetch_add(&batch->trigger->failures, 1) + 1;
  if (count > FAILURES_ALWAYS_LOGGED && (count & (count - 1))) return;
  const conch_events *given = batch->given;
  size_t at = (size_t)(call->events[0] - batch->events);
  CONCH_LOG(batch->trigger->logger, WARNING,
            "producer '%s' failed for event %" PRIu64 ":%" PRIu64 ":%" PRIu64
            " (failure %zu%s): %s",
            call->definition->statement->name.data, given->run ? given->run[at] : 0,
            given->lumi ? given->lumi[at] : 0, given->number ? given->number[at] : 0, count,
            count < FAILURES_ALWAYS_LOGGED ? "" : "; the next to be logged is twice that",
            conch_status_message(failure));
}

static void record_run(const conch_trigger_batch *batch, const conch_producer_call *call) {
  const conch_device_kind kind = call->definition->producer->model->device.kind;
  conch_place place = (conch_place)(CONCH_PLACE_CPU + kind);
  int64_t busy = 0;
  for (size_t i = 0; i < call->errand_count; i++) {
    const conch_response *response = call->errands[i].response;
    busy += response->busy;
    for (int each = CONCH_PLACE_CPU; response->origin.device && each < CONCH_PLACES; each++) {
      if (!strcmp(response->origin.device, conch_place_names[each])) place = (conch_place)each;
    }
  }
  if (call->errand_count && place > CONCH_PLACE_CPU && place < CONCH_PLACE_REMOTE_CPU)
    batch->given->work->ran_on = (conch_device_kind)(place - CONCH_PLACE_CPU);
  // For an event with no object to work on, nothing ran.
  size_t served = 0;
  for (size_t i = 0; i < call->event_count; i++)
    served += conch_producer_rows(call->definition->producer, call->events[i]) > 0;
  for (size_t i = 0; i < call->event_count; i++) {
    conch_event *event = call->events[i];
    if (!conch_producer_rows(call->definition->producer, event)) continue;
    event->places[call->definition->module] = (uint8_t)place;
    if (event->seconds)
      event->seconds[call->definition->module] += (float)busy * 1e-9f / (float)served;
  }
}

// Events that failed together are tried again one by one, in the next round.
static conch_status settle(conch_trigger_batch *batch, const conch_producer_call *call) {
  const conch_producer *producer = call->definition->producer;
  conch_status failure = CONCH_OK;
  for (size_t i = 0; !failure && i < call->errand_count; i++)
    failure = conch_status_copy(call->errands[i].response->status);
  if (!failure) failure = conch_call_deal_out(call, arena_of(batch));
  if (failure && !blames_the_events(producer, failure))
    return conch_status_wrap(failure, "producer '%s'", call->definition->statement->name.data);
  record_run(batch, call);
  bool again = failure && call->event_count > 1;
  for (size_t i = 0; i < call->event_count; i++)
    conch_producer_set_add(again ? &call->events[i]->alone : &call->events[i]->done,
                           producer->index);
  if (failure && !again) {
    conch_producer_set_add(&call->events[0]->failed, producer->index);
    report_failure(batch, call, failure);
  }
  conch_status_free(failure);
  return CONCH_OK;
}

// Rounds.

static conch_work_next end_round;

static void take_response(conch_response *response) {
  conch_errand *errand = response->request->context;
  conch_fence *answered = errand->answered;
  errand->response = response;
  conch_fence_signal(answered, CONCH_OK);
  conch_fence_release(answered);
}

static conch_status send(conch_work *work, const conch_producer *producer, conch_errand *errand,
                         conch_join *join) {
  conch_fence *answered = errand->answered = conch_fence_create();
  if (!answered) return conch_out_of_memory();
  conch_join_add(join, conch_fence_retain(answered));
  errand->request->respond = take_response;
  errand->request->context = errand;
  conch_status status = conch_work_ask(work, producer->model, errand->request);
  if (!status) return CONCH_OK;
  conch_fence_signal(answered, CONCH_OK);
  conch_fence_release(answered);
  return status;
}

static void send_all(void *instance, conch_work *work, conch_status status) {
  (void)instance;
  conch_trigger_batch *batch = work->state;
  size_t count = 0;
  EACH_NEW_CALL(call, batch) count += call->errand_count;
  conch_join *join = status ? NULL : conch_join_create(count, &work->arena);
  if (!join) {
    finish(batch, status ? status : conch_out_of_memory());
    return;
  }
  EACH_NEW_CALL(call, batch) {
    for (size_t i = 0; !status && i < call->errand_count; i++)
      status = send(work, call->definition->producer, &call->errands[i], join);
  }
  conch_fence *answered = conch_join_end(join, status);
  conch_work_then(work, answered, end_round);
  conch_fence_release(answered);
}

static conch_status prepare_all(conch_trigger_batch *batch, conch_fence **out_ready) {
  conch_device_queue *queue = NULL;
  conch_status status = CONCH_OK;
  EACH_NEW_CALL(call, batch) {
    if (!status) status = conch_call_prepare(call, batch, &queue);
  }
  if (queue && !status) return conch_device_queue_end(queue, out_ready);
  conch_device_queue_abandon(queue);
  return status;
}

static void begin_round(conch_trigger_batch *batch, conch_status status) {
  conch_work *work = batch->given->work;
  if (!status && !conch_work_is_wanted(work)) status = conch_cancelled();
  if (!status) status = plan_round(batch);
  if (status || batch->calls == batch->settled) {
    finish(batch, status ? status : conch_trigger_answer(batch));
    return;
  }
  conch_fence *ready = NULL;
  status = prepare_all(batch, &ready);
  if (ready) {
    conch_work_then(work, ready, send_all);
    conch_fence_release(ready);
  } else {
    send_all(NULL, work, status);
  }
}

static void end_round(void *instance, conch_work *work, conch_status status) {
  (void)instance;
  conch_trigger_batch *batch = work->state;
  EACH_NEW_CALL(call, batch) {
    if (!status) status = settle(batch, call);
  }
  begin_round(batch, status);
}

// The start.

static conch_status share_input(const conch_trigger_batch *batch, const conch_product *product) {
  const conch_events *given = batch->given;
  const uint64_t *labels[CONCH_EVENT_LABELS] = {given->run, given->lumi, given->number,
                                                given->time};
  const conch_event_input *input = product->is_label ? NULL : &given->inputs[product->port];
  const char *values = input ? input->values : (const void *)labels[product->port];
  if (input ? !input->present : !values) {
    return product->tensor.optional
               ? CONCH_OK
               : conch_invalid("the menu needs input '%s'", product->tensor.name);
  }
  size_t width = input ? input->width : 1,
         row_size = width * conch_dtype_size(product->tensor.type);
  for (size_t i = 0; i < given->count; i++) {
    size_t first = input ? input->offsets[i] : i, rows = input ? input->offsets[i + 1] - first : 1;
    batch->events[i].shares[product->index] = (conch_share){
        first ? values + first * row_size : values, .rows = (uint32_t)rows, (uint32_t)width, true};
  }
  return CONCH_OK;
}

static conch_status create_events(conch_trigger_batch *batch) {
  const conch_menu *menu = &batch->trigger->menu;
  conch_work *work = batch->given->work;
  conch_arena *arena = &work->arena;
  bool timed = conch_events_want(batch->given, CONCH_OUTPUT_SECONDS);
  batch->events = CONCH_ARENA_NEW(arena, conch_event, batch->given->count);
  if (!batch->events) return conch_out_of_memory();
  for (const conch_work_item *item = work->items; item < work->items + work->item_count; item++) {
    const conch_parameter *choice = conch_request_parameter(item->request, CONCH_ACCEPTED_ONLY);
    if (choice && choice->kind != CONCH_PARAMETER_BOOL)
      return conch_invalid("parameter '" CONCH_ACCEPTED_ONLY "' must be true or false");
    for (int64_t i = 0; i < item->entries; i++) {
      conch_event *event = &batch->events[item->first_entry + i];
      *event = (conch_event){
          arena,
          CONCH_ARENA_NEW(arena, conch_share, menu->product_count),
          CONCH_ARENA_NEW(arena, conch_memo, menu->definition_count),
          .accepted_only = choice && choice->boolean,
          .results = CONCH_ARENA_NEW(arena, uint16_t, menu->path_count),
          .places = CONCH_ARENA_NEW(arena, uint8_t, menu->module_count),
          .seconds = timed ? CONCH_ARENA_NEW(arena, float, menu->module_count) : NULL};
      if (!event->shares || !event->memos || !event->results || !event->places ||
          (timed && !event->seconds))
        return conch_out_of_memory();
    }
  }
  return CONCH_OK;
}

static conch_status set_out(conch_trigger *trigger, conch_work *work) {
  const conch_menu *menu = &trigger->menu;
  conch_events *given;
  CONCH_TRY(conch_events_begin(trigger->layout, work, &given));
  conch_trigger_batch *batch = work->state = CONCH_ARENA_NEW(&work->arena, conch_trigger_batch, 1);
  bool *asked = CONCH_ARENA_NEW(&work->arena, bool, menu->product_count);
  if (!batch || !asked) return conch_out_of_memory();
  *batch = (conch_trigger_batch){trigger, given, .asked = asked};
  CONCH_TRY(create_events(batch));
  for (size_t i = 0; i < menu->product_count; i++) {
    const conch_product *product = menu->products[i];
    asked[i] = !product->is_label && conch_events_want(given, conch_output_of(product));
    if (!product->maker) CONCH_TRY(share_input(batch, product));
    if (product->maker && asked[i])
      conch_producer_set_join(&batch->for_asked, &product->maker->needs);
  }
  return CONCH_OK;
}

void conch_trigger_start(conch_trigger *trigger, conch_work *work) {
  conch_status status = set_out(trigger, work);
  if (status) {
    conch_work_finish(work, CONCH_WHOLE_BATCH, status, NULL);
  } else {
    begin_round(work->state, CONCH_OK);
  }
}
