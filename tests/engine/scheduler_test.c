// Admission, batching, timeouts and statistics, with real threads.
#include <unistd.h>

#include "base/thread.h"
#include "engine/harness.h"

TEST(a_wrong_request_is_told_what_was_expected) {
  harness *h = harness_serve(state,
                             "backend: 'probe' max_batch_size: 8 "
                             "input { name: 'IN' data_type: TYPE_INT32 dims: 4 } "
                             "output { name: 'OUT' data_type: TYPE_INT32 dims: 4 }");
  static const char *const messages[] = {
      "unexpected shape for input 'IN' for model 'm'. Expected [-1,4], got [1,3]",
      "Expected [-1,4], got [1]",
      "batch-size must be <= 8 for 'm'",
      "batch-size must be >= 1",
      "data-type is 'FP32', but model 'm' expects 'INT32'",
      "unexpected inference input 'X'",
      "'IN' is missing",
      "input 'IN' already exists",
      "expected 16 bytes for shape [1,4] of INT32, got 15",
      "too many elements",
      "negative dimension",
      "unexpected inference output 'X'",
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(messages); i++) {
    call *c = call_create(i == 2 ? 9 : i == 3 ? 0 : 1, i == 0 ? 3 : 4, 0);
    conch_column twice[] = {c->input, c->input};
    conch_wanted_output outputs[] = {{CONCH_TEXT("X")}};
    c->request->outputs = outputs;
    switch (i) {
    case 1: c->input.rank = 1; break;
    case 4: c->input.type = CONCH_TYPE_FP32; break;
    case 5: c->input.name = CONCH_TEXT("X"); break;
    case 6: c->request->input_count = 0; break;
    case 7: c->request->inputs = twice, c->request->input_count = 2; break;
    case 8: c->input.size--; break;
    case 9: c->shape[0] = INT64_C(1) << 62; break;
    case 10: c->shape[0] = -1; break;
    case 11: c->request->output_count = 1; break;
    default: break;
    }
    expect_error(call_submit(c, h, "m"), CONCH_INVALID_ARGUMENT, messages[i]);
  }
  assert_int_equal(harness_statistics(h, "m").failures[CONCH_FAILED_OTHER],
                   CONCH_COUNT_OF(messages));
  call *c = call_create(8, 4, 0);
  c->request->outputs = (conch_wanted_output[]){{CONCH_TEXT("OUT")}, {CONCH_TEXT("OUT")}};
  c->request->output_count = 2;
  assert_int_equal(call_await(call_submit(c, h, "m"))->output_count, 1);
  expect_echo(c);
}

TEST(unaligned_values_are_copied) {
  harness *h = harness_serve(state, ROWS_CONFIG);
  call *c = call_create(2, 3, 1);
  _Alignas(4) char shifted[25];
  c->input.data = memcpy(shifted + 1, c->values, 24);
  expect_echo(call_submit(c, h, "m"));
}

TEST(ragged_requests_share_a_batch_and_get_their_own_shapes_back) {
  harness *h =
      harness_serve(state,
                    "backend: 'probe' max_batch_size: 4 dynamic_batching { "
                    "max_queue_delay_microseconds: 60000000 }"
                    "input { name: 'IN' data_type: TYPE_INT32 dims: -1 allow_ragged_batch: true }"
                    "output { name: 'OUT' data_type: TYPE_INT32 dims: -1 }" BATCH_SIZE_OUTPUT);
  call *calls[] = {call_create(1, 5, 0), call_create(2, 3, 50), call_create(1, 0, 0)};
  for (int i = 0; i < 3; i++) call_submit(calls[i], h, "m");
  for (int i = 0; i < 3; i++) assert_int_equal(expect_echo(calls[i]), 4);
}

TEST(the_delay_ends_by_itself_and_statistics_add_up) {
  harness *h = harness_serve(state, ROWS_CONFIG BATCH_SIZE_OUTPUT
                             "dynamic_batching { max_queue_delay_microseconds: 5000 }");
  assert_int_equal(expect_echo(call_submit(call_create(3, 1, 0), h, "m")), 3);
  assert_int_equal(expect_echo(call_submit(call_create(8, 1, 0), h, "m")), 8);
  conch_statistics s = harness_statistics(h, "m");
  assert_int_equal(s.inference_count, 11);
  assert_int_equal(s.execution_count, 2);
  assert_int_equal(s.batch_count, 2);
  assert_int_equal(s.batches[0].batch_size, 3);
  assert_true(s.queue.ns >= 5 * CONCH_MILLISECOND);
  assert_int_equal(s.success.ns,
                   s.queue.ns + s.compute_input.ns + s.compute_infer.ns + s.compute_output.ns);
  assert_in_range(conch_unix_time() / CONCH_MILLISECOND - (int64_t)s.last_inference + 1, 0, 60000);
}

// Occupies the model's one instance until the call is cancelled.
static call *occupy(harness *h) {
  call *c = call_with_number(call_create(1, 1, 0), "count", 2);
  c->pause_after = 1;
  call_await_responses(call_submit(c, h, "m"), 1);
  return c;
}

