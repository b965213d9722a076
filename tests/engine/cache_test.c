// The response cache: what counts as the same request, and what it may hold.
#include "engine/control.h"
#include "engine/harness.h"

#define CACHED "response_cache { enable: true }\n"

static harness *serve(void **state, size_t bytes, const char *config) {
  harness *h = *state;
  h->options.cache_bytes = bytes;
  h->options.control = CONCH_CONTROL_EXPLICIT;
  return harness_serve(state, config);
}

static bool hits(harness *h, call *c) {
  uint64_t before = harness_statistics(h, "m").cache_hit.count;
  expect_echo(call_submit(c, h, "m"));
  return harness_statistics(h, "m").cache_hit.count > before;
}

static call *variant(int kind) {
  static conch_wanted_output only_out = {{"OUT", 3}};
  call *c = call_create(kind == 1 ? 3 : 2, kind == 1 ? 2 : 3, kind == 2);
  if (kind == 3 || kind == 4) call_with_number(c, "a", kind);
  if (kind == 5) call_with_text(c, "a", "3");
  if (kind == 6) c->request->outputs = &only_out;
  c->request->output_count = kind == 6;
  return c;
}

TEST(the_key_is_values_shapes_parameters_and_outputs) {
  harness *h =
      serve(state, 1 << 20, ROWS_CONFIG BATCH_SIZE_OUTPUT CACHED PARAMETER("mode", "device"));
  for (int kind = 0; kind < 7; kind++) assert_false(hits(h, variant(kind)));
  for (int kind = 0; kind < 7; kind++) assert_true(hits(h, variant(kind)));
  assert_false(hits(h, call_with_number(call_with_number(variant(0), "a", 1), "b", 2)));
  assert_true(hits(h, call_with_number(call_with_number(variant(0), "b", 2), "a", 1)));
  conch_statistics counted = harness_statistics(h, "m");
  assert_int_equal(counted.success.count, 16);
  assert_int_equal(counted.cache_miss.count, 8);
  assert_int_equal(counted.execution_count, 8);
}

TEST(an_error_is_not_kept) {
  harness *h = serve(state, 1 << 20, ROWS_CONFIG CACHED PARAMETER("fail", "request"));
  for (int i = 0; i < 2; i++) expect_error(call_submit(variant(0), h, "m"), CONCH_INTERNAL, "fail");
  assert_int_equal(harness_statistics(h, "m").failures[CONCH_FAILED_BACKEND], 2);
}

TEST(the_entry_unused_for_longest_goes_first) {
  harness *h = serve(state, 4096, ROWS_CONFIG CACHED);
  assert_false(hits(h, call_create(8, 8, 0)));
  for (int32_t i = 1; i < 20; i++) {
    assert_false(hits(h, call_create(8, 8, i)));
    assert_true(hits(h, call_create(8, 8, 0)));
  }
  assert_true(hits(h, call_create(8, 8, 19)));
  assert_false(hits(h, call_create(8, 8, 1)));
  serve(state, 300, ROWS_CONFIG CACHED);
  for (int i = 0; i < 2; i++) assert_false(hits(h, call_create(8, 8, 0)));
}

TEST(a_destination_gets_the_answer_but_cannot_change_the_entry) {
  harness *h = serve(state, 1 << 20, ROWS_CONFIG CACHED);
  for (int i = 0; i < 2; i++) {
    int32_t place[6] = {0};
    call *c = variant(0);
    c->request->outputs = &(conch_wanted_output){CONCH_TEXT("OUT"), place, sizeof(place)};
    c->request->output_count = 1;
    assert_int_equal(hits(h, c), i);
    assert_int_equal(place[5], 5);
    place[5] = -1;
  }
}

TEST(a_reloaded_step_empties_its_ensembles_entries) {
  harness_add(*state, "step", ROWS_CONFIG);
  harness *h = serve(state, 1 << 20, ENSEMBLE(STEP("step", "IN", "OUT")) CACHED);
  assert_false(hits(h, variant(0)));
  assert_true(hits(h, variant(0)));
  assert_int_equal(harness_statistics(h, "step").success.count, 1);
  scratch_write(h->files, "step/2", NULL);
  assert_ok(conch_engine_request_load(h->engine, CONCH_TEXT("step"), NULL));
  assert_false(hits(h, variant(0)));
}

static call *make_new(int32_t round) {
  return call_create(2, 2, round);
}

static call *make_known(int32_t round) {
  (void)round;
  return variant(0);
}

TEST(every_allocation_may_fail_in_a_miss_and_in_a_hit) {
  harness *h = serve(state, 1 << 20, ROWS_CONFIG CACHED PARAMETER("mode", "device"));
  fail_each_allocation(h, "m", make_new, 0);
  assert_false(hits(h, variant(0)));
  fail_each_allocation(h, "m", make_known, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(the_key_is_values_shapes_parameters_and_outputs),
      ENGINE_TEST(an_error_is_not_kept),
      ENGINE_TEST(the_entry_unused_for_longest_goes_first),
      ENGINE_TEST(a_destination_gets_the_answer_but_cannot_change_the_entry),
      ENGINE_TEST(a_reloaded_step_empties_its_ensembles_entries),
      ENGINE_TEST(every_allocation_may_fail_in_a_miss_and_in_a_hit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
