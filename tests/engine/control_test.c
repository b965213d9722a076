// Loading, reloading and unloading while an engine serves.
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "engine/dependencies.h"
#include "engine/harness_control.h"

#define ROWS_JSON(more)                                                \
  "{\"backend\": \"probe\", \"max_batch_size\": 8,"                    \
  "\"input\": [{\"name\": \"IN\", \"data_type\": 8, \"dims\": [-1]}]," \
  "\"output\": [{\"name\": \"OUT\", \"dataType\": \"TYPE_INT32\", \"dims\": [\"-1\"]}]" more "}"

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
      ENGINE_TEST(a_model_with_a_copy_of_another_follows_its_reloads),
      ENGINE_TEST(every_allocation_may_fail_while_reloading),
      ENGINE_TEST(concurrent_changes_fail_no_request),
      ENGINE_TEST(stopping_reaches_a_version_that_is_unloading),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
