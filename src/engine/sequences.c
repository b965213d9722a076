#include "engine/sequences.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "engine/loaded_model.h"
#include "engine/sequence_tensors.h"

// One instance's slots.
typedef struct slots {
  conch_instance *instance;
  conch_list holders;  // by rising row
  conch_list ready;    // by the time that they became so
} slots;

typedef struct conch_sequence {
  conch_arena arena;
  conch_table_entry entry;
  bool open;         // in the table, so it takes more requests
  conch_list steps;  // the first may be running
  conch_column *states;

  slots *home;  // NULL in the backlog
  int64_t row;
  conch_link slot_link;

  conch_list *place;  // the backlog, its home's ready ones or the idle ones; NULL while running
  conch_link link;
  int64_t since;
} conch_sequence;

struct conch_sequences {
  conch_model *model;
  const conch_config_sequence_batching *config;
  size_t slots_each;
  slots *homes;  // by instance
  conch_table open;
  conch_list backlog, idle;
  size_t count;
  bool keeps_rows;  // a slot is a row of every batch, which needs a control to mark the idle ones
  bool holds_on, holds_model, winds_down;
  atomic_uint_fast64_t last_own_id;
};

static conch_sequence *sequence_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, conch_sequence, link);
}

static conch_sequence *holder_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, conch_sequence, slot_link);
}

static conch_sequence_step *step_of(conch_link *link) {
  return CONCH_CONTAINER_OF(link, conch_sequence_step, link);
}

static conch_ticket *next_ticket(const conch_sequence *sequence) {
  return step_of(sequence->steps.first)->ticket;
}

static size_t rows_of(const conch_model *model) {
  return (size_t)CONCH_MAX(model->config->max_batch_size, 1);
}

conch_status conch_sequences_create(conch_model *model) {
  conch_sequences *self = CONCH_ARENA_NEW(&model->arena, conch_sequences, 1);
  slots *homes = CONCH_ARENA_NEW(&model->arena, slots, model->instance_count);
  if (!self || !homes) return conch_out_of_memory();
  for (size_t i = 0; i < model->instance_count; i++) homes[i].instance = &model->instances[i];
  self->model = model;
  self->config = model->config->sequence_batching;
  self->homes = homes;
  int32_t candidates = self->config->oldest ? self->config->oldest->max_candidate_sequences : 0;
  self->slots_each = candidates > 0 ? (size_t)candidates : rows_of(model);
  for (size_t i = 0; !self->config->oldest && i < model->sequence_tensors->control_count; i++)
    self->keeps_rows |= model->sequence_tensors->controls[i].kind == CONCH_CONTROL_SEQUENCE_READY;
  model->sequences = self;
  return CONCH_OK;
}

conch_status conch_sequences_admit(conch_ticket *ticket) {
  conch_sequences *self = ticket->model->sequences;
  conch_text name = ticket->model->origin.model;
  if (ticket->entries > 1) {
    return conch_invalid(
        "inference request to model '%.*s' must specify batch-size 1 due to requirements of "
        "sequence batcher",
        CONCH_SHOW(name));
  }
  conch_sequence_step *step = CONCH_ARENA_NEW(&ticket->request->arena, conch_sequence_step, 1);
  if (!step) return conch_out_of_memory();
  step->ticket = ticket;
  CONCH_TRY(conch_sequence_step_read(ticket->request, step));
  if (!step->key.bytes.size) {
    if (!self->config->iterative_sequence) {
      return conch_invalid(
          "inference request to model '%.*s' must specify a non-zero or non-empty correlation ID",
          CONCH_SHOW(name));
    }
    step->id.number = atomic_fetch_add(&self->last_own_id, 1) + 1;
    step->starts = true;
  }
  ticket->step = step;
  return conch_sequence_tensors_admit(step);
}

// The life of a sequence.

static void move_to(conch_sequence *sequence, conch_list *place, int64_t now) {
  if (sequence->place) conch_list_remove(sequence->place, &sequence->link);
  if (place) conch_list_append(place, &sequence->link);
  sequence->place = place;
  sequence->since = now;
}

