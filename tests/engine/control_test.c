// Loading, reloading and unloading while an engine serves.
#include "engine/control.h"

#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "engine/dependencies.h"
#include "engine/harness.h"
#include "support/probe_backend.h"

#define ROWS_JSON(more)                                                \
  "{\"backend\": \"probe\", \"max_batch_size\": 8,"                    \
  "\"input\": [{\"name\": \"IN\", \"data_type\": 8, \"dims\": [-1]}]," \
  "\"output\": [{\"name\": \"OUT\", \"dataType\": \"TYPE_INT32\", \"dims\": [\"-1\"]}]" more "}"
#define ENSEMBLE_OF(step) ENSEMBLE(STEP(step, "IN", "OUT"))
#define BROKEN ROWS_CONFIG PARAMETER("fail", "load")

static harness *start(void **state, conch_control_mode mode) {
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
static harness *start_with_loader(void **state, loader *load_model) {
  static conch_backend backend;
  static const conch_backend *const backends[] = {&backend, NULL};
  backend = conch_probe_backend;
  backend.load = load_model;
  ((harness *)*state)->options.backends = backends;
  return start(state, CONCH_CONTROL_EXPLICIT);
}

static conch_status load(harness *h, const char *name) {
  return conch_engine_request_load(h->engine, conch_text_of(name), NULL);
}

static conch_status load_with(harness *h, const char *name, const char *json, const char *file) {
  conch_override_file upload = {conch_text_of(file), CONCH_TEXT("content")};
  conch_override override = {conch_text_of(json), &upload, file != NULL};
  return conch_engine_request_load(h->engine, conch_text_of(name), &override);
}

static void unload(harness *h, const char *name, bool with_steps) {
  assert_ok(conch_engine_request_unload(h->engine, conch_text_of(name), with_steps));
}

// Such as "a b:1 c:1-unavailable c:2". Only a ready version has no word.
static const char *index_text(harness *h) {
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
static const char *settled_index(harness *h) {
  int64_t give_up = conch_now() + 60 * CONCH_SECOND;
  const char *text;
  while (strstr(text = index_text(h), "-unloading") && conch_now() < give_up) usleep(1000);
  return text;
}

static void expect_answer(harness *h, const char *name) {
  expect_echo(call_submit(call_create(1, 2, 0), h, name));
}

static conch_status find(harness *h, const char *name, int64_t version) {
  conch_model *model;
  CONCH_TRY(conch_engine_find(h->engine, conch_text_of(name), version, &model));
  conch_model_release(model);
  return CONCH_OK;
}

static void move(harness *h, const char *from, const char *to) {
  assert_int_equal(rename(scratch_path(h->files, from), scratch_path(h->files, to)), 0);
}

TEST(only_explicit_mode_takes_requests) {
  harness *h = start(state, CONCH_CONTROL_POLL);
  assert_fails(load(h, "m"), CONCH_UNAVAILABLE, "not allowed if polling is enabled");
}

TEST(the_index_follows_a_model_through_its_life) {
  harness_add(*state, "m", ROWS_CONFIG);
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  assert_string_equal(index_text(h), "m");
  assert_fails(load(h, "absent"), CONCH_NOT_FOUND, "there is no model 'absent'");
  unload(h, "absent", false);
  assert_ok(load(h, "m"));
  assert_string_equal(index_text(h), "m:1");

  conch_model *held;
  assert_ok(conch_engine_find(h->engine, CONCH_TEXT("m"), 0, &held));
  unload(h, "m", false);
  assert_string_equal(index_text(h), "m:1-unloading");
  assert_fails(find(h, "m", 0), CONCH_NOT_FOUND, "has no available versions");
  assert_fails(find(h, "m", 1), CONCH_UNAVAILABLE, "is not at ready state");
  call *late = call_create(1, 1, 0);
  assert_ok(conch_model_submit(held, late->request));
  conch_model_release(held);
  expect_echo(late);
  assert_string_equal(settled_index(h), "m:1-unloaded");
  assert_true(conch_engine_all_ready(h->engine));

  harness_add(h, "new", BROKEN);
  assert_fails(load(h, "new"), CONCH_INTERNAL, "failed to load 'new' version 1");
  assert_false(conch_engine_all_ready(h->engine));
  unload(h, "new", false);
  assert_true(conch_engine_all_ready(h->engine));
  move(h, "new", "renamed");
  assert_ok(conch_engine_rescan(h->engine));
  assert_string_equal(index_text(h), "m:1-unloaded renamed");
}

TEST(a_reload_keeps_unchanged_versions_and_fails_as_a_whole) {
  harness_add(*state, "m", ROWS_CONFIG "version_policy { latest { num_versions: 2 } }");
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  scratch_write(h->files, "m/2/weights", "a");
  assert_ok(load(h, "m"));
  expect_answer(h, "m");
  assert_ok(load(h, "m"));
  assert_int_equal(harness_statistics(h, "m").inference_count, 1);
  scratch_write(h->files, "m/1/weights", "new");
  assert_ok(load(h, "m"));
  assert_int_equal(harness_statistics(h, "m").inference_count, 1);
  scratch_write(h->files, "m/2/weights", "longer");
  assert_ok(load(h, "m"));
  assert_int_equal(harness_statistics(h, "m").inference_count, 0);
  scratch_write(h->files, "m/3", NULL);
  assert_ok(load(h, "m"));
  assert_string_equal(settled_index(h), "m:1-unloaded m:2 m:3");

  static const char *const bad[] = {BROKEN, "not a config",
                                    ROWS_CONFIG "version_policy { specific { versions: [1, 9] } }"};
  for (size_t i = 0; i < CONCH_COUNT_OF(bad); i++) {
    harness_add(h, "m", bad[i]);
    conch_status status = load(h, "m");
    assert_fails(status, conch_status_code(status), "failed to load 'm'");
    assert_string_equal(index_text(h), "m:1-unloaded m:2 m:3");
    assert_true(conch_engine_all_ready(h->engine));
    expect_answer(h, "m");
  }
}

TEST(overrides_stay_inside_and_leave_nothing_behind) {
  harness_add(*state, "m", ROWS_CONFIG PARAMETER("table", "/srv/operators"));
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  const char *temporary = scratch_write(h->files, ".temporary", NULL);
  setenv("TMPDIR", temporary, 1);
  static const char *const refused[][4] = {
      {"../m", ROWS_JSON(), "1/f", "is not a model's name"},
      {".temporary", ROWS_JSON(), NULL, "is not a model's name"},
      {"up", NULL, "1/f", "requires model configuration"},
      {"up", ROWS_JSON(), "../../f", "is not in the model's folder"},
      {"up", ROWS_JSON(), "1/a/b/c/d/e/f/g/h/i", "more than 8 folders deep"},
      {"up", ROWS_JSON(), "f", "has no version folder"},
      {"m", ROWS_JSON(", \"name\": \"other\""), NULL, "must equal the folder's name"},
      {"m", ROWS_JSON(", \"max_batch\": 1"), NULL, "did you mean 'max_batch_size'"},
      {"m", ROWS_JSON(", \"default_model_filename\": \"../../f\""), NULL, "not in the version's"},
      {"m", ROWS_JSON(", \"parameters\": {\"table\": {\"string_value\": \"/srv/other\"}}"), NULL,
       "may reach outside"},
      {"m", ROWS_JSON(", \"parameters\": {\"table\": {\"string_value\": \"a/../../b\"}}"), NULL,
       "may reach outside"},
      {"m", ROWS_JSON(", \"parameters\": {\"session.x_file\": {\"string_value\": \"f\"}}"), NULL,
       "may reach outside"},
      {"up", ROWS_JSON(", \"model_operations\": {\"op_library_filename\": [\"1/f\"]}"), "1/f",
       "op_library_filename '1/f' may reach outside"},
      {"m",
       ROWS_JSON(", \"optimization\": {\"execution_accelerators\": {\"cpu_execution_accelerator\":"
                 "[{\"name\": \"openvino\", \"parameters\": {\"cache_dir\": \"d\"}}]}}"),
       NULL, "'cache_dir' may reach outside"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(refused); i++) {
    assert_fails(load_with(h, refused[i][0], refused[i][1], refused[i][2]), CONCH_INVALID_ARGUMENT,
                 refused[i][3]);
    assert_string_equal(index_text(h), "m");
  }
  assert_ok(load_with(
      h, "m", ROWS_JSON(", \"parameters\": {\"table\": {\"string_value\": \"/srv/operators\"}}"),
      NULL));
  assert_ok(load_with(h, "up", ROWS_JSON(), "7/deep/f"));
  assert_ok(conch_engine_rescan(h->engine));
  assert_string_equal(index_text(h), "m:1 up:7");
  expect_answer(h, "up");
  unload(h, "up", false);
  assert_string_equal(index_text(h), "m:1");
  unsetenv("TMPDIR");
  assert_int_equal(rmdir(temporary), 0);
}

TEST(an_ensemble_follows_its_steps) {
  harness_add(*state, "inner", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "outer", ENSEMBLE_OF("inner"));
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  assert_ok(load(h, "outer"));
  assert_string_equal(index_text(h), "inner:1 m:1 outer:1");
  unload(h, "outer", true);
  assert_string_equal(settled_index(h), "inner:1-unloaded m:1-unloaded outer:1-unloaded");

  assert_ok(load(h, "outer"));
  unload(h, "m", false);
  assert_string_equal(settled_index(h), "inner:1-failed m:1-unloaded outer:1-failed");
  assert_true(conch_engine_all_ready(h->engine));
  assert_ok(load(h, "m"));
  expect_answer(h, "outer");

  harness_add(h, "m", ENSEMBLE_OF("outer"));
  assert_fails(load(h, "m"), CONCH_INVALID_ARGUMENT, "a cycle");
  expect_answer(h, "outer");
  unload(h, "outer", true);
  assert_string_equal(settled_index(h), "inner:1-unloaded m:1 outer:1-unloaded");
}

// It fails, since no step takes batches of 9.
static conch_status override_with_step(harness *h, const char *name, const char *step) {
  char json[512];
  snprintf(json, sizeof(json),
           "{\"platform\": \"ensemble\", \"max_batch_size\": 9,"
           "\"input\": [{\"name\": \"IN\", \"data_type\": 8, \"dims\": [-1]}],"
           "\"output\": [{\"name\": \"OUT\", \"data_type\": 8, \"dims\": [-1]}],"
           "\"ensemble_scheduling\": {\"step\": [{\"model_name\": \"%s\", \"model_version\": -1,"
           "\"input_map\": {\"IN\": \"IN\"}, \"output_map\": {\"OUT\": \"OUT\"}}]}}",
           step);
  return load_with(h, name, json, NULL);
}

TEST(an_ensembles_override_that_fails_takes_its_steps_back) {
  harness_add(*state, "bad", BROKEN);
  harness_add(*state, "e", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "outer", ENSEMBLE_OF("e"));
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  assert_fails(override_with_step(h, "outer", "bad"), CONCH_UNAVAILABLE, "(model 'bad')");
  assert_true(conch_engine_all_ready(h->engine));
  assert_fails(override_with_step(h, "outer", "e"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  assert_string_equal(index_text(h), "bad e m outer");

  assert_ok(load(h, "e"));
  assert_fails(override_with_step(h, "outer", "e"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  assert_string_equal(index_text(h), "bad e:1 m:1 outer");
  expect_answer(h, "e");

  unload(h, "m", false);
  assert_fails(override_with_step(h, "e", "m"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  assert_string_equal(settled_index(h), "bad e:1-failed m:1-unloaded outer");
  assert_true(conch_engine_all_ready(h->engine));
  assert_fails(override_with_step(h, "outer", "e"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  assert_string_equal(settled_index(h), "bad e:1-failed m:1-unloaded outer");
  harness_add(h, "m", BROKEN);
  assert_fails(override_with_step(h, "outer", "e"), CONCH_UNAVAILABLE, "(model 'e')");
  assert_string_equal(settled_index(h), "bad e:1-failed m:1-unloaded outer");
  assert_true(conch_engine_all_ready(h->engine));
}

TEST(an_override_that_fails_leaves_a_reloaded_step_what_it_now_needs) {
  harness_add(*state, "e", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "newer", ROWS_CONFIG);
  harness_add(*state, "outer", ENSEMBLE_OF("e"));
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  assert_ok(load(h, "e"));
  harness_add(h, "e", ENSEMBLE_OF("newer"));
  assert_fails(override_with_step(h, "outer", "e"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  assert_string_equal(settled_index(h), "e:1 m:1 newer:1 outer");
  expect_answer(h, "e");
}

static void *override_with_bad_step(void *context) {
  harness *h = context;
  assert_fails(override_with_step(h, "other", "bad"), CONCH_UNAVAILABLE, "(model 'bad')");
  assert_true(conch_engine_all_ready(h->engine));
  return NULL;
}

TEST(overrides_that_fail_together_take_back_the_step_that_they_share) {
  harness_add(*state, "bad", BROKEN);
  harness_add(*state, "other", ROWS_CONFIG);
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  for (int round = 0; round < 100; round++) {
    pthread_t threads[3];
    for (size_t i = 0; i < CONCH_COUNT_OF(threads); i++)
      assert_ok(conch_thread_start("overrider", override_with_bad_step, h, &threads[i]));
    for (size_t i = 0; i < CONCH_COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    assert_string_equal(index_text(h), "bad other");
  }
}

static void *override_in_vain(void *context) {
  assert_fails(override_with_step(context, "other", "e"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  return NULL;
}

TEST(an_override_that_fails_takes_no_step_from_a_load_beside_it) {
  harness_add(*state, "e", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "other", ROWS_CONFIG);
  harness_add(*state, "outer", ENSEMBLE_OF("e"));
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  for (useconds_t head_start = 0; head_start < 1000; head_start += 10) {
    pthread_t thread;
    assert_ok(conch_thread_start("overrider", override_in_vain, h, &thread));
    usleep(head_start);
    conch_status status = load(h, "outer");
    pthread_join(thread, NULL);
    assert_ok(status);
    expect_answer(h, "outer");
    unload(h, "outer", true);
  }
}

TEST(ensembles_in_a_cycle_fail_at_the_start_and_one_finds_its_steps_beside_it) {
  harness *h = *state;
  harness_add(h, "a", ENSEMBLE_OF("b"));
  harness_add(h, "b", ENSEMBLE_OF("a"));
  harness_add(h, "c", ENSEMBLE_OF("absent"));
  harness_add(h, "e", ENSEMBLE_OF("m"));
  harness_add(h, "m", ROWS_CONFIG);
  conch_status status = harness_start(h);
  assert_fails(status, conch_status_code(status), "a cycle");
  assert_fails(find(h, "b", 0), CONCH_UNAVAILABLE, "a cycle");
  assert_fails(find(h, "c", 0), CONCH_UNAVAILABLE, "'absent'");
  assert_fails(find(h, "absent", 0), CONCH_NOT_FOUND, "is not found");
  expect_answer(h, "e");

  conch_engine_destroy(h->engine);
  assert_ok(conch_engine_create(&h->options, &h->engine));
  conch_model *model;
  assert_ok(conch_engine_load_path(h->engine, scratch_path(h->files, "e/."), &model));
  conch_model_release(model);
  expect_answer(h, "e");
}

static harness *meddled_with;

// "late" loads after its ensemble's first step, and before the ensemble itself.
static conch_status load_and_meddle(const conch_model_source *source, const conch_host *host,
                                    conch_model_traits *out_traits, void **out_model) {
  if (conch_text_is(source->config->name, "late")) unload(meddled_with, "old", true);
  return conch_probe_backend.load(source, host, out_traits, out_model);
}

static harness *serve_old_beside_new(void **state) {
  harness_add(*state, "inner", ENSEMBLE_OF("m"));
  harness_add(*state, "late", ROWS_CONFIG);
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "new", ENSEMBLE(STEP("inner", "IN", "X") STEP("late", "X", "OUT")));
  harness_add(*state, "old", ENSEMBLE(STEP("inner", "IN", "X") STEP("own", "X", "OUT")));
  harness_add(*state, "own", ROWS_CONFIG);
  harness *h = meddled_with = start_with_loader(state, load_and_meddle);
  assert_ok(load(h, "old"));
  return h;
}

TEST(unloading_with_steps_spares_those_of_a_load_under_way) {
  harness *h = serve_old_beside_new(state);
  assert_ok(load(h, "new"));
  assert_string_equal(settled_index(h), "inner:1 late:1 m:1 new:1 old:1-unloaded own:1-unloaded");
  expect_answer(h, "new");
  unload(h, "new", true);
  assert_string_equal(settled_index(h),
                      "inner:1-unloaded late:1-unloaded m:1-unloaded new:1-unloaded "
                      "old:1-unloaded own:1-unloaded");
}

TEST(steps_that_were_spared_for_an_override_go_if_it_fails) {
  harness *h = serve_old_beside_new(state);
  assert_fails(override_with_step(h, "old", "new"), CONCH_INVALID_ARGUMENT, "max_batch_size");
  assert_string_equal(settled_index(h),
                      "inner:1-unloaded late m:1-unloaded new old:1-unloaded own:1-unloaded");
}

TEST(a_reload_that_fails_leaves_a_reloaded_step_what_was_spared_for_it) {
  harness_add(*state, "e", ROWS_CONFIG);
  harness_add(*state, "late", ROWS_CONFIG);
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "old", ENSEMBLE_OF("m"));
  harness_add(*state, "outer", ROWS_CONFIG);
  harness *h = meddled_with = start_with_loader(state, load_and_meddle);
  assert_ok(load(h, "e"));
  assert_ok(load(h, "old"));
  assert_ok(load(h, "outer"));
  harness_add(h, "e", ENSEMBLE(STEP("m", "IN", "X") STEP("late", "X", "OUT")));
  harness_add(h, "outer", ENSEMBLE_OF("e") INPUT("more"));
  assert_fails(load(h, "outer"), CONCH_INVALID_ARGUMENT, "not used");
  assert_string_equal(settled_index(h), "e:1 late:1 m:1 old:1-unloaded outer:1");
  expect_answer(h, "e");
}

static void *keep_replacing(void *context) {
  static atomic_uint threads;
  const char *name = (const char *[]){"a", "b", "c"}[threads++ % 3];
  for (int round = 0; round < 200; round++) {
    assert_ok(load(context, name));
    expect_answer(context, name);
    unload(context, name, true);
  }
  return NULL;
}

TEST(ensembles_that_share_steps_come_and_go_side_by_side) {
  harness_add(*state, "a", ENSEMBLE_OF("inner"));
  harness_add(*state, "b", ENSEMBLE_OF("inner"));
  harness_add(*state, "c", ENSEMBLE_OF("m"));
  harness_add(*state, "inner", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG);
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  pthread_t threads[3];
  for (size_t i = 0; i < CONCH_COUNT_OF(threads); i++)
    assert_ok(conch_thread_start("replacer", keep_replacing, h, &threads[i]));
  for (size_t i = 0; i < CONCH_COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
  assert_string_equal(settled_index(h),
                      "a:1-unloaded b:1-unloaded c:1-unloaded inner:1-unloaded m:1-unloaded");
}

TEST(ensembles_nest_16_deep_in_whichever_order_they_load) {
  harness *h = *state;
  harness_add(h, "e00", ROWS_CONFIG);
  for (int depth = 1; depth <= 17; depth++) {
    harness_add(h, conch_arena_printf(&h->files->arena, "e%02d", depth),
                conch_arena_printf(&h->files->arena, ENSEMBLE_OF("e%02d"), depth - 1));
  }
  start(state, CONCH_CONTROL_EXPLICIT);
  assert_ok(load(h, "e16"));
  expect_answer(h, "e16");
  conch_status status = load(h, "e17");
  assert_fails(status, conch_status_code(status), "at most 16 deep");

  h->options.load_threads = 1;  // so each finds its step there already
  assert_fails(harness_start(h), CONCH_INVALID_ARGUMENT, "at most 16 deep");
  expect_answer(h, "e16");
}

static int64_t copied_version;

// As a trigger does, the model "director" loads a copy of "m".
static conch_status load_with_copy(const conch_model_source *source, const conch_host *host,
                                   conch_model_traits *out_traits, void **out_model) {
  if (conch_text_is(source->config->name, "director")) {
    const conch_dependency *copy;
    CONCH_TRY(conch_require(source, &(conch_dependency_spec){CONCH_TEXT("m")}, &copy));
    if (copy->origin->version == 3) return conch_invalid("version 3 does not suit it");
    copied_version = copy->origin->version;
  }
  return conch_probe_backend.load(source, host, out_traits, out_model);
}

TEST(a_model_with_a_copy_of_another_follows_its_reloads) {
  harness_add(*state, "director", ROWS_CONFIG);
  harness_add(*state, "m", ROWS_CONFIG);
  harness *h = start_with_loader(state, load_with_copy);
  assert_ok(load(h, "director"));
  expect_answer(h, "director");
  assert_ok(load(h, "m"));
  assert_ok(load_with(h, "m", ROWS_JSON(), "7/f"));
  assert_int_equal(harness_statistics(h, "director").inference_count, 1);
  static const char *const versions[] = {"m/2", "m/3"};
  for (size_t i = 0; i < CONCH_COUNT_OF(versions); i++) {
    scratch_write(h->files, versions[i], NULL);
    assert_ok(load(h, "m"));
    assert_int_equal(copied_version, 2);
    expect_answer(h, "director");
  }
  assert_true(harness_logged(h, "model 'director' goes on serving as it was"));
  unload(h, "m", false);
  expect_answer(h, "director");
}

static const char *poll_twice(harness *h) {
  assert_true(conch_engine_poll(h->engine));
  assert_false(conch_engine_poll(h->engine));
  return settled_index(h);
}

TEST(polling_waits_for_files_to_come_to_rest) {
  harness_add(*state, "m", ROWS_CONFIG);
  harness *h = start(state, CONCH_CONTROL_POLL);
  assert_false(conch_engine_poll(h->engine));
  static const char *const growing[] = {"", "ha", "half"};
  for (size_t i = 0; i < CONCH_COUNT_OF(growing); i++) {
    scratch_write(h->files, "m/2/weights", growing[i]);
    assert_true(conch_engine_poll(h->engine));
    assert_string_equal(index_text(h), "m:1");
  }
  assert_false(conch_engine_poll(h->engine));
  assert_string_equal(settled_index(h), "m:1-unloaded m:2");

  harness_add(h, "m", BROKEN);
  harness_add(h, "e", ENSEMBLE_OF("later"));
  assert_string_equal(poll_twice(h), "e:1-failed m:1-unloaded m:2");
  harness_add(h, "later", ROWS_CONFIG);
  assert_string_equal(poll_twice(h), "e:1 later:1 m:1-unloaded m:2");
  expect_answer(h, "e");

  // A folder that is swapped by two renames is missing only for a moment.
  move(h, "m", ".old");
  assert_true(conch_engine_poll(h->engine));
  expect_answer(h, "m");
  assert_false(conch_engine_poll(h->engine));
  assert_string_equal(index_text(h), "e:1 later:1");
}

TEST(every_allocation_may_fail_while_reloading) {
  harness_add(*state, "e", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG "version_policy { all {} }");
  ((harness *)*state)->options.logger.write = NULL;
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  for (int kind = 0; kind < 4; kind++) {
    int64_t successes = 0;
    for (bool reached = true; reached; successes++) {
      if (kind == 0) unload(h, "e", true);
      scratch_write(h->files, "m/2/weights", successes % 2 ? "odd" : "even");
      conch_memory_fail_after(successes);
      conch_status status =
          kind < 2 ? load(h, "e") : load_with(h, "m", ROWS_JSON(), kind == 3 ? "1/f" : NULL);
      reached = conch_memory_stop_failing();
      if (status) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      if (status && kind == 0) assert_ok(load(h, "e"));
      assert_true(reached || !status);
      expect_answer(h, "e");
    }
    assert_true(successes > 10);
  }
}

typedef struct worker {
  harness *h;
  pthread_t thread;
  uint64_t seed;
  atomic_bool *finished;
} worker;

static void *keep_asking(void *context) {
  worker *self = context;
  do {
    expect_answer(self->h, test_random(&self->seed) % 2 ? "m" : "e");
    conch_arena arena = {0};
    conch_index_entry *rows;
    assert_ok(conch_engine_index(self->h->engine, CONCH_TEXT(""), &arena, &rows, &(size_t){0}));
    conch_arena_clear(&arena);
  } while (!atomic_load(self->finished));
  return NULL;
}

static void *keep_changing(void *context) {
  worker *self = context;
  for (int round = 0; round < 60; round++) {
    switch (test_random(&self->seed) % 6) {
    case 0: assert_ok(load_with(self->h, "m", ROWS_JSON(), NULL)); break;
    case 1: assert_ok(load(self->h, "m")); break;
    case 2: assert_ok(load(self->h, "e")); break;
    case 3: conch_status_free(load(self->h, "fleeting")); break;  // its step may go meanwhile
    case 4: unload(self->h, round % 2 ? "fleeting" : "step", true); break;
    default: assert_ok(conch_engine_rescan(self->h->engine));
    }
  }
  return NULL;
}

TEST(concurrent_changes_fail_no_request) {
  harness_add(*state, "e", ENSEMBLE_OF("m"));
  harness_add(*state, "m", ROWS_CONFIG);
  harness_add(*state, "fleeting", ENSEMBLE_OF("step"));
  harness_add(*state, "step", ROWS_CONFIG);
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  assert_ok(load(h, "e"));
  atomic_bool finished = false;
  worker workers[5];
  for (size_t i = 0; i < CONCH_COUNT_OF(workers); i++) {
    workers[i] = (worker){h, .seed = i, .finished = &finished};
    assert_ok(conch_thread_start("worker", i < 3 ? keep_changing : keep_asking, &workers[i],
                                 &workers[i].thread));
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(workers); i++) {
    if (i == 3) atomic_store(&finished, true);
    pthread_join(workers[i].thread, NULL);
  }
  assert_ok(load(h, "fleeting"));
  assert_string_equal(index_text(h), "e:1 fleeting:1 m:1 step:1");
}

TEST(stopping_reaches_a_version_that_is_unloading) {
  harness_add(*state, "m", ROWS_CONFIG STREAMING);
  harness *h = start(state, CONCH_CONTROL_EXPLICIT);
  assert_ok(load(h, "m"));
  call *unread = call_create(1, 1, 0);
  unread->pause_after = 1;
  call_await_responses(call_submit(unread, h, "m"), 1);
  unload(h, "m", false);
  assert_string_equal(index_text(h), "m:1-unloading");
  conch_engine_stop(h->engine);
  assert_non_null(call_await(unread)->status);
  call_free(unread);
  assert_fails(load(h, "m"), CONCH_UNAVAILABLE, "shutting down");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(only_explicit_mode_takes_requests),
      ENGINE_TEST(the_index_follows_a_model_through_its_life),
      ENGINE_TEST(a_reload_keeps_unchanged_versions_and_fails_as_a_whole),
      ENGINE_TEST(overrides_stay_inside_and_leave_nothing_behind),
      ENGINE_TEST(polling_waits_for_files_to_come_to_rest),
      ENGINE_TEST(an_ensemble_follows_its_steps),
      ENGINE_TEST(an_ensembles_override_that_fails_takes_its_steps_back),
      ENGINE_TEST(an_override_that_fails_leaves_a_reloaded_step_what_it_now_needs),
      ENGINE_TEST(overrides_that_fail_together_take_back_the_step_that_they_share),
      ENGINE_TEST(an_override_that_fails_takes_no_step_from_a_load_beside_it),
      ENGINE_TEST(ensembles_in_a_cycle_fail_at_the_start_and_one_finds_its_steps_beside_it),
      ENGINE_TEST(unloading_with_steps_spares_those_of_a_load_under_way),
      ENGINE_TEST(steps_that_were_spared_for_an_override_go_if_it_fails),
      ENGINE_TEST(a_reload_that_fails_leaves_a_reloaded_step_what_was_spared_for_it),
      ENGINE_TEST(ensembles_that_share_steps_come_and_go_side_by_side),
      ENGINE_TEST(ensembles_nest_16_deep_in_whichever_order_they_load),
      ENGINE_TEST(a_model_with_a_copy_of_another_follows_its_reloads),
      ENGINE_TEST(every_allocation_may_fail_while_reloading),
      ENGINE_TEST(concurrent_changes_fail_no_request),
      ENGINE_TEST(stopping_reaches_a_version_that_is_unloading),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
