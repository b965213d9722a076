// Ensembles: their checks at the load, and their requests' way through the steps.
#include "engine/description.h"
#include "engine/harness.h"
#include "engine/timeline.h"

// Copies IN to OUT, and B to B_OUT.
#define PAIR_CONFIG ROWS_CONFIG INPUT("B") OUTPUT("B_OUT")
#define JOIN(a, b, to) \
  STEP_WITH("pair", MAP("input", "IN", a) MAP("input", "B", b) MAP("output", "OUT", to))
#define DIAMOND(left, right) STEP(left, "IN", "l") STEP(right, "IN", "r") JOIN("l", "r", "OUT")

static harness *serve(void **state, const char *ensemble) {
  harness_add(*state, "echo", ROWS_CONFIG);
  harness_add(*state, "pair", PAIR_CONFIG);
  harness_add(*state, "late", ROWS_CONFIG PARAMETER("mode", "late"));
  harness_add(*state, "device", ROWS_CONFIG PARAMETER("mode", "device"));
  harness_add(*state, "stream", ROWS_CONFIG STREAMING);
  harness_add(*state, "stuck", ROWS_CONFIG STUCK);
  harness_add(*state, "failing", ROWS_CONFIG PARAMETER("fail", "request"));
  return harness_serve(state, ensemble);
}

static call *ask(harness *h) {
  return call_submit(call_create(2, 3, 10), h, "m");
}

TEST(the_load_names_each_mistake) {
  static const char *const cases[][2] = {
      {ENSEMBLE(STEP("absent", "IN", "OUT")), "step 1 (model 'absent')"},
      {ENSEMBLE(STEP("echo", "x", "OUT")), "'x' is not connected"},
      {ENSEMBLE(STEP("echo", "IN", "x")), "output 'OUT' is not written"},
      {ENSEMBLE(STEP("echo", "IN", "OUT") STEP("echo", "IN", "OUT")), "only once"},
      {ENSEMBLE(STEP("echo", "IN", "OUT") STEP("echo", "OUT", "IN")), "no step may write it"},
      {ENSEMBLE(STEP("echo", "IN", "OUT") STEP("echo", "IN", "x")), "tensor 'x' is not used"},
      {ENSEMBLE(STEP("echo", "IN", "OUT")) INPUT("more"), "input 'more' is not used"},
      {ENSEMBLE(JOIN("IN", "x", "OUT") STEP("echo", "OUT", "x")), "form a cycle"},
      {ENSEMBLE(STEP("pair", "IN", "OUT")), "input 'B' is not mapped"},
      {ENSEMBLE(STEP_WITH("echo", MAP("input", "Q", "IN") MAP("output", "OUT", "OUT"))),
       "no input 'Q'"},
      {ENSEMBLE(STEP_WITH("echo", MAP("input", "IN", "IN") MAP("output", "Q", "OUT"))),
       "no output 'Q'"},
      {ENSEMBLE(STEP("floats", "IN", "OUT")), "inconsistent data type: INT32"},
      {ENSEMBLE(STEP("cubes", "IN", "OUT")), "inconsistent shape: [-1,-1]"},
      {ENSEMBLE(STEP("small", "IN", "OUT")), "max_batch_size is 2, below the ensemble's 8"},
      {ENSEMBLE(DIAMOND("stream", "echo")), "responses of one decoupled step"},
      {ENSEMBLE(STEP("stream", "IN", "OUT")) "response_cache { enable: true }", "response_cache"},
      {ENSEMBLE(STEP("echo", "IN", "OUT")) "instance_group { count: 1 }", "no instance_group"},
  };
  harness *h = *state;
  harness_add(h, "floats",
              "backend: 'probe' max_batch_size: 8 input { name: 'IN' data_type: TYPE_FP32 dims: -1 "
              "}" OUTPUT("OUT"));
  harness_add(h, "cubes",
              "backend: 'probe' max_batch_size: 8 input { name: 'IN' data_type: TYPE_INT32 dims: "
              "[2, 2] }" OUTPUT("OUT"));
  harness_add(h, "small", "backend: 'probe' max_batch_size: 2 " INPUT("IN") OUTPUT("OUT"));
  serve(state, ROWS_CONFIG);
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    harness_add(h, "m", cases[i][0]);
    conch_status status = harness_start(h);
    assert_fails(status, conch_status_code(status), cases[i][1]);
  }
}

