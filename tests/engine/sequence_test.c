// The sequence batcher: slots, control inputs, implicit state, and the ways in which a sequence
// ends.
#include <unistd.h>

#include "engine/control.h"
#include "engine/harness.h"

#define LASTING "max_sequence_idle_microseconds: 600000000 "
#define ROWS_OF(most) "backend: 'probe' max_batch_size: " most " " INPUT("IN") OUTPUT("OUT")
// OUT is also the state, which the next step gives back as PREVIOUS.
#define STATE(more) \
  "state { input_name: 'STATE' output_name: 'OUT' data_type: TYPE_INT32 dims: -1 " more "}"
#define REMEMBERING(most, batching) \
  ROWS_OF(most) OUTPUT("PREVIOUS") "sequence_batching { " STATE("") batching "}\n"
#define CONTROL(name, kind) \
  "control_input { name: '" name "' control { kind: CONTROL_SEQUENCE_" kind " } }"
#define FLAG(kind) CONTROL(kind, kind " int32_false_true: [0, 7]")

static call *step(harness *h, int64_t id, int flags, int32_t value) {
  return call_submit(call_in_sequence(call_create(1, 1, value), id, flags), h, "m");
}

static int32_t output_of(call *c, size_t output) {
  const conch_response *response = call_await(c);
  assert_ok(response->status);
  assert_true(output < response->output_count);
  return *(int32_t *)response->outputs[output].data;
}

// The value of the step before, or the size of the batch.
static void expect_second(call *c, int32_t value) {
  assert_int_equal(expect_echo(c), value);
}

static harness *serve_explicitly(void **state, const char *config) {
  ((harness *)*state)->options.control = CONCH_CONTROL_EXPLICIT;
  return harness_serve(state, config);
}

static void reload(harness *h, const char *version) {
  scratch_write(h->files, version, NULL);
  assert_ok(conch_engine_request_load(h->engine, CONCH_TEXT("m"), NULL));
}

static void await_log(harness *h, const char *text) {
  for (int64_t give_up = conch_now() + 60 * CONCH_SECOND; !harness_logged(h, text); usleep(1000))
    require(conch_now() < give_up);
}

TEST(a_request_must_belong_to_a_sequence) {
  harness *h = harness_serve(state, REMEMBERING("4", LASTING));
  expect_error(call_submit(call_create(1, 1, 0), h, "m"), CONCH_INVALID_ARGUMENT, "correlation ID");
  expect_error(step(h, 0, STARTS, 0), CONCH_INVALID_ARGUMENT, "correlation ID");
  expect_error(step(h, 5, GOES_ON, 0), CONCH_INVALID_ARGUMENT,
               "sequence 5 to model 'm' must specify the START");
  expect_error(call_submit(call_in_sequence(call_create(2, 1, 0), 5, STARTS), h, "m"),
               CONCH_INVALID_ARGUMENT, "batch-size 1");
  expect_second(step(h, 5, STARTS, 1), 0);
  call *named = call_with_text(call_create(1, 1, 0), "sequence_id", "5");
  expect_error(call_submit(named, h, "m"), CONCH_INVALID_ARGUMENT, "START flag");
  call *meddling = call_in_sequence(call_create(1, 1, 0), 5, GOES_ON);
  meddling->input.name = CONCH_TEXT("STATE");
  expect_error(call_submit(meddling, h, "m"), CONCH_INVALID_ARGUMENT,
               "unexpected inference input 'STATE'");
  expect_second(step(h, 5, GOES_ON, 2), 1);
  expect_second(step(h, 5, STARTS, 3), 0);
  expect_second(step(h, 5, ENDS, 4), 3);
  expect_error(step(h, 5, GOES_ON, 0), CONCH_INVALID_ARGUMENT, "START flag");
}

