// The back-end contract, through the probe.
#include <unistd.h>

#include "base/float_mode.h"
#include "base/memory.h"
#include "engine/harness.h"
#include "support/probe_device.h"

// Requests wait until they make a batch of 4.
#define IN_FOURS \
  "dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 60000000 }\n"
#define NESTED_IN(target) PARAMETER("mode", "nested") PARAMETER("target", target)

static void await_pending(harness *h, const char *model, uint64_t count) {
  while (harness_statistics(h, model).pending != count) usleep(200);
}

TEST(a_response_says_what_made_it) {
  harness *h = harness_serve(state, ROWS_CONFIG);
  call *c = call_submit(call_create(2, 3, 10), h, "m");
  conch_origin origin = call_await(c)->origin;
  assert_true(conch_text_is(origin.model, "m"));
  assert_int_equal(origin.version, 1);
  assert_string_equal(origin.device, "cpu");
  assert_int_equal(strlen(origin.hash), 32);
  expect_echo(c);
}

TEST(a_late_response_leaves_only_after_its_fence) {
  harness *h =
      harness_serve(state, ROWS_CONFIG PARAMETER("mode", "late") PARAMETER("delay_us", "3000"));
  int64_t start = conch_now();
  expect_echo(call_submit(call_create(3, 5, 1), h, "m"));
  assert_true(conch_now() - start >= 3 * CONCH_MILLISECOND);
}

TEST(device_memory_is_copied_unless_the_consumer_takes_it) {
  harness *h = harness_serve(state, ROWS_CONFIG IN_FOURS PARAMETER("mode", "device"));
  call *plain = call_submit(call_create(1, 4, 100), h, "m");
  call *taker = call_create(3, 4, 200);
  taker->request->takes_memory = &probe_memory;
  conch_column output = call_await(call_submit(taker, h, "m"))->outputs[0];
  expect_echo(plain);
  assert_null(output.data);
  assert_int_equal(output.start, 16);
  output.data = (char *)output.buffer->handle + output.start;
  assert_holds(&output, taker, 0);
  call_free(taker);
}

TEST(one_bad_request_harms_no_other) {
  static const char *const cases[][2] = {{"echo", "request"},
                                         {"echo", "batch"},
                                         {"late", "request"},
                                         {"late", "fence"},
                                         {"device", "fence"}};
  for (size_t k = 0; k < CONCH_COUNT_OF(cases); k++) {
    harness *h = *state;
    conch_setting mode = {CONCH_TEXT("mode"), conch_text_of(cases[k][0])};
    h->options.settings = &mode;
    h->options.setting_count = 1;
    harness_serve(state, ROWS_CONFIG BATCH_SIZE_OUTPUT IN_FOURS);
    call *calls[4];
    for (int i = 0; i < 4; i++) {
      calls[i] = call_create(1, 2, 10 * i);
      if (i == 2) call_with_text(calls[i], "fail", cases[k][1]);
      call_submit(calls[i], h, "m");
    }
    for (int i = 0; i < 4; i++) {
      if (i == 2) {
        expect_error(calls[i], CONCH_INTERNAL, cases[k][1]);
      } else {
        assert_int_equal(expect_echo(calls[i]), strcmp(cases[k][1], "request") ? 1 : 4);
      }
    }
    conch_statistics statistics = harness_statistics(h, "m");
    assert_int_equal(statistics.success.count, 3);
    assert_int_equal(statistics.failures[CONCH_FAILED_BACKEND], 1);
  }
}

TEST(a_stateful_batch_is_not_run_again) {
  harness *h = harness_serve(state, ROWS_CONFIG IN_FOURS PARAMETER("stateful", "1"));
  call *good = call_submit(call_create(3, 1, 0), h, "m");
  call *bad = call_submit(call_with_text(call_create(1, 1, 0), "fail", "batch"), h, "m");
  expect_error(good, CONCH_INTERNAL, "batch");
  expect_error(bad, CONCH_INTERNAL, "batch");
}

TEST(streams_arrive_whole_and_in_order) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING IN_FOURS);
  call *calls[4];
  for (int i = 0; i < 4; i++) {
    calls[i] = call_with_number(call_create(1, 3, 100 * i), "count", 10 * i);
    call_submit(call_with_number(calls[i], "delay_us", i % 2 * 100), h, "m");
  }
  for (int i = 0; i < 4; i++) expect_stream(calls[i], 10 * (size_t)i);
}

TEST(a_decoupled_model_needs_a_stream) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING);
  call *c = call_create(1, 1, 0);
  c->request->takes_streams = false;
  expect_error(call_submit(c, h, "m"), CONCH_UNSUPPORTED, "decoupled");
}