TEST(values_pass_through_steps_of_every_kind) {
  harness_add(*state, "inner", ENSEMBLE(DIAMOND("device", "late")));
  harness *h = serve(
      state, ENSEMBLE(STEP("device", "b", "OUT") STEP("inner", "a", "b") STEP("late", "IN", "a")));
  expect_echo(ask(h));
  conch_statistics counted = harness_statistics(h, "m");
  assert_int_equal(counted.inference_count, 2);
  assert_int_equal(counted.execution_count, 1);
  assert_int_equal(harness_statistics(h, "late").success.count, 2);
}

// Of "m", whose description must say that its files have so many bytes.
static const char *hash_of(harness *h, size_t bytes) {
  conch_model *model;
  conch_bytes json = {0};
  assert_ok(conch_engine_find(h->engine, CONCH_TEXT("m"), 0, &model));
  assert_ok(conch_model_describe_as_json(model, &json));
  const char *size = conch_arena_printf(&h->files->arena, "\"bytes\":%zu,", bytes);
  assert_non_null(memmem(json.data, json.size, size, strlen(size)));
  const char *hash =
      conch_arena_printf(&h->files->arena, "%s", conch_model_get_origin(model)->hash);
  conch_bytes_clear(&json);
  conch_model_release(model);
  return hash;
}

TEST(its_hash_follows_its_steps_and_its_size_is_its_own) {
  static const char config[] = ENSEMBLE(STEP("echo", "IN", "OUT"));
  harness *h = serve(state, config);
  const char *first = hash_of(h, strlen(config));
  assert_ok(harness_start(h));
  assert_string_equal(hash_of(h, strlen(config)), first);
  scratch_write(h->files, "echo/1/weights", "new");
  assert_ok(harness_start(h));
  assert_string_not_equal(hash_of(h, strlen(config)), first);
}

TEST(a_batch_of_one_passes_through_a_model_without_batches) {
  harness_add(*state, "flat", "backend: 'probe'" INPUT("IN") OUTPUT("OUT"));
  harness *h = serve(state, ENSEMBLE(STEP("flat", "IN", "a") STEP("echo", "a", "OUT")));
  expect_echo(call_submit(call_create(1, 3, 0), h, "m"));
  expect_error(ask(h), CONCH_INVALID_ARGUMENT, "in ensemble 'm', unexpected shape");
}

TEST(a_step_reads_its_input_where_the_step_before_wrote_it) {
  harness *h = serve(
      state, ENSEMBLE(STEP("echo", "IN", "OUT") STEP("late", "OUT", "second")) OUTPUT("second"));
  call *c = ask(h);
  const conch_response *response = call_await(c);
  assert_ok(response->status);
  conch_passage *passages;
  size_t count;
  assert_ok(conch_timeline_collect(c->request, &h->files->arena, &passages, &count));
  assert_int_equal(count, 3);  // the ensemble, and then its steps from the last
  assert_ptr_equal(passages[2].request->inputs[0].data, c->values);
  assert_ptr_equal(passages[1].request->inputs[0].data, response->outputs[0].data);
  call_free(c);
}

TEST(branches_overlap_and_the_first_error_ends_the_others) {
  harness *h = serve(state, ENSEMBLE(DIAMOND("stuck", "failing")));
  expect_error(ask(h), CONCH_INTERNAL, "in ensemble 'm', the probe was asked to fail");
  assert_int_equal(harness_statistics(h, "stuck").failures[CONCH_FAILED_CANCELED], 1);
  assert_int_equal(harness_statistics(h, "m").failures[CONCH_FAILED_BACKEND], 1);
}

