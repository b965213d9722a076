// Each thread carries a batch all the way, so its values stay in one core's cache. Only the two
// ends are taken in turn, and the batches' numbers keep the output in order. A thread that is early
// parks its batch for the one that has the turn, and goes on:
//
//   thread 1  |take 0| decode | infer .............. | encode |append 0|append 1|take 3| ...
//   thread 2         |take 1| decode | infer | encode |take 2| decode | infer | encode |append 2|
#include "cli/pipeline.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cli/gather.h"

// A thread that holds this much waits for its turn before it asks the model for more.
enum { MOST_HELD_RESPONSES = 1024, MOST_HELD_BYTES = 16 << 20, MOST_DEVICES = 8 };
enum { PARCELS_PER_THREAD = 3 };
#define REDRAW_INTERVAL (100 * CONCH_MILLISECOND)

typedef struct parcel parcel;

typedef struct pipeline {
  const conch_target *target;
  conch_reader *reader;
  conch_writer *writer;

  pthread_mutex_t reading;
  uint64_t batches_taken;
  int64_t entries_taken;  // counted only under --max-events
  bool input_ended;

  pthread_mutex_t mutex;
  pthread_cond_t turn_passed, thread_ended;
  uint64_t turn;  // the batch that may be appended; its thread owns what follows `running`
  conch_status failure;
  parcel *spare, *parked;
  size_t running;

  char *devices[MOST_DEVICES];
  _Atomic int64_t entries_done;
  _Atomic double share_done;
} pipeline;

// A batch, and what the model has answered to it so far.
struct parcel {
  pipeline *pipeline;
  parcel *next;
  conch_file_batch batch;
  uint64_t number;
  double share;  // of the file, up to the end of this batch

  conch_response *held[MOST_HELD_RESPONSES];
  size_t encoded_ends[MOST_HELD_RESPONSES];
  size_t held_count, held_bytes;
  conch_bytes encoded;
};

// A batch's entries are known only once it is decoded, so under a limit that is done in turn.
static conch_status apply_limit(pipeline *shared, conch_file_batch *batch) {
  if (batch->undecoded) CONCH_TRY(conch_reader_decode(shared->reader, batch));
  batch->undecoded = NULL;
  int64_t left = shared->target->choice.most - shared->entries_taken;
  batch->entries = CONCH_MIN(batch->entries, left);
  shared->entries_taken += batch->entries;
  shared->input_ended |= batch->entries == left;
  return CONCH_OK;
}

static bool take_batch(parcel *self, conch_status *out_status) {
  pipeline *shared = self->pipeline;
  bool taken = false;
  int64_t most = shared->target->choice.most;
  pthread_mutex_lock(&shared->reading);
  if (!shared->input_ended && shared->target->feeding == CONCH_FEED_WHOLE) {
    *out_status = conch_gather_entries(shared->reader, most ? most : INT64_MAX, 0, &self->batch);
    shared->input_ended = taken = true;
  } else if (!shared->input_ended) {
    *out_status = conch_reader_take(shared->reader, &self->batch, &taken);
    shared->input_ended = *out_status || !taken;
  }
  if (most && taken && !*out_status && (*out_status = apply_limit(shared, &self->batch)))
    shared->input_ended = true;
  self->number = shared->batches_taken++;
  self->share = conch_reader_progress(shared->reader);
  pthread_mutex_unlock(&shared->reading);
  return taken || *out_status;
}

// False if an earlier batch has failed.
static bool wait_for_turn(const parcel *self) {
  pipeline *shared = self->pipeline;
  pthread_mutex_lock(&shared->mutex);
  while (shared->turn != self->number && !shared->failure) {
    pthread_cond_wait(&shared->turn_passed, &shared->mutex);
  }
  bool healthy = !shared->failure;
  pthread_mutex_unlock(&shared->mutex);
  return healthy;
}