TEST(an_error_within_a_stream_is_its_last_response) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING);
  call *c = call_with_text(call_with_number(call_create(1, 1, 0), "delay_us", 50), "fail", "fence");
  call_await(call_submit(c, h, "m"));
  assert_int_equal(c->response_count, 1);
  expect_error(c, CONCH_INTERNAL, "fence");
}

static call *start_paused_stream(harness *h) {
  call *c = call_with_number(call_create(1, 2, 0), "count", 20);
  c->pause_after = 5;
  call_await_responses(call_submit(c, h, "m"), 5);
  return c;
}

TEST(a_paused_stream_holds_back_while_others_go_on) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING PARAMETER("works_in_flight", "2"));
  call *slow = start_paused_stream(h);
  expect_stream(call_submit(call_with_number(call_create(1, 2, 7), "count", 30), h, "m"), 30);
  assert_int_equal(call_count_responses(slow), 5);
  conch_request_set_paused(slow->request, false);
  expect_stream(slow, 20);
}

TEST(a_paused_stream_ends_on_cancel_and_on_stop) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING);
  call *c = start_paused_stream(h);
  expect_cancellation(c);

  c = start_paused_stream(h);
  call *queued = call_submit(call_create(1, 1, 0), h, "m");
  conch_engine_stop(h->engine);
  expect_error(c, CONCH_UNAVAILABLE, "shutting down");
  expect_error(queued, CONCH_UNAVAILABLE, "shutting down");
  expect_error(call_submit(call_create(1, 1, 0), h, "m"), CONCH_UNAVAILABLE, "shutting down");
}

TEST(paused_streams_end_at_their_deadlines) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING PARAMETER("works_in_flight", "2"));
  call *calls[2];
  for (int i = 0; i < 2; i++) {
    calls[i] = call_create(1, 2, 0);
    calls[i]->request->deadline = conch_now() + 50 * CONCH_MILLISECOND * (i + 1);
    conch_request_set_paused(calls[i]->request, true);
    call_submit(calls[i], h, "m");
  }
  for (int i = 0; i < 2; i++) expect_error(calls[i], CONCH_DEADLINE_EXCEEDED, "Deadline");
}

TEST(waiting_for_a_sub_request_holds_no_thread) {
  harness *h = *state;
  h->options.threads = 1;
  harness_add(h, "inner", ROWS_CONFIG IN_FOURS PARAMETER("mode", "device"));
  harness_serve(state, ROWS_CONFIG NESTED_IN("inner") PARAMETER("works_in_flight", "4"));
  call *calls[4];
  for (int i = 0; i < 4; i++) calls[i] = call_submit(call_create(1, 3, 10 * i), h, "m");
  for (int i = 0; i < 4; i++) expect_echo(calls[i]);
  assert_int_equal(harness_statistics(h, "inner").execution_count, 1);
}

TEST(a_sub_request_inherits_cancellation_and_deadline) {
  harness *h = *state;
  harness_add(h, "inner", ROWS_CONFIG IN_FOURS);
  harness_serve(state, ROWS_CONFIG NESTED_IN("inner"));
  call *c = call_submit(call_create(1, 1, 0), h, "m");
  await_pending(h, "inner", 1);
  expect_cancellation(c);

  c = call_create(1, 1, 0);
  c->request->deadline = conch_now() + 20 * CONCH_MILLISECOND;
  expect_error(call_submit(c, h, "m"), CONCH_DEADLINE_EXCEEDED, "Deadline");
  assert_int_equal(harness_statistics(h, "inner").pending, 0);
}

TEST(a_cycle_or_a_missing_target_is_an_error) {
  harness *h = *state;
  harness_add(h, "other", ROWS_CONFIG NESTED_IN("m"));
  harness_add(h, "lost", ROWS_CONFIG NESTED_IN("nowhere"));
  harness_serve(state, ROWS_CONFIG NESTED_IN("other"));
  expect_error(call_submit(call_create(1, 1, 0), h, "m"), CONCH_INVALID_ARGUMENT,
               "wait for itself");
  expect_error(call_submit(call_create(1, 1, 0), h, "lost"), CONCH_NOT_FOUND, "nowhere");
}

TEST(a_missing_output_is_an_error) {
  harness *h =
      harness_serve(state, ROWS_CONFIG "output { name: 'MORE' data_type: TYPE_INT8 dims: 1 }");
  expect_error(call_submit(call_create(1, 1, 0), h, "m"), CONCH_INTERNAL, "'MORE'");
  call *c = call_create(1, 1, 0);
  c->request->outputs = &(conch_wanted_output){CONCH_TEXT("OUT")};
  c->request->output_count = 1;
  expect_echo(call_submit(c, h, "m"));
}