static void drop_states(const conch_sequences *self, conch_column *states) {
  for (size_t i = 0; i < self->config->state_count; i++) {
    conch_buffer_release(states[i].buffer);
    states[i] = (conch_column){0};
  }
}

static void make_ready(conch_sequences *self, conch_sequence *sequence, int64_t now) {
  conch_ticket *ticket = next_ticket(sequence);
  if (ticket->step->starts) drop_states(self, sequence->states);
  for (size_t i = 0; i < self->config->state_count; i++) {
    const conch_state_tensor *state = &self->model->sequence_tensors->states[i];
    ticket->inputs[state->input] =
        sequence->states[i].type ? &sequence->states[i] : &state->initial;
  }
  move_to(sequence, &sequence->home->ready, now);
}

// The lowest free row, so that batches need little filling.
static void give_slot(conch_sequences *self, conch_sequence *sequence, slots *home, int64_t now) {
  conch_link *later = self->config->oldest ? NULL : home->holders.first;
  for (; later && holder_of(later)->row == sequence->row; later = later->next) sequence->row++;
  conch_list_insert(&home->holders, later, &sequence->slot_link);
  sequence->home = home;
  for (conch_link *link = sequence->steps.first; link && self->model->ordered; link = link->next)
    conch_order_enter(step_of(link)->ticket);
  make_ready(self, sequence, now);
}

static void close_sequence(conch_sequences *self, conch_sequence *sequence) {
  if (sequence->open) conch_table_remove(&self->open, &sequence->entry);
  sequence->open = false;
}

static void end_sequence(conch_sequences *self, conch_sequence *sequence, int64_t now) {
  slots *home = sequence->home;
  if (home) conch_list_remove(&home->holders, &sequence->slot_link);
  close_sequence(self, sequence);
  move_to(sequence, NULL, now);
  drop_states(self, sequence->states);
  conch_arena_destroy_owner(sequence);
  self->count--;
  if (home && self->backlog.first) give_slot(self, sequence_of(self->backlog.first), home, now);
}

// While it winds down, an idle sequence may yet get a request that is on its way through an
// ensemble.
static bool must_make_way(const conch_sequences *self) {
  return self->winds_down && (self->backlog.first || atomic_load(&self->model->scheduler.stopping));
}

static void make_way(conch_sequences *self, int64_t now) {
  while (self->idle.first && must_make_way(self))
    end_sequence(self, sequence_of(self->idle.first), now);
}

static conch_sequence *create_sequence(conch_sequences *self, conch_table_key key) {
  conch_sequence *sequence = conch_arena_create_owner(sizeof(*sequence));
  if (!sequence) return NULL;
  sequence->states = CONCH_ARENA_NEW(&sequence->arena, conch_column, self->config->state_count);
  key.bytes = conch_arena_copy_text(&sequence->arena, key.bytes);
  sequence->entry.key = key;
  sequence->open = key.bytes.size > 0;
  if (!sequence->states || !key.bytes.data ||
      (sequence->open && !conch_table_add(&self->open, &sequence->entry))) {
    conch_arena_destroy_owner(sequence);
    return NULL;
  }
  self->count++;
  return sequence;
}

// NULL if every slot is held.
static slots *emptiest_home(const conch_sequences *self) {
  slots *best = NULL;
  for (slots *home = self->homes; home < self->homes + self->model->instance_count; home++) {
    size_t to_beat = best ? best->holders.count : self->slots_each;
    if (!home->instance->passive && home->holders.count < to_beat) best = home;
  }
  return best;
}

static conch_status not_started(const conch_sequence_step *step) {
  char number[24];
  snprintf(number, sizeof(number), "%" PRIu64, step->id.number);
  conch_text id = step->id.string.size ? step->id.string : conch_text_of(number);
  return conch_invalid(
      "inference request for sequence %.*s to model '%.*s' must specify the START flag on the "
      "first request of the sequence",
      CONCH_SHOW(id), CONCH_SHOW(step->ticket->model->origin.model));
}