static conch_status note_device(pipeline *shared, const char *device) {
  size_t at = 0;
  while (device && at < MOST_DEVICES && shared->devices[at]) {
    int order = strcmp(shared->devices[at], device);
    if (!order) return CONCH_OK;
    if (order > 0) break;
    at++;
  }
  if (!device || shared->devices[MOST_DEVICES - 1]) return CONCH_OK;
  char *copy = conch_strdup(device);
  if (!copy) return conch_out_of_memory();
  memmove(shared->devices + at + 1, shared->devices + at, (MOST_DEVICES - 1 - at) * sizeof(copy));
  shared->devices[at] = copy;
  return CONCH_OK;
}

static void drop_held(parcel *self) {
  for (size_t i = 0; i < self->held_count; i++) conch_response_free(self->held[i]);
  self->held_count = self->held_bytes = self->encoded.size = 0;
}

static conch_status append_held(parcel *self) {
  pipeline *shared = self->pipeline;
  if (!wait_for_turn(self)) return conch_cancelled();
  for (size_t i = 0, start = 0; i < self->held_count; start = self->encoded_ends[i++]) {
    const conch_response *response = self->held[i];
    conch_text encoded = {0};
    if (self->encoded.data) {
      encoded = (conch_text){self->encoded.data + start, self->encoded_ends[i] - start};
    }
    CONCH_TRY(note_device(shared, response->origin.device));
    CONCH_TRY(conch_writer_append(shared->writer, response->outputs, encoded));
  }
  drop_held(self);
  return CONCH_OK;
}

static conch_status process_batch(parcel *self) {
  pipeline *shared = self->pipeline;
  if (self->batch.undecoded) CONCH_TRY(conch_reader_decode(shared->reader, &self->batch));
  for (int64_t first = 0, count; first < self->batch.entries; first += count) {
    CONCH_TRY(conch_event_choice_next(&shared->target->choice, &self->batch, &first, &count));
    if (!count) break;
    int64_t fitting = conch_target_entries_from(shared->target, &self->batch, first);
    count = CONCH_MIN(count, fitting);
    conch_response *response;
    CONCH_TRY(conch_target_infer(shared->target, &self->batch, first, count, &response));
    atomic_fetch_add(&shared->entries_done, count);
    if (shared->target->tally && !conch_column_entries(response->outputs)) {
      conch_response_free(response);
      continue;
    }
    self->held[self->held_count++] = response;
    CONCH_TRY(conch_writer_encode(shared->writer, response->outputs, &self->encoded));
    self->encoded_ends[self->held_count - 1] = self->encoded.size;
    for (size_t i = 0; i < response->output_count; i++) {
      self->held_bytes += response->outputs[i].size;
    }
    if (self->held_count == MOST_HELD_RESPONSES ||
        self->held_bytes + self->encoded.size > MOST_HELD_BYTES) {
      CONCH_TRY(append_held(self));
    }
  }
  return CONCH_OK;
}

static void push(parcel **list, parcel *added) {
  added->next = *list;
  *list = added;
}

// NULL if the run is over.
static parcel *take_spare(pipeline *shared) {
  pthread_mutex_lock(&shared->mutex);
  while (!shared->spare && !shared->failure)
    pthread_cond_wait(&shared->turn_passed, &shared->mutex);
  parcel *taken = shared->failure ? NULL : shared->spare;
  if (taken) shared->spare = taken->next;
  pthread_mutex_unlock(&shared->mutex);
  return taken;
}

static bool park_if_early(parcel *self) {
  pipeline *shared = self->pipeline;
  pthread_mutex_lock(&shared->mutex);
  bool early = shared->turn != self->number;
  if (early) push(&shared->parked, self);
  pthread_mutex_unlock(&shared->mutex);
  return early;
}