TEST(the_model_is_given_its_controls) {
  harness *h = harness_serve(state, ROWS_OF("4") OUTPUT("started") OUTPUT("ready") OUTPUT("ended")
                                        OUTPUT("id") "sequence_batching {" LASTING FLAG("START")
                                            FLAG("READY") FLAG("END")
                                                CONTROL("ID", "CORRID data_type: TYPE_INT32") "}");
  static const int flags[] = {STARTS, GOES_ON, ENDS, STARTS | ENDS};
  for (size_t k = 0; k < CONCH_COUNT_OF(flags); k++) {
    int own = flags[k];
    call *c = step(h, 42, own, 0);
    const int32_t expected[] = {0, own & STARTS ? 7 : 0, 7, own & ENDS ? 7 : 0, 42};
    for (size_t i = 0; i < CONCH_COUNT_OF(expected); i++)
      assert_int_equal(output_of(c, i), expected[i]);
    call_free(c);
  }
  expect_error(step(h, INT64_C(1) << 31, STARTS, 0), CONCH_INVALID_ARGUMENT,
               "does not fit the INT32");
}

TEST(a_slot_is_a_fixed_row_and_idle_rows_are_filled) {
  harness *h = harness_serve(
      state, ROWS_OF("4") BATCH_SIZE_OUTPUT "sequence_batching {" LASTING FLAG("READY") "}");
  for (int32_t id = 1; id <= 3; id++) expect_second(step(h, id, STARTS, id), id);
  expect_second(step(h, 1, GOES_ON, 9), 1);
  expect_second(step(h, 2, ENDS, 9), 2);
  expect_second(step(h, 3, GOES_ON, 9), 3);
}

TEST(batches_wait_for_enough_sequences) {
  static const char *const configs[] = {
      ROWS_OF("4") BATCH_SIZE_OUTPUT
      "sequence_batching { " LASTING
      "direct { max_queue_delay_microseconds: 600000000 minimum_slot_utilization: 0.75 } }",
      ROWS_OF("4") BATCH_SIZE_OUTPUT "sequence_batching { " LASTING
                                     "oldest { max_queue_delay_microseconds: 600000000 "
                                     "preferred_batch_size: 3 max_candidate_sequences: 9 } }"};
  for (size_t k = 0; k < CONCH_COUNT_OF(configs); k++) {
    harness *h = harness_serve(state, configs[k]);
    call *calls[6];
    for (int32_t i = 0; i < 6; i++) calls[i] = step(h, 1 + i / 2, i % 2 ? ENDS : STARTS, i);
    for (size_t i = 0; i < 6; i++) expect_second(calls[i], 3);
  }
  harness *h = harness_serve(state, ROWS_OF("4") BATCH_SIZE_OUTPUT
                             "sequence_batching { oldest { max_queue_delay_microseconds: 1000 } }");
  expect_second(step(h, 1, STARTS, 0), 1);
}

// More sequences than slots, all sent at once, with some steps that fail their whole batch.
TEST(interleaved_sequences_keep_their_order_and_their_states) {
  static const char *const configs[] = {
      REMEMBERING("4", LASTING "direct {}") "instance_group { count: 2 }",
      REMEMBERING("4", LASTING "oldest { max_candidate_sequences: 6 }") PARAMETER("mode", "device")
          PARAMETER("works_in_flight", "3"),
      REMEMBERING("2", LASTING "oldest { preserve_ordering: true }")
          PARAMETER("mode", "late") "instance_group { count: 3 }"};
  enum { SEQUENCES = 20, STEPS = 12 };
  uint64_t seed = 1;
  for (size_t k = 0; k < CONCH_COUNT_OF(configs); k++) {
    harness *h = harness_serve(state, configs[k]);
    call *calls[SEQUENCES][STEPS];
    int32_t sent[SEQUENCES] = {0};
    for (size_t left = (size_t)SEQUENCES * STEPS; left;) {
      int32_t id = (int32_t)(test_random(&seed) % SEQUENCES), at = sent[id];
      if (at == STEPS) continue;
      call *c = call_create(1, 1 + (id + at / 4) % 2, 100 * id + at + 1);
      call_in_sequence(c, id + 1, at == 0 ? STARTS : at == STEPS - 1 ? ENDS : GOES_ON);
      if (at == 5 && id % 3 == 0) call_with_text(c, "fail", "batch");
      calls[id][sent[id]++] = call_submit(c, h, "m");
      left--;
    }
    for (int32_t id = 0; id < SEQUENCES; id++) {
      unsigned order = 0;
      for (int32_t at = 0, previous = 0; at < STEPS; at++) {
        call_await(calls[id][at]);
        assert_true(calls[id][at]->answer_order >= order);
        order = calls[id][at]->answer_order;
        if (at == 5 && id % 3 == 0) {
          expect_error(calls[id][at], CONCH_INTERNAL, "asked to fail");
          continue;
        }
        expect_second(calls[id][at], previous);
        previous = 100 * id + at + 1;
      }
    }
  }
}