conch_status conch_sequences_join(conch_ticket *ticket, int64_t now) {
  conch_sequences *self = ticket->model->sequences;
  conch_sequence_step *step = ticket->step;
  conch_table_entry *entry = conch_table_find(&self->open, step->key);
  if (!entry && !step->starts) return not_started(step);
  conch_sequence *sequence =
      entry ? CONCH_CONTAINER_OF(entry, conch_sequence, entry) : create_sequence(self, step->key);
  if (!sequence) return conch_out_of_memory();
  step->sequence = sequence;
  conch_list_append(&sequence->steps, &step->link);
  if (step->ends || self->config->iterative_sequence) close_sequence(self, sequence);
  slots *home = entry ? NULL : emptiest_home(self);
  if (home) {
    give_slot(self, sequence, home, now);
  } else if (!entry) {
    move_to(sequence, &self->backlog, now);
    make_way(self, now);
  } else if (sequence->place == &self->idle) {
    make_ready(self, sequence, now);
  }
  return CONCH_OK;
}

conch_instance *conch_sequences_instance(const conch_ticket *ticket) {
  const slots *home = ticket->step->sequence->home;
  return home ? home->instance : NULL;
}

int64_t conch_sequences_take(conch_ticket *ticket) {
  conch_sequence *sequence = ticket->step->sequence;
  move_to(sequence, NULL, 0);
  return ticket->model->sequences->keeps_rows ? sequence->row : 0;
}

void conch_sequences_retry(conch_ticket *ticket, int64_t now) {
  ticket->step->runs_alone = true;
  make_ready(ticket->model->sequences, ticket->step->sequence, now);
}

static void take_out(conch_sequence_step *step) {
  conch_list_remove(&step->sequence->steps, &step->link);
  step->sequence = NULL;
}

conch_ticket *conch_sequences_cut_after(conch_ticket *ticket) {
  close_sequence(ticket->model->sequences, ticket->step->sequence);
  if (!ticket->step->link.next) return NULL;
  conch_sequence_step *next = step_of(ticket->step->link.next);
  take_out(next);
  return next->ticket;
}

void conch_sequences_leave(conch_ticket *ticket, bool succeeded, int64_t now) {
  conch_sequences *self = ticket->model->sequences;
  conch_sequence_step *step = ticket->step;
  conch_sequence *sequence = step->sequence;
  for (size_t i = 0; succeeded && i < self->config->state_count; i++) {
    if (!step->next_states[i].type) continue;
    conch_column old = sequence->states[i];
    sequence->states[i] = step->next_states[i];
    step->next_states[i] = old;
  }
  drop_states(self, step->next_states);
  bool was_first = !step->link.previous;
  take_out(step);
  if (!was_first) return;
  if (sequence->steps.count) {
    make_ready(self, sequence, now);
  } else if (sequence->open && !must_make_way(self)) {
    move_to(sequence, &self->idle, now);
  } else {
    end_sequence(self, sequence, now);
  }
}

int64_t conch_sequences_next_expiry(const conch_model *model) {
  const conch_sequences *self = model->sequences;
  if (!self->idle.first) return CONCH_NEVER;
  return conch_time_after(sequence_of(self->idle.first)->since,
                          self->config->max_sequence_idle_microseconds, CONCH_MICROSECOND);
}

void conch_sequences_expire(conch_model *model, int64_t now) {
  conch_sequences *self = model->sequences;
  while (self->idle.first && conch_sequences_next_expiry(model) <= now) {
    end_sequence(self, sequence_of(self->idle.first), now);
  }
}

// Batches.