TEST(an_output_lands_in_its_destination_if_it_fits) {
  harness *h = *state;
  harness_add(h, "batched", ROWS_CONFIG IN_FOURS);
  harness_add(h, "device", ROWS_CONFIG PARAMETER("mode", "device"));
  harness_serve(state, ROWS_CONFIG);
  static const char *const models[] = {"m", "batched", "device"};
  for (size_t k = 0; k < 2 * CONCH_COUNT_OF(models); k++) {
    int32_t memory[7] = {0};
    conch_wanted_output wanted = {CONCH_TEXT("OUT"), memory, 24 - k % 2};
    call *c = call_create(3, 2, 1), *other = call_create(1, 2, 9);
    c->request->outputs = &wanted;
    c->request->output_count = 1;
    call_submit(c, h, models[k / 2]);
    expect_echo(call_submit(other, h, models[k / 2]));
    if (k % 2) {
      expect_error(c, CONCH_INVALID_ARGUMENT, "has 24 bytes, but the memory given for it holds 23");
    } else {
      assert_ptr_equal(call_await(c)->outputs[0].data, memory);
      expect_echo(c);
    }
    assert_int_equal(memory[5], k % 2 ? 0 : 6);
    assert_int_equal(memory[6], 0);
  }
}

TEST(an_output_listed_twice_cannot_go_to_two_places) {
  harness *h = harness_serve(state, ROWS_CONFIG);
  for (int way = 0; way < 4; way++) {
    int32_t memory[2];
    conch_wanted_output wanted[] = {{CONCH_TEXT("OUT"), way & 1 ? memory : NULL, sizeof(memory)},
                                    {CONCH_TEXT("OUT"), way & 2 ? memory : NULL, sizeof(memory)}};
    call *c = call_create(1, 2, 1);
    c->request->outputs = wanted;
    c->request->output_count = 2;
    call_submit(c, h, "m");
    if (way == 0 || way == 3) {
      expect_echo(c);
    } else {
      expect_error(c, CONCH_INVALID_ARGUMENT, "'OUT' is listed twice");
    }
  }
}

TEST(an_empty_input_cannot_ask_for_a_huge_batch_input) {
  harness *h = harness_serve(
      state,
      "backend: 'probe' input { name: 'IN' data_type: TYPE_INT32 dims: [-1, -1] }"
      "output { name: 'OUT' data_type: TYPE_INT32 dims: [-1, -1] } batch_input {"
      "  kind: BATCH_ITEM_SHAPE target_name: 'S' data_type: TYPE_INT32 source_input: 'IN' }");
  expect_echo(call_submit(call_create(2, 0, 0), h, "m"));
  expect_error(call_submit(call_create(1 << 20, 0, 0), h, "m"), CONCH_INVALID_ARGUMENT,
               "1048576 empty entries");
}

TEST(a_long_start_is_interrupted_once_no_one_waits_for_it) {
  harness *h = harness_serve(state, ROWS_CONFIG PARAMETER("delay_us", "600000000"));
  call *c = call_create(1, 1, 0);
  c->request->deadline = conch_now() + 20 * CONCH_MILLISECOND;
  c->request->lending = CONCH_LEND_FREELY;
  expect_error(call_submit(c, h, "m"), CONCH_DEADLINE_EXCEEDED, "Deadline");

  c = call_submit(call_create(1, 1, 0), h, "m");
  await_pending(h, "m", 0);
  expect_cancellation(c);

  c = call_submit(call_create(1, 1, 0), h, "m");
  await_pending(h, "m", 0);
  conch_engine_stop(h->engine);
  expect_error(c, CONCH_UNAVAILABLE, "shutting down");
}

TEST(a_batch_is_not_interrupted_while_one_request_still_waits) {
  harness *h = harness_serve(state, ROWS_CONFIG IN_FOURS PARAMETER("delay_us", "30000"));
  call *patient = call_submit(call_create(2, 1, 0), h, "m"),
       *gone = call_submit(call_create(2, 1, 5), h, "m");
  await_pending(h, "m", 0);
  conch_request_cancel(gone->request);
  expect_echo(patient);
  expect_echo(gone);
}

TEST(callers_who_run_their_own_requests_never_wait_for_a_batch) {
  ((harness *)*state)->options.callers = 2;
  expect_echo(call_submit(call_create(1, 1, 0), harness_serve(state, ROWS_CONFIG IN_FOURS), "m"));
}

