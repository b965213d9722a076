#include "detector/event_frame.h"

#include "base/blocks.h"

enum {
  MOST_DEVICE_CONDITIONS = 256 << 20,  // bytes
  WORKS_IN_FLIGHT = 2,                 // one's copies overlap the other's kernels
  // A part's limits, in events and in bytes of input.
  CPU_PART_EVENTS = 16,
  CPU_PART_BYTES = 64 << 10,
  DEVICE_PART_EVENTS = 64,
  DEVICE_PART_BYTES = 16 << 20,
};

typedef struct instance {
  conch_event_frame *frame;
  conch_device device;
} instance;

// A work's way through its parts. A stage names the next, and may leave a fence to pass before it.
typedef struct journey journey;
typedef conch_status stage(journey *self, conch_fence **out_fence);

struct journey {
  const instance *on;
  conch_event_part part;
  conch_conditions_span *span;  // the part's
  size_t most_events;           // in a part
  size_t records_placed;
  conch_buffer *arriving;  // the conditions whose fence is pending
  stage *next;             // NULL at the end
  conch_status status;
  bool done;  // the part's last step has run
};

conch_status conch_event_frame_load(conch_event_frame *frame, const conch_event_chain *chain,
                                    const conch_model_source *source, const conch_host *host,
                                    conch_model_traits *out_traits) {
  frame->chain = *chain;
  frame->config = source->config;
  conch_device_copies_init(&frame->copies, MOST_DEVICE_CONDITIONS);
  out_traits->works_in_flight = WORKS_IN_FLIGHT;
  CONCH_TRY(conch_event_complete_config(&chain->schema, source, &frame->layout));
  return conch_conditions_load(source, host->logger, chain->records, chain->record_count,
                               &frame->conditions);
}

void conch_event_frame_unload(void *model) {
  conch_event_frame *frame = model;
  conch_device_copies_clear(&frame->copies);
  conch_conditions_free(frame->conditions);
}

void conch_event_frame_describe(const void *model, conch_bytes *out_facts) {
  const conch_event_frame *frame = model;
  conch_bytes_printf(out_facts, "method: %s\nconditions from files:", frame->chain.method);
  size_t given = 0;
  for (size_t i = 0; i < frame->chain.record_count; i++) {
    if (conch_conditions_has_table(frame->conditions, i))
      conch_bytes_printf(out_facts, "%s %s", given++ ? "," : "", frame->chain.records[i].name);
  }
  conch_bytes_append_string(out_facts, given ? "\n" : " none\n");
  conch_options_describe(&frame->chain.options, frame->config, out_facts);
}

conch_status conch_event_frame_open(void *model, const conch_device *device, void **out_instance) {
  conch_event_frame *frame = model;
  if (frame->chain.prepare) CONCH_TRY(frame->chain.prepare(device));
  instance *opened = conch_block_acquire(sizeof(*opened), NULL);
  if (!opened) return conch_out_of_memory();
  *opened = (instance){frame, *device};
  *out_instance = opened;
  return CONCH_OK;
}

void conch_event_frame_close(void *opened) {
  conch_block_release(opened, sizeof(instance));
}

static stage begin_part, run_step;

static conch_status end_part(journey *self, conch_fence **out_fence) {
  (void)out_fence;
  const conch_event_part *part = &self->part;
  size_t end = part->first_event + part->events;
  self->span += end == self->span->first_event + self->span->events;
  self->next = end < part->batch->count ? begin_part : NULL;
  return self->next ? CONCH_OK : conch_part_join_outputs(part);
}

static conch_status fence_step(journey *self, conch_fence **out_fence) {
  conch_device_queue *queue = self->part.queue;
  self->next = self->done ? end_part : run_step;
  if (!self->done) return conch_device_queue_fence(queue, out_fence);
  self->part.queue = NULL;
  return conch_device_queue_end(queue, out_fence);
}