// Chains the ready requests that can run with the one that has waited longest.
static size_t gather(const conch_sequences *self, const slots *home, conch_ticket **out_first) {
  const conch_ticket *oldest = next_ticket(sequence_of(home->ready.first));
  bool by_row = !self->config->oldest;
  size_t count = 0;
  for (conch_link *link = by_row ? home->holders.first : home->ready.first;
       link && count < rows_of(self->model); link = link->next) {
    const conch_sequence *sequence = by_row ? holder_of(link) : sequence_of(link);
    if (sequence->place != &home->ready) continue;
    conch_ticket *ticket = next_ticket(sequence);
    if (ticket != oldest && (ticket->step->runs_alone || oldest->step->runs_alone)) continue;
    if (!conch_queue_compatible(&self->model->scheduler.queue, oldest, ticket)) continue;
    *out_first = ticket;
    out_first = &ticket->next_in_batch;
    count++;
  }
  return count;
}

// How many of `count` requests are worth running before the delay is over; 0 to wait.
static size_t worth_running(const conch_sequences *self, size_t count, size_t ready) {
  const conch_config_oldest_strategy *oldest = self->config->oldest;
  if (!oldest) {
    float least = self->config->direct ? self->config->direct->minimum_slot_utilization : 0;
    return (float)ready / (float)self->slots_each >= least ? count : 0;
  }
  size_t preferred = 0;
  for (size_t i = 0; i < oldest->preferred_batch_size_count; i++) {
    size_t size = (size_t)oldest->preferred_batch_size[i];
    if (size <= count) preferred = CONCH_MAX(preferred, size);
  }
  if (preferred) return preferred;
  bool can_grow = ready < CONCH_MIN(rows_of(self->model), self->slots_each);
  return can_grow ? 0 : count;
}

size_t conch_sequences_plan(const conch_instance *instance, int64_t now, conch_ticket **out_first,
                            int64_t *out_due) {
  const conch_model *model = instance->model;
  const conch_sequences *self = model->sequences;
  const conch_config_sequence_batching *config = self->config;
  const slots *home = &self->homes[instance - model->instances];
  *out_due = CONCH_NEVER;
  if (!home->ready.count) return 0;
  size_t count = gather(self, home, out_first);
  uint64_t delay = config->oldest   ? config->oldest->max_queue_delay_microseconds
                   : config->direct ? config->direct->max_queue_delay_microseconds
                                    : 0;
  if (model->runtime->options.callers || (*out_first)->step->runs_alone) delay = 0;
  int64_t late_at =
      conch_time_after(sequence_of(home->ready.first)->since, delay, CONCH_MICROSECOND);
  if (delay && now >= late_at) return count;
  size_t worth = worth_running(self, count, home->ready.count);
  if (worth || !delay) return worth ? worth : count;
  *out_due = late_at;
  return 0;
}

// Reloading and unloading.

bool conch_sequences_has(const conch_model *model, conch_table_key key) {
  return conch_table_find(&model->sequences->open, key) != NULL;
}

void conch_sequences_close(conch_model *model, conch_table_key key) {
  conch_sequences *self = model->sequences;
  conch_table_entry *entry = conch_table_find(&self->open, key);
  if (!entry) return;
  conch_sequence *sequence = CONCH_CONTAINER_OF(entry, conch_sequence, entry);
  close_sequence(self, sequence);
  if (!sequence->steps.count) end_sequence(self, sequence, conch_now());
}

void conch_sequences_hold_on(conch_model *model) {
  model->sequences->holds_on = true;
}

bool conch_sequences_stop_holding_on(conch_model *model) {
  model->sequences->holds_on = false;
  return model->sequences->holds_model;
}

void conch_sequences_wind_down(conch_model *model) {
  conch_sequences *self = model->sequences;
  self->winds_down = !self->holds_on || atomic_load(&model->scheduler.stopping) ||
                     atomic_load(&model->runtime->winds_down);
  make_way(self, conch_now());
}

void conch_sequences_destroy(conch_model *model) {
  conch_sequences *self = model->sequences;
  while (self->idle.first) end_sequence(self, sequence_of(self->idle.first), 0);
  conch_table_destroy(&self->open);
}

bool conch_sequences_let_go(conch_model *model) {
  conch_sequences *self = model->sequences;
  bool held = self->holds_model;
  self->holds_model = self->holds_on && self->count;
  if (self->holds_model && !held) conch_model_retain(model);
  return held && !self->holds_model;
}