TEST(only_the_steps_of_wanted_outputs_run) {
  harness *h = serve(
      state, ENSEMBLE(STEP("echo", "IN", "OUT") STEP("failing", "IN", "other")) OUTPUT("other"));
  call *c = call_create(1, 1, 0);
  c->request->outputs = &(conch_wanted_output){CONCH_TEXT("OUT")};
  c->request->output_count = 1;
  expect_echo(call_submit(c, h, "m"));
}

TEST(a_cancel_a_deadline_and_a_stop_reach_the_steps) {
  harness *h = serve(state, ENSEMBLE(STEP("echo", "IN", "a")
                                         STEP("stuck", "a", "OUT") "max_inflight_requests: 1"));
  expect_cancellation(ask(h));
  call *hurried = call_create(1, 1, 0);
  hurried->request->deadline = conch_now() + CONCH_MILLISECOND;
  expect_error(call_submit(hurried, h, "m"), CONCH_DEADLINE_EXCEEDED, "Deadline");
  call *calls[] = {ask(h), ask(h), ask(h)};
  expect_cancellation(calls[2]);
  conch_engine_stop(h->engine);
  expect_error(calls[0], CONCH_UNAVAILABLE, "shutting down");
  expect_error(calls[1], CONCH_UNAVAILABLE, "shutting down");
}

TEST(a_timeout_counts_the_wait_for_a_step) {
  harness *h = serve(state, ENSEMBLE(STEP("stuck", "IN", "OUT") "max_inflight_requests: 1"));
  call *first = ask(h), *hurried = call_create(1, 1, 0);
  hurried->request->timeout_us = 1000;
  call_submit(hurried, h, "m");
  nanosleep(&(struct timespec){.tv_nsec = 2 * CONCH_MILLISECOND}, NULL);
  expect_cancellation(first);
  expect_error(hurried, CONCH_UNAVAILABLE, "Request timeout expired");
}

#define NARROW                                     \
  ROWS_CONFIG PARAMETER("mode", "late") PARAMETER( \
      "delay_us", "50") "dynamic_batching { default_queue_policy { max_queue_size: 1 } }"
#define THRICE_NARROW STEP("narrow", "IN", "a") STEP("narrow", "a", "b") STEP("narrow", "b", "OUT")

// Returns how many found a queue full.
static size_t flood(harness *h) {
  call *calls[200];
  for (size_t i = 0; i < CONCH_COUNT_OF(calls); i++)
    calls[i] = call_submit(call_create(8, 2, (int32_t)i), h, "m");
  size_t refused = 0;
  for (size_t i = 0; i < CONCH_COUNT_OF(calls); i++) {
    if (!call_await(calls[i])->status) {
      expect_echo(calls[i]);
      continue;
    }
    expect_error(calls[i], CONCH_UNAVAILABLE, "Exceeds maximum queue size");
    refused++;
  }
  return refused;
}

TEST(full_queues_refuse_and_never_deadlock) {
  harness *h = *state;
  h->options.threads = 1;
  harness_add(h, "narrow", NARROW);
  serve(state, ENSEMBLE(THRICE_NARROW));
  size_t refused = flood(h);
  assert_int_equal(harness_statistics(h, "m").fail.count, refused);
  assert_int_equal(harness_statistics(h, "narrow").failures[CONCH_FAILED_REJECTED], refused);
  expect_echo(ask(h));
}

TEST(max_inflight_requests_keeps_a_queue_from_filling) {
  harness_add(*state, "narrow", NARROW);
  harness *h = serve(state, ENSEMBLE(STEP("narrow", "IN", "OUT") "max_inflight_requests: 1"));
  assert_int_equal(flood(h), 0);
}

