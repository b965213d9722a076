// Which of an ensemble's steps come, stay and go as it is loaded, overridden and unloaded.
#include <stdio.h>

#include "base/thread.h"
#include "engine/harness_control.h"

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

int main(void) {
  const struct CMUnitTest tests[] = {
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
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