static bool answered_here(harness *h, conch_lending lending, int64_t width, int64_t delay_us) {
  call *c = call_with_number(call_create(1, width, 0), "delay_us", delay_us);
  c->request->lending = lending;
  call_await(call_submit(c, h, "m"));
  bool here = pthread_equal(c->answering_thread, pthread_self());
  expect_echo(c);
  return here;
}

TEST(a_thread_is_borrowed_only_as_far_as_it_was_lent) {
  harness *h = harness_serve(state, ROWS_CONFIG "instance_group { count: 2 }");
  assert_true(answered_here(h, CONCH_LEND_FREELY, 1, 2000));
  for (int i = 0; i < 20; i++) {
    assert_false(answered_here(h, CONCH_LEND_BRIEFLY, 64, 100));
    assert_false(answered_here(h, CONCH_LEND_NOTHING, 1, 0));
  }
}

TEST(the_callers_float_mode_is_restored) {
#if defined(__x86_64__)
  harness *h = harness_serve(state, ROWS_CONFIG);
  unsigned flushing = CONCH_MXCSR_DEFAULT | 0x8040;
  _mm_setcsr(flushing);
  answered_here(h, CONCH_LEND_FREELY, 1, 0);
  unsigned after = _mm_getcsr();
  conch_float_mode saved = conch_float_mode_enter();
  assert_int_equal(_mm_getcsr(), CONCH_MXCSR_DEFAULT);
  conch_float_mode_leave(saved);
  _mm_setcsr(CONCH_MXCSR_DEFAULT);
  assert_int_equal(after & ~CONCH_MXCSR_FLAGS, flushing);
#else
  skip();
#endif
}

TEST(steady_state_does_not_touch_the_heap) {
  harness *h = harness_serve(state, ROWS_CONFIG "dynamic_batching {}");
  uint64_t before = 0;
  for (int i = 0; i < 1000; i++) {
    if (i == 10) before = conch_memory_heap_calls();
    answered_here(h, CONCH_LEND_FREELY, 16, 0);
  }
  assert_int_equal(conch_memory_heap_calls(), before);
}

static call *make_call(int32_t round) {
  return call_create(2, 2, round);
}

// Under ASan this also shows that no failure leaks.
TEST(every_allocation_may_fail_while_answering) {
  harness *h = *state;
  static const char *const models[] = {"m", "device", "nested", "stream"};
  harness_add(h, "device", ROWS_CONFIG PARAMETER("mode", "device"));
  harness_add(h, "nested", ROWS_CONFIG NESTED_IN("device"));
  harness_add(h, "stream", ROWS_CONFIG STREAMING);
  harness_serve(state, ROWS_CONFIG);
  for (size_t k = 0; k < CONCH_COUNT_OF(models); k++)
    fail_each_allocation(h, models[k], make_call, strcmp(models[k], "stream") ? 0 : 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(a_response_says_what_made_it),
      ENGINE_TEST(a_late_response_leaves_only_after_its_fence),
      ENGINE_TEST(device_memory_is_copied_unless_the_consumer_takes_it),
      ENGINE_TEST(one_bad_request_harms_no_other),
      ENGINE_TEST(a_stateful_batch_is_not_run_again),
      ENGINE_TEST(streams_arrive_whole_and_in_order),
      ENGINE_TEST(a_decoupled_model_needs_a_stream),
      ENGINE_TEST(an_error_within_a_stream_is_its_last_response),
      ENGINE_TEST(a_paused_stream_holds_back_while_others_go_on),
      ENGINE_TEST(a_paused_stream_ends_on_cancel_and_on_stop),
      ENGINE_TEST(paused_streams_end_at_their_deadlines),
      ENGINE_TEST(waiting_for_a_sub_request_holds_no_thread),
      ENGINE_TEST(a_sub_request_inherits_cancellation_and_deadline),
      ENGINE_TEST(a_cycle_or_a_missing_target_is_an_error),
      ENGINE_TEST(a_missing_output_is_an_error),
      ENGINE_TEST(an_output_lands_in_its_destination_if_it_fits),
      ENGINE_TEST(an_output_listed_twice_cannot_go_to_two_places),
      ENGINE_TEST(an_empty_input_cannot_ask_for_a_huge_batch_input),
      ENGINE_TEST(a_long_start_is_interrupted_once_no_one_waits_for_it),
      ENGINE_TEST(a_batch_is_not_interrupted_while_one_request_still_waits),
      ENGINE_TEST(callers_who_run_their_own_requests_never_wait_for_a_batch),
      ENGINE_TEST(a_thread_is_borrowed_only_as_far_as_it_was_lent),
      ENGINE_TEST(the_callers_float_mode_is_restored),
      ENGINE_TEST(steady_state_does_not_touch_the_heap),
      ENGINE_TEST(every_allocation_may_fail_while_answering),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
