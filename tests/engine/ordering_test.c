// `preserve_ordering`.
#include "engine/harness.h"

#define ORDERED "dynamic_batching { preserve_ordering: true } instance_group { count: 3 }\n"

TEST(answers_leave_in_the_order_of_arrival_also_from_the_cache) {
  ((harness *)*state)->options.cache_bytes = 1 << 20;
  harness *h = harness_serve(
      state, ROWS_CONFIG ORDERED PARAMETER("mode", "late") "response_cache { enable: true }");
  uint64_t seed = 2;
  call *calls[100];
  expect_echo(call_submit(call_create(1, 1, 0), h, "m"));
  for (int32_t i = 0; i < 100; i++) {
    calls[i] = call_create(1, 1 + i % 3, i % 3 ? i : 0);
    if (i % 3) call_with_number(calls[i], "delay_us", (int64_t)(test_random(&seed) % 500));
    if (i % 10 == 5) call_with_text(calls[i], "fail", "batch");
    call_submit(calls[i], h, "m");
  }
  unsigned order = 0;
  for (size_t i = 0; i < 100; i++) {
    call_await(calls[i]);
    assert_true(calls[i]->answer_order >= order);
    order = calls[i]->answer_order;
    if (i % 10 == 5) {
      expect_error(calls[i], CONCH_INTERNAL, "asked to fail");
    } else {
      expect_echo(calls[i]);
    }
  }
}

TEST(a_refusal_does_not_wait_and_a_cancel_lets_the_others_go) {
  harness *h = harness_serve(state, ROWS_CONFIG ORDERED);
  call *first = call_submit(call_with_number(call_create(8, 1, 0), "delay_us", 600000000), h, "m");
  call *second = call_submit(call_create(8, 1, 0), h, "m");
  expect_error(call_submit(call_create(9, 1, 0), h, "m"), CONCH_INVALID_ARGUMENT, "batch-size");
  assert_int_equal(call_count_responses(second), 0);
  expect_cancellation(first);
  expect_echo(second);
}

TEST(streams_of_mixed_shapes_take_turns) {
  harness *h =
      harness_serve(state, ROWS_CONFIG STREAMING "dynamic_batching { preserve_ordering: true }");
  call *calls[30];
  for (int32_t i = 0; i < 30; i++)
    calls[i] =
        call_submit(call_with_number(call_create(1, 1 + i % 3 / 2, i), "count", 30 - i), h, "m");
  unsigned order = 0;
  for (size_t i = 0; i < 30; i++) {
    call_await(calls[i]);
    assert_true(calls[i]->answer_order >= order);
    order = calls[i]->answer_order;
    expect_stream(calls[i], 30 - i);
  }
}

// Were it to go behind the last, that one would keep the instance while it waits for its turn.
TEST(a_request_whose_timeout_only_delays_it_keeps_its_place) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING
                             "dynamic_batching { preserve_ordering: true "
                             "default_queue_policy { timeout_action: DELAY } }");
  call *calls[] = {call_create(8, 1, 0), call_create(8, 1, 10), call_create(8, 1, 20)};
  conch_request_set_paused(calls[0]->request, true);
  calls[1]->request->timeout_us = 1;
  for (size_t i = 0; i < 3; i++) call_submit(calls[i], h, "m");
  nanosleep(&(struct timespec){.tv_nsec = 10 * CONCH_MICROSECOND}, NULL);
  conch_request_set_paused(calls[0]->request, false);
  for (size_t i = 0; i < 3; i++) expect_stream(calls[i], 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(answers_leave_in_the_order_of_arrival_also_from_the_cache),
      ENGINE_TEST(a_refusal_does_not_wait_and_a_cancel_lets_the_others_go),
      ENGINE_TEST(streams_of_mixed_shapes_take_turns),
      ENGINE_TEST(a_request_whose_timeout_only_delays_it_keeps_its_place),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
