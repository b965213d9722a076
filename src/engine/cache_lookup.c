#include "engine/cache_lookup.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/cache.h"
#include "engine/envelope.h"
#include "engine/loaded_model.h"

// More input than this takes too long to copy and hash for an I/O thread.
enum { MOST_BRIEF_BYTES = 64 << 10, GRAIN = 8 };

typedef struct conch_cache_lookup {
  conch_ticket *ticket;
  conch_task task;
  conch_table_key key;
  int64_t arrived, began, ended;
} conch_cache_lookup;

// Lays things end to end, each aligned. A first pass without `data` only measures.
typedef struct packer {
  char *data;
  size_t size;
} packer;

static void *pack(packer *self, const void *bytes, size_t size) {
  char *place = self->data ? self->data + self->size : NULL;
  size_t padded = conch_round_up(size, GRAIN);
  self->size += padded;
  if (!place || !size) return place;
  memset(place + padded - GRAIN, 0, GRAIN);
  return memcpy(place, bytes, size);
}

static void pack_number(packer *self, uint64_t number) {
  pack(self, &number, sizeof(number));
}

static void pack_text(packer *self, conch_text text) {
  pack_number(self, text.size);
  pack(self, text.data, text.size);
}

// Returns the copy.
static conch_column pack_column(packer *self, conch_column column) {
  const uint64_t head[] = {column.type, column.rank, column.size, conch_column_is_ragged(&column)};
  pack(self, head, sizeof(head));
  if (conch_column_is_ragged(&column)) {
    size_t entries = (size_t)column.shape[0];
    column.offsets = pack(self, column.offsets, (entries + 1) * sizeof(int64_t));
    column.entry_shapes =
        pack(self, column.entry_shapes, entries * (column.rank - 1) * sizeof(int64_t));
  }
  column.shape = pack(self, column.shape, column.rank * sizeof(int64_t));
  column.data = pack(self, column.data, column.size);
  column.buffer = NULL;
  column.start = 0;
  return column;
}

// The key.

// gRPC's maps have no order. Among equal keys the last counts, so theirs is kept.
static int by_key(const void *a, const void *b) {
  const conch_parameter *x = *(const conch_parameter *const *)a;
  const conch_parameter *y = *(const conch_parameter *const *)b;
  int order = conch_text_compare(x->key, y->key);
  return order ? order : (x > y) - (x < y);
}

static void pack_parameter(packer *self, const conch_parameter *parameter) {
  pack_text(self, parameter->key);
  pack_number(self, parameter->kind);
  if (parameter->kind == CONCH_PARAMETER_STRING) {
    pack_text(self, parameter->string);
  } else {
    pack_number(self,
                parameter->kind == CONCH_PARAMETER_BOOL ? parameter->boolean : parameter->uint64);
  }
}

static void pack_key(packer *self, const conch_ticket *ticket, const conch_parameter **parameters,
                     conch_column *out_inputs) {
  const conch_model_config *config = ticket->model->config;
  pack_number(self, (uintptr_t)ticket->model);
  pack_number(self, ticket->wanted_count);
  pack(self, ticket->output_positions, config->output_count * sizeof(size_t));
  for (size_t i = 0; i < config->input_count; i++) {
    out_inputs[i] = pack_column(self, ticket->inputs[i] ? *ticket->inputs[i] : (conch_column){0});
  }
  for (size_t i = 0; i < ticket->request->parameter_count; i++) pack_parameter(self, parameters[i]);
}

static conch_status make_key(conch_ticket *ticket, conch_table_key *out_key) {
  conch_request *request = ticket->request;
  size_t count = request->parameter_count, input_count = ticket->model->config->input_count;
  const conch_parameter **sorted = CONCH_ARENA_NEW(&request->arena, const conch_parameter *, count);
  conch_column *copies = CONCH_ARENA_NEW(&request->arena, conch_column, input_count);
  if (!sorted || !copies) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) sorted[i] = &request->parameters[i];
  qsort(sorted, count, sizeof(conch_parameter *), by_key);
  packer key = {0};
  pack_key(&key, ticket, sorted, copies);
  key = (packer){conch_arena_alloc(&request->arena, key.size)};
  if (!key.data) return conch_out_of_memory();
  pack_key(&key, ticket, sorted, copies);
  for (size_t i = 0; i < input_count; i++) {
    if (ticket->inputs[i]) ticket->inputs[i] = &copies[i];
  }
  *out_key = conch_table_key_of((conch_text){key.data, key.size});
  return CONCH_OK;
}

// A hit.

static conch_status copy_answer(const conch_ticket *ticket, const conch_cache_entry *entry) {
  ticket->reserve->response.origin.device = entry->device;
  for (size_t i = 0; i < ticket->model->config->output_count; i++) {
    if (ticket->output_positions[i] >= ticket->wanted_count) continue;
    conch_column output = entry->outputs[ticket->output_positions[i]];
    CONCH_TRY(conch_envelope_add(ticket->reserve, i, &output, NULL));
  }
  return conch_envelope_seal(ticket->reserve, NULL, NULL);
}