TEST(queued_requests_end_while_the_instance_is_busy) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING
                             "dynamic_batching { default_queue_policy { max_queue_size: 2 } }");
  call *busy = occupy(h);
  call *timed = call_create(1, 1, 0), *late = call_create(1, 1, 0);
  timed->request->timeout_us = 2000;
  late->request->deadline = conch_now() + 4 * CONCH_MILLISECOND;
  call_submit(timed, h, "m");
  expect_error(call_submit(late, h, "m"), CONCH_DEADLINE_EXCEEDED, "Deadline");
  expect_error(timed, CONCH_UNAVAILABLE, "Request timeout expired");

  call *queued[] = {call_submit(call_create(1, 1, 0), h, "m"),
                    call_submit(call_create(1, 1, 0), h, "m")};
  expect_error(call_submit(call_create(1, 1, 0), h, "m"), CONCH_UNAVAILABLE, "maximum queue size");
  assert_int_equal(harness_statistics(h, "m").pending, 2);
  call *all[] = {queued[1], queued[0], busy};
  for (int i = 0; i < 3; i++) expect_cancellation(all[i]);
  conch_statistics s = harness_statistics(h, "m");
  assert_int_equal(s.failures[CONCH_FAILED_REJECTED], 2);
  assert_int_equal(s.failures[CONCH_FAILED_CANCELED], 4);
}

TEST(a_higher_priority_overtakes) {
  harness *h = harness_serve(state, ROWS_CONFIG STREAMING
                             "dynamic_batching { priority_levels: 2 default_priority_level: 2 }");
  call *busy = occupy(h), *low = call_create(8, 1, 0), *high = call_create(8, 1, 0);
  high->request->priority = 1;
  call_submit(low, h, "m");
  call_submit(high, h, "m");
  conch_request_cancel(busy->request);
  call *all[] = {busy, high, low};
  for (int i = 0; i < 3; i++) call_await(all[i]);
  assert_true(high->answer_order < low->answer_order);
  for (int i = 0; i < 3; i++) call_free(all[i]);
}

TEST(each_instance_takes_its_own_work) {
  harness *h =
      harness_serve(state, ROWS_CONFIG STREAMING
                    "instance_group [{ count: 2 }, { kind: KIND_CPU }, { passive: true }]");
  call *all[] = {occupy(h), occupy(h), occupy(h), call_submit(call_create(1, 1, 0), h, "m")};
  usleep(2000);
  assert_int_equal(harness_statistics(h, "m").pending, 1);
  for (int i = 4; i-- > 0;) expect_cancellation(all[i]);
}

typedef struct stresser {
  harness *owner;
  uint64_t seed;
  size_t answered;
} stresser;

static void *stress(void *context) {
  static const char *const models[] = {"m", "device", "nested"};
  stresser *self = context;
  for (int round = 0; round < 150; round++) {
    call *calls[8];
    unsigned fates[8];
    for (int i = 0; i < 8; i++) {
      uint64_t dice = test_random(&self->seed);
      call *c = calls[i] = call_create(1 + (int64_t)(dice % 3), 1 + (dice >> 8 & 1), round * 8 + i);
      fates[i] = dice >> 16 & 15;
      c->request->lending = (dice >> 24) % 3;
      c->request->priority = dice >> 32 & 3;
      if (fates[i] == 0) c->request->deadline = conch_now() + (int64_t)(dice >> 48);
      if (fates[i] == 1) c->request->timeout_us = 1;
      if (fates[i] == 2) call_with_text(c, "fail", "batch");
      call_submit(c, self->owner, models[(dice >> 40) % 3]);
      if (fates[i] == 3) conch_request_cancel(c->request);
    }
    static const conch_code errors[] = {CONCH_DEADLINE_EXCEEDED, CONCH_UNAVAILABLE, CONCH_INTERNAL,
                                        CONCH_CANCELLED};
    for (int i = 0; i < 8; i++) {
      if (fates[i] == 2 || (fates[i] < 4 && call_await(calls[i])->status)) {
        expect_error(calls[i], errors[fates[i]], "");
      } else {
        expect_echo(calls[i]);
      }
      self->answered++;
    }
  }
  return NULL;
}

#define BUSY_BATCHER                                                                  \
  "instance_group { count: 2 } dynamic_batching { max_queue_delay_microseconds: 100 " \
  "preferred_batch_size: [4, 6] priority_levels: 3 default_priority_level: 2 }"

TEST(under_stress_every_request_gets_its_own_answer_once) {
  harness *h = *state;
  harness_add(h, "device",
              ROWS_CONFIG BUSY_BATCHER PARAMETER("mode", "device")
                  PARAMETER("works_in_flight", "2"));
  harness_add(h, "nested",
              ROWS_CONFIG BUSY_BATCHER PARAMETER("mode", "nested") PARAMETER("target", "device"));
  harness_serve(state, ROWS_CONFIG BUSY_BATCHER);
  stresser stressers[4];
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) {
    stressers[i] = (stresser){h, (uint64_t)i};
    assert_ok(conch_thread_start("stress", stress, &stressers[i], &threads[i]));
  }
  for (int i = 0; i < 4; i++) {
    pthread_join(threads[i], NULL);
    assert_int_equal(stressers[i].answered, 1200);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(a_wrong_request_is_told_what_was_expected),
      ENGINE_TEST(unaligned_values_are_copied),
      ENGINE_TEST(ragged_requests_share_a_batch_and_get_their_own_shapes_back),
      ENGINE_TEST(the_delay_ends_by_itself_and_statistics_add_up),
      ENGINE_TEST(queued_requests_end_while_the_instance_is_busy),
      ENGINE_TEST(a_higher_priority_overtakes),
      ENGINE_TEST(each_instance_takes_its_own_work),
      ENGINE_TEST(under_stress_every_request_gets_its_own_answer_once),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
