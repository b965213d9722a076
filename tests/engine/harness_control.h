// What the tests of model control do to an engine, and how they read its index.
#pragma once

#include <unistd.h>

#include "engine/control.h"
#include "engine/harness.h"
#include "support/probe_backend.h"

#define ENSEMBLE_OF(step) ENSEMBLE(STEP(step, "IN", "OUT"))
#define BROKEN ROWS_CONFIG PARAMETER("fail", "load")

static inline harness *start(void **state, conch_control_mode mode) {
  harness *h = *state;
  h->options.control = mode;
  assert_ok(conch_engine_create(&h->options, &h->engine));
  assert_ok(conch_engine_add_repository(h->engine, h->files->folder));
  if (mode != CONCH_CONTROL_EXPLICIT) assert_ok(conch_engine_load_all(h->engine));
  return h;
}

typedef conch_status loader(const conch_model_source *, const conch_host *, conch_model_traits *,
                            void **);

// In explicit mode, with `load_model` in place of the probe's own.
static inline harness *start_with_loader(void **state, loader *load_model) {
  static conch_backend backend;
  static const conch_backend *const backends[] = {&backend, NULL};
  backend = conch_probe_backend;
  backend.load = load_model;
  ((harness *)*state)->options.backends = backends;
  return start(state, CONCH_CONTROL_EXPLICIT);
}

static inline conch_status load(harness *h, const char *name) {
  return conch_engine_request_load(h->engine, conch_text_of(name), NULL);
}

static inline conch_status load_with(harness *h, const char *name, const char *json,
                                     const char *file) {
  conch_override_file upload = {conch_text_of(file), CONCH_TEXT("content")};
  conch_override override = {conch_text_of(json), &upload, file != NULL};
  return conch_engine_request_load(h->engine, conch_text_of(name), &override);
}

static inline void unload(harness *h, const char *name, bool with_steps) {
  assert_ok(conch_engine_request_unload(h->engine, conch_text_of(name), with_steps));
}

// Such as "a b:1 c:1-unavailable c:2". Only a ready version has no word.
static inline const char *index_text(harness *h) {
  static const char *const words[] = {[CONCH_MODEL_READY] = "",
                                      [CONCH_MODEL_UNAVAILABLE] = "-failed",
                                      [CONCH_MODEL_LOADING] = "-loading",
                                      [CONCH_MODEL_UNLOADING] = "-unloading"};
  conch_arena *arena = &h->files->arena;
  conch_index_entry *rows;
  size_t count;
  assert_ok(conch_engine_index(h->engine, CONCH_TEXT(""), arena, &rows, &count));
  const char *text = "";
  for (size_t i = 0; i < count; i++) {
    text = conch_arena_printf(arena, "%s%s%s", text, i ? " " : "", rows[i].name.data);
    if (rows[i].state == CONCH_MODEL_LISTED) continue;
    text = conch_arena_printf(
        arena, "%s:%d%s", text, (int)rows[i].version,
        conch_text_is(rows[i].reason, "unloaded") ? "-unloaded" : words[rows[i].state]);
  }
  return text;
}

// Once the versions that left have been freed.
static inline const char *settled_index(harness *h) {
  int64_t give_up = conch_now() + 60 * CONCH_SECOND;
  const char *text;
  while (strstr(text = index_text(h), "-unloading") && conch_now() < give_up) usleep(1000);
  return text;
}

static inline void expect_answer(harness *h, const char *name) {
  expect_echo(call_submit(call_create(1, 2, 0), h, name));
}

static inline conch_status find(harness *h, const char *name, int64_t version) {
  conch_model *model;
  CONCH_TRY(conch_engine_find(h->engine, conch_text_of(name), version, &model));
  conch_model_release(model);
  return CONCH_OK;
}
