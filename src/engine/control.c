// The three modes of model control.
#include "engine/control.h"

#include "base/clock.h"
#include "base/thread.h"
#include "engine/loading.h"

// How long changed files must stand still before they are loaded.
#define SETTLING_TIME CONCH_SECOND

// At the start.

static conch_status load_at_start(conch_engine *engine, conch_text name) {
  conch_status status = conch_load_by_name(engine, CONCH_AT_START, name, NULL);
  conch_settle_dependents(engine);
  return status;
}

conch_status conch_engine_load(conch_engine *engine, conch_text name) {
  pthread_mutex_lock(&engine->mutex);
  bool listed = conch_register_find(engine, name);
  pthread_mutex_unlock(&engine->mutex);
  return listed ? load_at_start(engine, name) : conch_register_unknown(name);
}

typedef struct start_up {
  conch_engine *engine;
  const conch_text *names;
  conch_status *outcomes;
} start_up;

static void load_nth(void *context, size_t index, size_t worker) {
  (void)worker;
  start_up *self = context;
  self->outcomes[index] = load_at_start(self->engine, self->names[index]);
}

conch_status conch_engine_load_each(conch_engine *engine, const conch_text *names, size_t count) {
  conch_arena arena = {0};
  start_up self = {engine, names, CONCH_ARENA_NEW(&arena, conch_status, count)};
  if (!self.outcomes) return conch_out_of_memory();
  conch_pool_for(engine->control_pool, count, SIZE_MAX, load_nth, &self);
  conch_status first = CONCH_OK;
  for (size_t i = 0; i < count; i++) {
    if (first) conch_status_free(self.outcomes[i]);
    if (!first) first = self.outcomes[i];
  }
  conch_arena_clear(&arena);
  return first;
}

conch_status conch_engine_load_all(conch_engine *engine) {
  conch_arena arena = {0};
  conch_text *names;
  size_t count;
  conch_status status = conch_register_names(engine, &arena, &names, &count);
  if (!status) status = conch_engine_load_each(engine, names, count);
  conch_arena_clear(&arena);
  return status;
}

// On request.

conch_pool *conch_engine_control_pool(conch_engine *engine) {
  return engine->control_pool;
}

conch_status conch_engine_allows_requests(const conch_engine *engine) {
  conch_control_mode mode = engine->runtime.options.control;
  if (mode == CONCH_CONTROL_EXPLICIT) return CONCH_OK;
  return conch_fail(
      CONCH_UNAVAILABLE, "explicit model load / unload is not allowed %s",
      mode == CONCH_CONTROL_POLL ? "if polling is enabled" : "in model control mode 'none'");
}

conch_status conch_engine_request_load(conch_engine *engine, conch_text name,
                                       const conch_override *override) {
  CONCH_TRY(conch_engine_allows_requests(engine));
  if (override && override->file_count && !override->config.size)
    return conch_invalid("File override requires model configuration to be provided");
  conch_status status = conch_load_by_name(engine, CONCH_ON_REQUEST, name, override);
  conch_settle_dependents(engine);
  return status;
}

conch_status conch_engine_request_unload(conch_engine *engine, conch_text name, bool with_steps) {
  CONCH_TRY(conch_engine_allows_requests(engine));
  conch_status status = conch_unload_by_name(engine, name, with_steps);
  conch_settle_dependents(engine);
  return status;
}

// By polling.

static conch_status stamp_model(conch_engine *engine, conch_text name, conch_arena *arena,
                                conch_stamp *out_stamp) {
  const char *folder;
  conch_status status = conch_register_locate(engine, name, arena, &folder);
  conch_code code = conch_status_code(status);
  *out_stamp = CONCH_NO_STAMP;
  if (!status) return conch_stamp_add(folder, out_stamp);
  if (code == CONCH_RESOURCE_EXHAUSTED) return status;
  conch_status_free(status);
  *out_stamp = code == CONCH_NOT_FOUND ? CONCH_STAMP_OF_NO_FOLDER : CONCH_STAMP_OF_TWINS;
  return CONCH_OK;
}

// A model is due once two looks in a row have seen the same change. False until then.
static bool note_look(conch_engine *engine, conch_text name, conch_stamp stamp, bool *out_gone) {
  bool settled = true;
  pthread_mutex_lock(&engine->mutex);
  conch_listing *listing = conch_register_find(engine, name);
  if (listing) {
    // What failed may have lacked a model that has come since.
    bool changed = stamp != listing->tried_stamp ||
                   (listing->failed && engine->changed_at > listing->tried_at);
    settled = !changed || stamp == listing->seen_stamp;
    *out_gone = changed && settled && stamp == CONCH_STAMP_OF_NO_FOLDER;
    listing->due = changed && settled && !*out_gone;
    listing->seen_stamp = stamp;
    if (*out_gone) listing->tried_stamp = stamp;
  }
  pthread_mutex_unlock(&engine->mutex);
  return settled;
}

static conch_status follow_changes(conch_engine *engine, conch_arena *arena, bool *out_waiting) {
  CONCH_TRY(conch_engine_rescan(engine));
  conch_text *names;
  size_t count;
  CONCH_TRY(conch_register_names(engine, arena, &names, &count));
  bool *gone = CONCH_ARENA_NEW(arena, bool, count);
  if (!gone) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    conch_stamp stamp;
    CONCH_TRY(stamp_model(engine, names[i], arena, &stamp));
    *out_waiting |= !note_look(engine, names[i], stamp, &gone[i]);
  }
  // Each failure is logged. What replaces a deleted model is there before that goes.
  for (size_t i = 0; i < count; i++)
    conch_status_free(conch_load_by_name(engine, CONCH_ON_POLL, names[i], NULL));
  for (size_t i = 0; i < count; i++) {
    if (gone[i]) conch_status_free(conch_unload_by_name(engine, names[i], false));
  }
  conch_settle_dependents(engine);
  return CONCH_OK;
}

bool conch_engine_poll(conch_engine *engine) {
  conch_arena arena = {0};
  bool waiting = false;
  conch_status status = follow_changes(engine, &arena, &waiting);
  if (status) {
    CONCH_LOG(conch_engine_logger(engine), ERROR,
              "failed to poll, so the models stay as they are: %s", conch_status_message(status));
  }
  conch_status_free(status);
  conch_arena_clear(&arena);
  return waiting;
}

// False once the engine has stopped.
static bool sleep_for(conch_engine *engine, int64_t time) {
  int64_t end = conch_now() + time;
  pthread_mutex_lock(&engine->mutex);
  while (!engine->stopped && conch_now() < end)
    conch_condition_wait_until(&engine->changed, &engine->mutex, end);
  bool running = !engine->stopped;
  pthread_mutex_unlock(&engine->mutex);
  return running;
}

static void *keep_polling(void *context) {
  conch_engine *engine = context;
  int64_t interval = engine->poll_interval;
  for (bool waiting = false; sleep_for(engine, waiting ? SETTLING_TIME : interval);)
    waiting = conch_engine_poll(engine);
  return NULL;
}

conch_status conch_engine_start_polling(conch_engine *engine, int64_t interval) {
  engine->poll_interval = interval;
  conch_status status = conch_thread_start("conch-poll", keep_polling, engine, &engine->poller);
  if (status) engine->poll_interval = 0;
  return status;
}