// The one that has the slot must be answered, or its client never ends it.
static void expect_the_backlog_to_hold_no_one_up(harness *h) {
  expect_echo(step(h, 1, STARTS, 1));
  call *waiting[] = {step(h, 2, STARTS, 2), step(h, 2, ENDS, 3)};
  expect_echo(step(h, 1, GOES_ON, 4));
  expect_echo(step(h, 1, ENDS, 5));
  assert_true(call_await(waiting[1]) && call_count_responses(waiting[0]));
  for (size_t i = 0; i < 2; i++) expect_echo(waiting[i]);
}

TEST(a_sequence_without_a_slot_has_no_place_in_the_order) {
  expect_the_backlog_to_hold_no_one_up(harness_serve(
      state, ROWS_OF("1") "sequence_batching {" LASTING "oldest { preserve_ordering: true } }"));
}

TEST(a_sequence_without_a_slot_keeps_no_other_out_of_an_ensembles_step) {
  harness_add(*state, "narrow",
              ROWS_OF("8") "sequence_batching {" LASTING "oldest { max_candidate_sequences: 1 } }");
  expect_the_backlog_to_hold_no_one_up(
      harness_serve(state, ENSEMBLE("max_inflight_requests: 1 " STEP("narrow", "IN", "OUT"))));
}

TEST(a_state_may_be_hidden_and_start_from_a_file) {
  harness *h = *state;
  scratch_write(h->files, "m/initial_state/first", "abcd");
  harness_serve(state, ROWS_OF("4") OUTPUT("PREVIOUS") "sequence_batching {" LASTING
                STATE("initial_state { data_type: TYPE_INT32 dims: 1 data_file: 'first' }")
                "state { input_name: 'A' output_name: 'B' data_type: TYPE_INT32 dims: 2 } }");
  call *c = step(h, 1, STARTS, 5);
  assert_int_equal(output_of(c, 1), 0x64636261);
  assert_int_equal(call_await(c)->output_count, 2);
  call_free(c);
  c = call_in_sequence(call_create(1, 1, 6), 1, GOES_ON);
  c->request->outputs = &(conch_wanted_output){CONCH_TEXT("PREVIOUS")};
  c->request->output_count = 1;
  assert_int_equal(output_of(call_submit(c, h, "m"), 0), 5);
  assert_int_equal(call_await(c)->output_count, 1);
  call_free(c);
  expect_second(step(h, 1, ENDS, 7), 6);
}

