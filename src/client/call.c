// A part that fails is, in this order:
//
//   given up          if it is a step of a sequence, which must never run twice
//   sent again        if the server turned it away unread, but took others
//   halved            if it has several items, and was too large for a gRPC server
//   kept for later    if the failure may pass: route.c decides where and when it is tried again
//   sent by socket    if it used shared memory, which may have been the cause
//   halved            if it has several items, to find the bad one and answer the others
//   given up
#include "client/call.h"

#include <stdio.h>

#include "base/clock.h"
#include "client/part.h"
#include "client/plan.h"

typedef struct call {
  conch_client *client;
  conch_list due;       // to be tried now
  conch_list deferred;  // to be tried at the next attempt
  conch_outcome outcome;
} call;

static conch_part *next_part(conch_list *parts) {
  conch_link *link = conch_list_pop(parts);
  return link ? CONCH_CONTAINER_OF(link, conch_part, link) : NULL;
}

static int64_t deadline_from_now(const conch_client *client) {
  int64_t timeout = client->settings->timeout;
  return timeout == CONCH_NEVER ? CONCH_NEVER : conch_time_after(conch_now(), timeout, 1);
}

// Takes `failure`.
static void defer(call *self, conch_part *part, conch_status failure, bool final) {
  conch_list_append(&self->deferred, &part->link);
  if (self->outcome.failure && (self->outcome.final || !final)) {
    conch_status_free(failure);
    return;
  }
  conch_status_free(self->outcome.failure);
  self->outcome = (conch_outcome){failure, final};
}

static bool halve(call *self, conch_part *part, conch_code code) {
  conch_batch *batch = part->batch;
  bool blames_values =
      code == CONCH_INVALID_ARGUMENT || code == CONCH_INTERNAL || code == CONCH_RESOURCE_EXHAUSTED;
  conch_part *second =
      blames_values && part->count > 1 && batch->splits_left ? conch_part_split(part) : NULL;
  if (!second) return false;
  batch->splits_left--;
  conch_list_append(&self->due, &part->link);
  conch_list_append(&self->due, &second->link);
  return true;
}

static void leave_shared_memory(conch_part *part) {
  conch_client *client = part->batch->client;
  conch_store_distrust(&part->batch->given);
  conch_store_distrust(&part->batch->results);
  for (size_t i = 0; i < conch_batch_gpu_rooms(part->batch); i++)
    part->batch->gpu_inputs[i].distrusted |= part->batch->gpu_inputs[i].remote != NULL;
  for (size_t i = 0; part->trip.done && i < client->output_count; i++) {
    client->guesses[i].misses += part->destinations[i].data != NULL;
  }
  part->by_socket = true;
}

// Takes `failure`. `remote` is NULL for the fallback.
static void settle(call *self, conch_part *part, conch_status failure, const conch_remote *remote) {
  bool repeatable = !conch_batch_is_sequence_step(part->batch);
  bool was_shared = remote && part->shared, answered = part->trip.done;
  conch_code code = conch_status_code(failure);
  if (was_shared) leave_shared_memory(part);
  conch_trip_clear(&part->trip);
  // A server that has lost a region says "not found", as for a model.
  bool region_may_be_lost = was_shared && answered && code == CONCH_NOT_FOUND;
  // Over HTTP this code stands for "too many requests", which halving would make worse.
  bool too_large = remote && remote->address->grpc && answered && code == CONCH_RESOURCE_EXHAUSTED;
  if (repeatable && too_large && halve(self, part, code)) {
    conch_status_free(failure);
    return;
  }
  if (repeatable && remote && conch_is_passing_failure(failure) && !region_may_be_lost) {
    defer(self, part, failure, false);
  } else if (repeatable && was_shared) {
    conch_list_append(&self->due, &part->link);
    conch_status_free(failure);
  } else if (repeatable && halve(self, part, code)) {
    conch_status_free(failure);
  } else {
    part->status = conch_status_wrap(failure, "%s", remote ? remote->address->url : "fallback");
  }
}

// With a fallback, a server must have the same model. Without one, a change is worth a warning.
static conch_status check_hash(conch_client *client, const conch_part *part) {
  const char *hash = part->origin[CONCH_ORIGIN_HASH];
  char *last = client->last_hash.hex;
  size_t room = sizeof(client->last_hash.hex);
  if (!hash || strncmp(hash, last, room - 1) == 0) return CONCH_OK;
  if (client->settings->fallback) {
    CONCH_TRY(conch_fallback_compare_hash(&client->fallback, conch_text_of(hash)));
  } else if (*last) {
    CONCH_LOG(&client->logger, WARNING, "%s: model '%s' has the hash %s, and before had %s",
              part->origin[CONCH_ORIGIN_SERVER], client->model.data, hash, last);
  }
  (void)snprintf(last, room, "%s", hash);
  return CONCH_OK;
}

static bool any_was_taken(const conch_list *trips) {
  for (conch_link *link = trips->first; link; link = link->next) {
    if (conch_trip_of(link)->done && !conch_trip_of(link)->turned_away) return true;
  }
  return false;
}