// Takes `status`. Returns the parked batch whose turn it then is, if there is one.
static parcel *pass_turn(parcel *self, conch_status status) {
  pipeline *shared = self->pipeline;
  if (!wait_for_turn(self)) {
    conch_status_free(status);
    return NULL;
  }
  if (status) conch_reader_interrupt(shared->reader);
  atomic_store(&shared->share_done, self->share);
  pthread_mutex_lock(&shared->mutex);
  shared->failure = status;
  shared->turn++;
  push(&shared->spare, self);
  parcel **at = &shared->parked;
  while (*at && (*at)->number != shared->turn) at = &(*at)->next;
  parcel *due = status ? NULL : *at;
  if (due) *at = due->next;
  pthread_cond_broadcast(&shared->turn_passed);
  pthread_mutex_unlock(&shared->mutex);
  return due;
}

static void *work(void *context) {
  pipeline *shared = context;
  for (parcel *self; (self = take_spare(shared));) {
    conch_status status = CONCH_OK;
    if (!take_batch(self, &status)) break;
    if (!status) status = process_batch(self);
    if (!status && park_if_early(self)) continue;
    for (; self; status = CONCH_OK) self = pass_turn(self, status ? status : append_held(self));
  }
  pthread_mutex_lock(&shared->mutex);
  shared->running--;
  pthread_cond_signal(&shared->thread_ended);
  pthread_mutex_unlock(&shared->mutex);
  return NULL;
}

// The calling thread only draws, so that it is free to take signals.
static conch_status run_workers(pipeline *shared, pthread_t *threads, conch_progress *progress) {
  size_t started = 0;
  conch_status refusal = CONCH_OK;
  pthread_mutex_lock(&shared->mutex);
  while (!refusal && started < shared->target->most_callers) {
    refusal = conch_thread_start("conch-run", work, shared, &threads[started]);
    shared->running = started += !refusal;
  }
  for (int64_t redraw = conch_now() + REDRAW_INTERVAL; shared->running;) {
    conch_condition_wait_until(&shared->thread_ended, &shared->mutex, redraw);
    if (conch_now() < redraw) continue;
    pthread_mutex_unlock(&shared->mutex);
    bool sized = conch_reader_progress(shared->reader) >= 0;
    conch_progress_draw(progress, sized ? shared->share_done : -1, shared->entries_done);
    redraw = conch_now() + REDRAW_INTERVAL;
    pthread_mutex_lock(&shared->mutex);
  }
  pthread_mutex_unlock(&shared->mutex);
  for (size_t i = 0; i < started; i++) pthread_join(threads[i], NULL);
  if (!started) return refusal;
  conch_status_free(refusal);  // fewer threads did the same work
  return shared->failure;
}

conch_status conch_pipeline_run(const conch_target *target, conch_reader *reader,
                                conch_writer *writer, conch_progress *progress,
                                conch_bytes *out_devices) {
  size_t parcel_count = PARCELS_PER_THREAD * target->most_callers;
  conch_arena arena = {0};
  pthread_t *threads = CONCH_ARENA_NEW(&arena, pthread_t, target->most_callers);
  parcel *parcels = threads ? CONCH_ARENA_NEW(&arena, parcel, parcel_count) : NULL;
  if (!parcels) {
    conch_arena_clear(&arena);
    return conch_out_of_memory();
  }
  pipeline shared = {target,
                     reader,
                     writer,
                     .reading = PTHREAD_MUTEX_INITIALIZER,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .turn_passed = PTHREAD_COND_INITIALIZER};
  conch_condition_init(&shared.thread_ended);
  for (size_t i = 0; i < parcel_count; i++) {
    parcels[i].pipeline = &shared;
    push(&shared.spare, &parcels[i]);
  }
  conch_status status = run_workers(&shared, threads, progress);
  for (size_t i = 0; i < parcel_count; i++) {
    drop_held(&parcels[i]);
    conch_bytes_clear(&parcels[i].encoded);
    conch_arena_clear(&parcels[i].batch.arena);
  }
  for (size_t i = 0; i < MOST_DEVICES && shared.devices[i]; i++) {
    conch_bytes_printf(out_devices, "%s%s", i ? "," : "", shared.devices[i]);
    conch_free(shared.devices[i]);
  }
  pthread_cond_destroy(&shared.thread_ended);
  conch_arena_clear(&arena);
  return status ? status : conch_bytes_status(out_devices);
}