TEST(the_load_names_each_mistake) {
#define STARTING_FROM(initial) \
  ROWS_OF("4") "sequence_batching {" STATE("initial_state { data_type: " initial "}") "}"
  static const char *const cases[][2] = {
      {STARTING_FROM("TYPE_INT32 dims: [1, 1] zero_data: true"), "fixed dims that fit"},
      {STARTING_FROM("TYPE_INT32 zero_data: true"), "fixed dims that fit"},
      {STARTING_FROM("TYPE_FP32 dims: 1 zero_data: true"), "the state's data_type"},
      {STARTING_FROM("TYPE_INT32 dims: 1"), "needs zero_data or data_file"},
      {STARTING_FROM("TYPE_INT32 dims: 9000000000 zero_data: true"), "larger than 1 GiB"},
      {STARTING_FROM("TYPE_INT32 dims: 1 data_file: '../config.pbtxt'"),
       "not in the model's folder"},
      {STARTING_FROM("TYPE_INT32 dims: 1 data_file: 'absent'"), "initial_state/absent"},
      {ROWS_OF("4") "sequence_batching {" CONTROL("IN", "END fp32_false_true: [0, 1]") "}",
       "already the name of an input"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    harness_add(*state, "m", cases[i][0]);
    conch_status status = harness_start(*state);
    assert_fails(status, conch_status_code(status), cases[i][1]);
  }
}

TEST(abandoned_sequences_give_up_their_slots) {
  harness *h = harness_serve(state, REMEMBERING("2", "max_sequence_idle_microseconds: 1000"));
  call *calls[40];
  for (int32_t i = 0; i < 40; i++) calls[i] = step(h, 1 + i, STARTS, i);
  for (size_t i = 0; i < 40; i++) expect_second(calls[i], 0);
  expect_error(step(h, 1, GOES_ON, 0), CONCH_INVALID_ARGUMENT, "START flag");
}

TEST(a_sequence_that_misses_a_step_ends_there) {
  harness *h = harness_serve(state, REMEMBERING("1", LASTING));
  call *running =
      call_with_number(call_in_sequence(call_create(1, 1, 0), 1, STARTS), "delay_us", 600000000);
  call_submit(running, h, "m");
  call *behind = step(h, 1, GOES_ON, 0);
  call *waiting[] = {step(h, 2, STARTS, 1), step(h, 2, GOES_ON, 2), step(h, 2, GOES_ON, 3)};
  call *timed = call_in_sequence(call_create(1, 1, 0), 3, STARTS);
  timed->request->timeout_us = 1000;
  expect_error(call_submit(timed, h, "m"), CONCH_UNAVAILABLE, "timeout expired");
  expect_cancellation(waiting[1]);
  expect_error(waiting[2], CONCH_CANCELLED, "an earlier request of the sequence was dropped");
  expect_cancellation(running);
  expect_error(behind, CONCH_CANCELLED, "dropped");
  expect_second(waiting[0], 0);
  for (int64_t id = 1; id <= 3; id++)
    expect_error(step(h, id, GOES_ON, 0), CONCH_INVALID_ARGUMENT, "START flag");
}

TEST(an_unload_ends_open_sequences_and_answers_those_that_wait) {
  harness *h = serve_explicitly(state, REMEMBERING("1", LASTING));
  for (int round = 0; round < 20; round++) {
    expect_second(step(h, 1, round % 2 ? STARTS : STARTS | ENDS, 1), 0);
    call *waiting[] = {step(h, 2, STARTS, 1), step(h, 2, GOES_ON, 2), step(h, 3, STARTS, 3)};
    assert_ok(conch_engine_request_unload(h->engine, CONCH_TEXT("m"), false));
    expect_second(waiting[0], 0);
    expect_second(waiting[1], 1);
    expect_second(waiting[2], 0);
    reload(h, "m/1");
  }
  await_log(h, "successfully unloaded 'm'");
}

TEST(a_sequence_that_gets_its_slot_at_an_unload_waits_only_for_the_delay) {
  harness *h = serve_explicitly(
      state, REMEMBERING("2", LASTING
                         "oldest { max_candidate_sequences: 2 max_queue_delay_microseconds: 20 }"));
  for (int64_t id = 1; id <= 2; id++) expect_second(step(h, id, STARTS, 1), 0);
  call *waiting = step(h, 3, STARTS, 1);
  assert_ok(conch_engine_request_unload(h->engine, CONCH_TEXT("m"), false));
  expect_second(waiting, 0);
}

TEST(a_sequence_goes_on_in_the_version_that_began_it) {
  harness *h = serve_explicitly(state, REMEMBERING("2", LASTING));
  expect_second(step(h, 1, STARTS, 10), 0);
  reload(h, "m/2");
  expect_second(step(h, 2, STARTS, 20), 0);
  reload(h, "m/3");
  for (int32_t id = 1; id <= 2; id++) {
    call *c = step(h, id, id == 1 ? ENDS : GOES_ON, 0);
    assert_int_equal(call_await(c)->origin.version, id);
    expect_second(c, 10 * id);
  }
  await_log(h, "successfully unloaded 'm' version 1");
  assert_false(harness_logged(h, "successfully unloaded 'm' version 2"));
  assert_ok(conch_engine_request_unload(h->engine, CONCH_TEXT("m"), false));
  await_log(h, "successfully unloaded 'm' version 2");
}

TEST(a_sequence_that_starts_over_leaves_the_version_that_began_it) {
  harness *h = serve_explicitly(state, REMEMBERING("2", LASTING));
  expect_second(step(h, 1, STARTS, 10), 0);
  reload(h, "m/2");
  expect_second(step(h, 1, STARTS, 20), 0);
  await_log(h, "successfully unloaded 'm' version 1");
  expect_second(step(h, 1, ENDS, 0), 20);
}

TEST(winding_down_gives_the_backlog_its_turn) {
  harness *h = serve_explicitly(state, REMEMBERING("1", LASTING));
  expect_second(step(h, 1, STARTS, 10), 0);
  call *waiting = step(h, 2, STARTS, 20);
  conch_engine_wind_down(h->engine);
  expect_second(waiting, 0);
  expect_second(step(h, 3, STARTS, 30), 0);
}

TEST(winding_down_reaches_the_backlog_of_a_replaced_version) {
  harness *h = serve_explicitly(state, REMEMBERING("1", LASTING));
  expect_second(step(h, 1, STARTS, 10), 0);
  call *waiting = step(h, 2, STARTS, 20);
  reload(h, "m/2");
  conch_engine_wind_down(h->engine);
  expect_second(waiting, 0);
}

TEST(stopping_ends_sequences_in_every_place) {
  harness *h = serve_explicitly(state, REMEMBERING("1", LASTING));
  expect_second(step(h, 1, STARTS, 0), 0);
  call *waiting = step(h, 2, STARTS, 0);
  reload(h, "m/2");
  expect_second(step(h, 3, STARTS, 0), 0);
  conch_engine_stop(h->engine);
  expect_error(waiting, CONCH_UNAVAILABLE, "shutting down");
}

TEST(an_ensemble_keeps_a_sequences_requests_in_order_through_a_reload) {
  harness *h = *state;
  harness_add(h, "late", ROWS_CONFIG PARAMETER("mode", "late") "instance_group { count: 4 }");
  harness_add(h, "memory", REMEMBERING("8", LASTING));
  serve_explicitly(state, ENSEMBLE(STEP("late", "IN", "a") STEP_WITH(
                              "memory", MAP("input", "IN", "a") MAP("output", "OUT", "OUT") MAP(
                                            "output", "PREVIOUS", "PREVIOUS"))) OUTPUT("PREVIOUS"));
  call *calls[10];
  for (int32_t i = 0; i < 10; i++) {
    if (i == 5) reload(h, "m/2");
    calls[i] = call_in_sequence(call_create(1, 1, i + 1), 1, i ? GOES_ON : STARTS);
    call_submit(call_with_number(calls[i], "delay_us", i % 2 ? 0 : 2000), h, "m");
  }
  for (int32_t i = 0; i < 10; i++) expect_second(calls[i], i);
}

static call *step_of_pairs(harness *h, int64_t id, int flags) {
  return call_submit(call_in_sequence(call_create(1, 1, 0), id, flags), h, "pairs");
}

TEST(an_error_in_another_branch_leaves_a_sequence_open_but_a_cancel_ends_it) {
  harness *h = *state;
  harness_add(
      h, "pairs",
      ROWS_OF("8") "sequence_batching {" LASTING
                   "oldest { preferred_batch_size: 2 max_queue_delay_microseconds: 600000000 } }");
  harness_add(h, "wide",
              "backend: 'probe' max_batch_size: 8 " OUTPUT(
                  "OUT") "input { name: 'IN' data_type: TYPE_INT32 dims: 2 }");
  harness_serve(state, ENSEMBLE(STEP("pairs", "IN", "OUT") STEP("wide", "IN", "b")) OUTPUT("b"));
  call *failing = step(h, 1, STARTS, 0);
  assert_int_equal(call_count_responses(failing), 0);  // its step waits for a second sequence
  expect_echo(step_of_pairs(h, 2, STARTS));
  expect_error(failing, CONCH_INVALID_ARGUMENT, "unexpected shape");
  call *next = step_of_pairs(h, 1, GOES_ON);
  expect_echo(step_of_pairs(h, 2, GOES_ON));
  expect_echo(next);
  call *cancelled = step(h, 2, GOES_ON, 0);
  conch_request_cancel(cancelled->request);
  call_await(cancelled);
  call_free(cancelled);
  expect_error(step_of_pairs(h, 2, ENDS), CONCH_INVALID_ARGUMENT, "START flag");
}

// "m" has the steps "late" and "inner", which has "memory". "late" waits while there is a "gate".
static harness *serve_nested_memory(void **state) {
  harness *h = *state;
  harness_add(h, "late", ROWS_CONFIG PARAMETER("mode", "late"));
  harness_add(h, "memory", REMEMBERING("8", LASTING));
  harness_add(h, "inner", ENSEMBLE(STEP("memory", "IN", "OUT")));
  return serve_explicitly(state, ENSEMBLE(STEP("late", "IN", "a") STEP("inner", "a", "OUT")));
}

static call *step_at_gate(harness *h, int flags) {
  call *c = call_in_sequence(call_create(1, 1, 0), 1, flags);
  return call_submit(call_with_text(c, "gate", scratch_write(h->files, "gate", "")), h, "m");
}

static void open_gate(harness *h) {
  assert_int_equal(unlink(scratch_path(h->files, "gate")), 0);
}

static void expect_it_to_have_ended(call *next) {
  expect_error(next, CONCH_INVALID_ARGUMENT, "START flag");
}

TEST(a_request_dropped_before_an_ensembles_sequence_step_ends_the_sequence) {
  harness *h = serve_nested_memory(state);
  call *first = step_at_gate(h, STARTS), *dropped = step(h, 1, GOES_ON, 0);
  call *behind = step(h, 1, GOES_ON, 0), *anew = step(h, 1, STARTS, 0);
  conch_request_cancel(dropped->request);
  open_gate(h);
  expect_echo(first);
  expect_cancellation(dropped);
  expect_it_to_have_ended(behind);
  expect_echo(anew);

  scratch_write(h->files, "memory/2", NULL);  // the sequence stays in version 1
  assert_ok(conch_engine_request_load(h->engine, CONCH_TEXT("memory"), NULL));
  first = step_at_gate(h, GOES_ON);
  dropped = call_in_sequence(call_create(1, 1, 0), 1, GOES_ON);
  dropped->request->timeout_us = 1;
  call_submit(dropped, h, "m");
  usleep(10);
  open_gate(h);
  expect_echo(first);
  expect_error(dropped, CONCH_UNAVAILABLE, "timeout expired");
  expect_it_to_have_ended(step(h, 1, GOES_ON, 0));
}

TEST(a_request_that_an_ensemble_refuses_ends_the_sequence_after_those_before_it) {
  ((harness *)*state)->options.max_queued_requests = 2;
  harness *h = serve_nested_memory(state);
  call *before[] = {step_at_gate(h, STARTS), step(h, 1, GOES_ON, 0)};
  expect_error(step(h, 1, GOES_ON, 0), CONCH_UNAVAILABLE, "maximum queue size");
  open_gate(h);
  for (size_t i = 0; i < 2; i++) expect_echo(before[i]);
  expect_it_to_have_ended(step(h, 1, GOES_ON, 0));

  expect_echo(call_submit(call_in_sequence(call_create(1, 1, 0), 2, STARTS), h, "memory"));
  call *late = call_in_sequence(call_create(1, 1, 0), 2, GOES_ON);
  late->request->deadline = conch_now();
  expect_error(call_submit(late, h, "m"), CONCH_DEADLINE_EXCEEDED, "Deadline");
  expect_it_to_have_ended(step(h, 2, GOES_ON, 0));
}

TEST(winding_down_spares_the_sequence_of_a_request_in_an_ensemble) {
  harness *h = serve_nested_memory(state);
  expect_echo(step(h, 1, STARTS, 0));
  call *arrived[] = {step_at_gate(h, GOES_ON), step(h, 1, GOES_ON, 0)};
  conch_engine_wind_down(h->engine);
  open_gate(h);
  for (size_t i = 0; i < 2; i++) expect_echo(arrived[i]);
}

TEST(an_iterative_request_needs_no_id) {
  harness *h =
      harness_serve(state, ROWS_OF("2") STREAMING "sequence_batching { iterative_sequence: true }");
  call *calls[5];
  for (int32_t i = 0; i < 5; i++) calls[i] = call_submit(call_create(1, 1, i), h, "m");
  for (size_t i = 0; i < 5; i++) expect_stream(calls[i], 3);
}

static call *make_call(int32_t round) {
  return call_in_sequence(call_create(1, 2, round), 100 + round, STARTS | ENDS);
}

TEST(every_allocation_may_fail_in_a_step) {
  harness *h =
      harness_serve(state, REMEMBERING("2", LASTING FLAG("READY")) PARAMETER("mode", "device"));
  expect_echo(step(h, 1, STARTS, 0));
  fail_each_allocation(h, "m", make_call, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(a_request_must_belong_to_a_sequence),
      ENGINE_TEST(the_model_is_given_its_controls),
      ENGINE_TEST(a_slot_is_a_fixed_row_and_idle_rows_are_filled),
      ENGINE_TEST(batches_wait_for_enough_sequences),
      ENGINE_TEST(interleaved_sequences_keep_their_order_and_their_states),
      ENGINE_TEST(a_sequence_without_a_slot_has_no_place_in_the_order),
      ENGINE_TEST(a_sequence_without_a_slot_keeps_no_other_out_of_an_ensembles_step),
      ENGINE_TEST(a_state_may_be_hidden_and_start_from_a_file),
      ENGINE_TEST(the_load_names_each_mistake),
      ENGINE_TEST(abandoned_sequences_give_up_their_slots),
      ENGINE_TEST(a_sequence_that_misses_a_step_ends_there),
      ENGINE_TEST(an_unload_ends_open_sequences_and_answers_those_that_wait),
      ENGINE_TEST(a_sequence_that_gets_its_slot_at_an_unload_waits_only_for_the_delay),
      ENGINE_TEST(a_sequence_goes_on_in_the_version_that_began_it),
      ENGINE_TEST(a_sequence_that_starts_over_leaves_the_version_that_began_it),
      ENGINE_TEST(winding_down_gives_the_backlog_its_turn),
      ENGINE_TEST(winding_down_reaches_the_backlog_of_a_replaced_version),
      ENGINE_TEST(stopping_ends_sequences_in_every_place),
      ENGINE_TEST(an_ensemble_keeps_a_sequences_requests_in_order_through_a_reload),
      ENGINE_TEST(an_error_in_another_branch_leaves_a_sequence_open_but_a_cancel_ends_it),
      ENGINE_TEST(a_request_dropped_before_an_ensembles_sequence_step_ends_the_sequence),
      ENGINE_TEST(a_request_that_an_ensemble_refuses_ends_the_sequence_after_those_before_it),
      ENGINE_TEST(winding_down_spares_the_sequence_of_a_request_in_an_ensemble),
      ENGINE_TEST(an_iterative_request_needs_no_id),
      ENGINE_TEST(every_allocation_may_fail_in_a_step),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