// Gives up a part that is too much at once, and goes back to its first event with shorter ones.
static conch_status halve_part(journey *self, conch_fence **out_fence) {
  conch_device_queue *queue = self->part.queue;
  self->most_events = (self->part.events + 1) / 2;
  self->part.events = 0;
  self->part.queue = NULL;
  self->next = begin_part;
  return conch_device_queue_end(queue, out_fence);
}

static conch_status run_step(journey *self, conch_fence **out_fence) {
  self->done = false;
  conch_status status = self->on->frame->chain.step(&self->part, &self->done);
  self->part.step++;
  *out_fence = self->part.awaited;
  self->part.awaited = NULL;
  self->next = fence_step;
  bool too_much = status && conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED;
  if (!too_much || self->part.events == 1 || self->part.has_outputs) return status;
  conch_status_free(status);
  self->next = halve_part;
  return CONCH_OK;
}

static conch_status place_record(journey *self, conch_fence **out_fence) {
  conch_event_frame *frame = self->on->frame;
  size_t record = self->records_placed++;
  if (record == frame->chain.record_count) {
    self->next = run_step;
    return CONCH_OK;
  }
  CONCH_TRY(conch_device_copies_find(&frame->copies, self->span->versions[record],
                                     &self->on->device, &self->arriving, out_fence));
  self->part.conditions[record] = conch_device_queue_use(self->part.queue, self->arriving);
  if (*out_fence) return CONCH_OK;
  conch_buffer_release(self->arriving);
  self->arriving = NULL;
  return CONCH_OK;
}

static conch_status begin_part(journey *self, conch_fence **out_fence) {
  (void)out_fence;
  conch_event_part *part = &self->part;
  if (!conch_work_is_wanted(part->batch->work)) return conch_cancelled();
  bool on_cpu = self->on->device.kind == CONCH_DEVICE_CPU;
  size_t left = self->span->first_event + self->span->events - part->first_event - part->events;
  CONCH_TRY(conch_part_advance(part, CONCH_MIN(left, self->most_events),
                               on_cpu ? CPU_PART_BYTES : DEVICE_PART_BYTES));
  self->records_placed = 0;
  self->next = place_record;
  return conch_device_queue_begin(&self->on->device, &part->queue);
}

static void go_on(void *opened, conch_work *work, conch_status fence_status) {
  journey *self = work->state;
  if (self->arriving) {
    conch_device_copies_settle(&((instance *)opened)->frame->copies, self->arriving, !fence_status);
    conch_buffer_release(self->arriving);
    self->arriving = NULL;
  }
  if (self->status) {
    conch_status_free(fence_status);
  } else {
    self->status = fence_status;
  }
  while (!self->status && self->next) {
    conch_fence *fence = NULL;
    self->status = self->next(self, &fence);
    if (!fence) continue;
    conch_work_then(work, fence, go_on);
    conch_fence_release(fence);
    return;
  }
  conch_device_queue_abandon(self->part.queue);
  conch_arena_clear(&self->part.arena);
  conch_work_finish(work, CONCH_WHOLE_BATCH, self->status, NULL);
}

static conch_status set_out(const instance *on, conch_work *work) {
  journey *self = CONCH_ARENA_NEW(&work->arena, journey, 1);
  if (!self) return conch_out_of_memory();
  conch_events *batch;
  CONCH_TRY(conch_events_begin(on->frame->layout, work, &batch));
  *self = (journey){on, {on->frame, .batch = batch}, .next = begin_part};
  self->most_events = on->device.kind == CONCH_DEVICE_CPU ? CPU_PART_EVENTS : DEVICE_PART_EVENTS;
  work->state = self;
  return conch_conditions_cut(on->frame->conditions, batch, &work->arena, &self->span);
}

void conch_event_frame_start(void *opened, conch_work *work) {
  conch_status status = set_out(opened, work);
  if (status) {
    conch_work_finish(work, CONCH_WHOLE_BATCH, status, NULL);
  } else {
    go_on(opened, work, CONCH_OK);
  }
}