TEST(the_engines_bound_on_a_queue_holds_for_an_ensemble) {
  ((harness *)*state)->options.max_queued_requests = 2;
  harness *h = serve(state, ENSEMBLE(STEP("stuck", "IN", "OUT")));
  call *first = ask(h), *second = ask(h);
  expect_error(ask(h), CONCH_UNAVAILABLE, "Exceeds maximum queue size");
  conch_engine_stop(h->engine);
  call_await(first);
  call_await(second);
  call_free(first);
  call_free(second);
}

TEST(each_response_of_a_decoupled_step_goes_on_in_order) {
  harness *h = serve(state, ENSEMBLE(STEP("stream", "IN", "s") STEP("device", "s", "l")
                                         STEP("late", "s", "r") JOIN("l", "r", "OUT")));
  expect_stream(call_submit(call_with_number(call_create(1, 2, 0), "count", 40), h, "m"), 40);
  expect_stream(call_submit(call_with_number(call_create(1, 2, 0), "count", 0), h, "m"), 0);
  call *plain = call_create(1, 1, 0);
  plain->request->takes_streams = false;
  expect_error(call_submit(plain, h, "m"), CONCH_UNSUPPORTED, "decoupled");
}

TEST(a_slow_reader_pauses_the_decoupled_step) {
  harness *h = serve(state, ENSEMBLE(STEP("stream", "IN", "s") STEP("echo", "s", "OUT")));
  call *paused = call_create(1, 1, 0);
  conch_request_set_paused(paused->request, true);
  call_submit(paused, h, "m");
  assert_int_equal(call_count_responses(paused), 0);
  conch_request_set_paused(paused->request, false);
  expect_stream(paused, 3);
}

TEST(streams_may_follow_streams) {
  harness_add(*state, "second", ROWS_CONFIG STREAMING);
  harness *h = serve(state, ENSEMBLE(STEP("stream", "IN", "s") STEP("second", "s", "OUT")));
  call *c = call_submit(call_create(1, 1, 0), h, "m");
  assert_ok(call_await(c)->status);
  assert_int_equal(c->response_count, 10);
  for (int32_t i = 0; i < 9; i++) assert_holds(c->responses[i]->outputs, c, i / 3 + i % 3);
  call_free(c);
}

static call *make_call(int32_t round) {
  return call_create(2, 2, round);
}

TEST(every_allocation_may_fail_in_a_request) {
  harness_add(*state, "streams", ENSEMBLE(STEP("stream", "IN", "s") STEP("device", "s", "OUT")));
  harness *h = serve(state, ENSEMBLE(DIAMOND("device", "echo") "max_inflight_requests: 1"));
  fail_each_allocation(h, "m", make_call, 0);
  fail_each_allocation(h, "streams", make_call, 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(the_load_names_each_mistake),
      ENGINE_TEST(values_pass_through_steps_of_every_kind),
      ENGINE_TEST(its_hash_follows_its_steps_and_its_size_is_its_own),
      ENGINE_TEST(a_batch_of_one_passes_through_a_model_without_batches),
      ENGINE_TEST(a_step_reads_its_input_where_the_step_before_wrote_it),
      ENGINE_TEST(branches_overlap_and_the_first_error_ends_the_others),
      ENGINE_TEST(only_the_steps_of_wanted_outputs_run),
      ENGINE_TEST(a_cancel_a_deadline_and_a_stop_reach_the_steps),
      ENGINE_TEST(a_timeout_counts_the_wait_for_a_step),
      ENGINE_TEST(full_queues_refuse_and_never_deadlock),
      ENGINE_TEST(max_inflight_requests_keeps_a_queue_from_filling),
      ENGINE_TEST(the_engines_bound_on_a_queue_holds_for_an_ensemble),
      ENGINE_TEST(each_response_of_a_decoupled_step_goes_on_in_order),
      ENGINE_TEST(a_slow_reader_pauses_the_decoupled_step),
      ENGINE_TEST(streams_may_follow_streams),
      ENGINE_TEST(every_allocation_may_fail_in_a_request),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