static void send_due(call *self, conch_remote *remote, int64_t deadline) {
  conch_list trips = {0}, parts = self->due;
  self->due = (conch_list){0};
  for (conch_part *part; (part = next_part(&parts));) {
    conch_status failure = conch_part_write(part, remote);
    if (failure) {
      part->status = failure;
    } else {
      conch_list_append(&trips, &part->trip.link);
    }
  }
  conch_remote_exchange(remote, &trips, deadline);
  bool advancing = any_was_taken(&trips);
  for (conch_link *link; (link = conch_list_pop(&trips));) {
    conch_part *part = CONCH_CONTAINER_OF(link, conch_part, trip.link);
    if (part->trip.turned_away && advancing && !conch_batch_is_sequence_step(part->batch)) {
      conch_trip_clear(&part->trip);
      conch_list_append(&self->due, &part->link);
      continue;
    }
    conch_status failure = conch_part_read(part, remote);
    if (failure) {
      settle(self, part, failure, remote);
    } else if ((failure = check_hash(self->client, part))) {
      part->outputs = NULL;
      defer(self, part, failure, true);
    }
  }
}

static conch_outcome attempt(void *context, conch_remote *remote) {
  call *self = context;
  self->due = self->deferred;
  self->deferred = (conch_list){0};
  self->outcome = (conch_outcome){0};
  int64_t deadline = deadline_from_now(self->client);
  if (remote) {
    // One part's passing failure must not end the search for the bad items of the others.
    while (self->due.count && !self->outcome.final &&
           (!self->outcome.failure || remote->acquaintance)) {
      send_due(self, remote, deadline);
    }
    for (conch_part *part; (part = next_part(&self->due));) {
      conch_list_append(&self->deferred, &part->link);
    }
  }
  for (conch_part *part; (part = next_part(&self->due));) {
    conch_status failure = conch_part_run_here(part, deadline);
    if (failure) settle(self, part, failure, NULL);
  }
  return self->outcome;
}

static void answer_parts(call *self) {
  if (!self->deferred.count) return;
  pthread_mutex_lock(&self->client->mutex);
  conch_status failure = conch_client_route(self->client, attempt, self);
  pthread_mutex_unlock(&self->client->mutex);
  for (conch_part *part; (part = next_part(&self->deferred));) {
    part->status = conch_status_copy(failure);
  }
  conch_status_free(failure);
}

static void release(conch_batch *const *batches, size_t count) {
  for (size_t i = 0; i < count; i++) atomic_store(&batches[i]->running, false);
}

static conch_status claim(conch_client *client, conch_batch *const *batches, size_t count) {
  for (size_t i = 0; i < count; i++) {
    bool ours = batches[i] && batches[i]->client == client;
    if (ours && !atomic_exchange(&batches[i]->running, true)) continue;
    release(batches, i);
    return conch_invalid("batch %zu %s", i,
                         ours ? "is running already, or listed twice" : "is not this client's");
  }
  return CONCH_OK;
}

static conch_status run_claimed(conch_client *client, conch_batch *const *batches, size_t count) {
  call self = {client};
  for (size_t i = 0; i < count; i++) {
    conch_batch *batch = batches[i];
    conch_batch_forget_results(batch);
    batch->has_run = true;
    batch->status = conch_plan_batch(batch);
    for (size_t at = 0; batch->part_at && at < batch->size; at += batch->part_at[at]->count) {
      conch_list_append(&self.deferred, &batch->part_at[at]->link);
    }
  }
  answer_parts(&self);
  for (size_t i = 0; i < count; i++) conch_batch_deliver_to_gpu(batches[i]);
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < count && !status; i++) {
    status = conch_batch_first_failure(batches[i]);
    if (status && count > 1) status = conch_status_wrap(status, "batch %zu", i);
  }
  release(batches, count);
  return status;
}

conch_status conch_call_run(conch_client *client, conch_batch *const *batches, size_t count) {
  CONCH_TRY(claim(client, batches, count));
  return run_claimed(client, batches, count);
}

typedef struct started_call {
  conch_arena arena;
  conch_task task;
  conch_client *client;
  conch_batch **batches;
  size_t count;
  void (*done)(void *context, conch_status status);
  void *context;
} started_call;

static void run_started(conch_task *task) {
  started_call *self = CONCH_CONTAINER_OF(task, started_call, task);
  self->done(self->context, run_claimed(self->client, self->batches, self->count));
  conch_arena_destroy_owner(self);
}

conch_status conch_call_start(conch_client *client, conch_batch *const *batches, size_t count,
                              void (*done)(void *context, conch_status status), void *context) {
  CONCH_TRY(claim(client, batches, count));
  started_call *self = conch_arena_create_owner(sizeof(*self));
  conch_batch **copy = self ? conch_arena_copy(&self->arena, batches, count * sizeof(*copy)) : NULL;
  if (copy) *self = (started_call){self->arena, {run_started}, client, copy, count, done, context};
  conch_status status =
      copy ? conch_worker_submit(&client->worker, &self->task) : conch_out_of_memory();
  if (!status) return CONCH_OK;
  release(batches, count);
  conch_arena_destroy_owner(self);
  return status;
}