static void send_hit(conch_envelope *envelope) {
  conch_request *request = envelope->response.request;
  conch_ticket *ticket = request->ticket;
  conch_scheduler *scheduler = &ticket->model->scheduler;
  int64_t now = conch_now();
  pthread_mutex_lock(&scheduler->mutex);
  ticket->arrived = ticket->lookup->arrived;
  if (envelope->response.status) {
    conch_tally_failure(&scheduler->tally, CONCH_FAILED_OTHER, ticket->arrived, now);
  } else {
    conch_tally_cache_hit(&scheduler->tally, ticket->arrived, ticket->lookup->began, now);
  }
  conch_order_enter(ticket);
  pthread_mutex_unlock(&scheduler->mutex);
  envelope->response.final = true;
  conch_respond(&envelope->response);
  conch_request_release(request);
}

static void look_up(conch_task *task) {
  conch_cache_lookup *self = CONCH_CONTAINER_OF(task, conch_cache_lookup, task);
  conch_ticket *ticket = self->ticket;
  self->began = conch_now();
  conch_status status = make_key(ticket, &self->key);
  conch_cache_entry *entry =
      status ? NULL : conch_cache_find(ticket->model->runtime->cache, self->key);
  if (entry) {
    conch_envelope_fail(ticket->reserve, copy_answer(ticket, entry));
    conch_buffer_release(&entry->buffer);
    if (conch_envelope_deliver(ticket->reserve, send_hit)) send_hit(ticket->reserve);
  } else {
    self->ended = conch_now();
    ticket->keeps_outputs = true;
    conch_ticket_schedule(ticket, status);
  }
}

// The pool's thread has no reference of its own, as a submitter does.
static void look_up_on_pool(conch_task *task) {
  conch_request *request = CONCH_CONTAINER_OF(task, conch_cache_lookup, task)->ticket->request;
  conch_request_retain(request);
  look_up(task);
  conch_request_release(request);
}

void conch_cache_submit(conch_ticket *ticket) {
  conch_runtime *runtime = ticket->model->runtime;
  if (ticket->has_device_inputs || ticket->bytes >= runtime->options.cache_bytes ||
      atomic_load(&ticket->model->scheduler.stopping)) {
    conch_ticket_schedule(ticket, CONCH_OK);
    return;
  }
  conch_cache_lookup *self = ticket->lookup =
      CONCH_ARENA_NEW(&ticket->request->arena, conch_cache_lookup, 1);
  if (!self) {
    conch_ticket_schedule(ticket, conch_out_of_memory());
    return;
  }
  *self = (conch_cache_lookup){ticket, {look_up_on_pool}, .arrived = conch_now()};
  // Two trips to the pool may overtake each other, which an ordered model cannot have.
  if (ticket->bytes > MOST_BRIEF_BYTES && ticket->request->lending != CONCH_LEND_FREELY &&
      !ticket->turn) {
    conch_pool_submit(runtime->host.pool, &self->task);
  } else {
    look_up(&self->task);
  }
}

// A miss.

static void pack_entry(packer *self, const conch_response *response, conch_cache_entry *entry) {
  conch_table_key key = response->request->ticket->lookup->key;
  self->size = conch_round_up(sizeof(*entry), GRAIN);
  key.bytes.data = pack(self, key.bytes.data, key.bytes.size);
  conch_column *outputs = pack(self, response->outputs, response->output_count * sizeof(*outputs));
  for (size_t i = 0; i < response->output_count; i++) {
    conch_column copy = pack_column(self, response->outputs[i]);
    if (!outputs) continue;
    copy.buffer = &entry->buffer;
    copy.start = (size_t)((char *)copy.data - self->data);
    outputs[i] = copy;
  }
  if (!entry) return;
  entry->in_table.key = key;
  entry->outputs = outputs;
  entry->owner = response->request->ticket->model;
  entry->device = response->origin.device;
}

// Without memory for the entry, the request still has its answer.
void conch_cache_keep(const conch_response *response) {
  const conch_ticket *ticket = response->request->ticket;
  conch_model *model = ticket->model;
  int64_t began = conch_now();
  packer measure = {0};
  pack_entry(&measure, response, NULL);
  bool fits = measure.size <= model->runtime->options.cache_bytes;
  conch_cache_entry *entry = fits ? conch_cache_entry_create(measure.size) : NULL;
  if (entry) {
    pack_entry(&(packer){(char *)entry}, response, entry);
    conch_cache_add(model->runtime->cache, entry);
    conch_buffer_release(&entry->buffer);
  }
  int64_t spent = ticket->lookup->ended - ticket->lookup->began + conch_now() - began;
  pthread_mutex_lock(&model->scheduler.mutex);
  conch_tally_cache_miss(&model->scheduler.tally, spent);
  pthread_mutex_unlock(&model->scheduler.mutex);
}
