// What the command cannot show: failures to allocate, and the choice of axes.
#include "compare/compare.h"

#include <math.h>

#include "base/memory.h"
#include "compare/histogram.h"
#include "compare/render.h"
#include "support/scratch.h"
#include "support/test.h"

// Between them they wait for each other, and have a collection of each kind.
static const char *const texts[] = {
    "[{\"Event_number\":1,\"HcalHit_id\":[1125123073],\"HcalHit_energy\":[1],\"Vertex_z\":[1,2],"
    "\"Track_hits\":[[1,2,3,4]],\"Track_vertex\":[1],\"TriggerResults\":[1,2],\"s\":[\"a\"]},"
    "{\"Event_number\":2,\"HcalHit_id\":[7],\"HcalHit_energy\":[1],\"Vertex_z\":[],"
    "\"Track_hits\":[],\"Track_vertex\":[],\"TriggerResults\":[1,2],\"s\":[]}]",
    "[{\"Event_number\":3,\"HcalHit_id\":[],\"HcalHit_energy\":[],\"Vertex_z\":[],"
    "\"Track_hits\":[],\"Track_vertex\":[],\"TriggerResults\":[1,2],\"s\":[]},"
    "{\"Event_number\":1,\"HcalHit_id\":[1125123073],\"HcalHit_energy\":[2],\"Vertex_z\":[2.01],"
    "\"Track_hits\":[[1,2,3,5]],\"Track_vertex\":[-1],\"TriggerResults\":[2,2],\"s\":[\"b\",\"c\"]}"
    "]"};

static conch_status render_all(const conch_compare_options *options, conch_bytes *out) {
  conch_comparison *comparison;
  CONCH_TRY(conch_compare(options, &comparison));
  conch_status status = conch_render_text(comparison, options->examples, out);
  if (!status) status = conch_render_json(comparison, out);
  if (!status) status = conch_render_html(comparison, out);
  conch_comparison_free(comparison);
  return status;
}

TEST(any_allocation_may_fail) {
  static const atomic_bool never;
  scratch *folder = scratch_create();
  conch_source *sources[CONCH_SIDES];
  conch_compare_options options = {{{"a"}, {"b"}}, .examples = 3, .plots = true};
  for (int side = 0; side < CONCH_SIDES; side++) {
    const char *path = scratch_write(folder, options.files[side].name, texts[side]);
    assert_ok(conch_source_open(path, &never, &sources[side]));
    assert_ok(conch_source_pin(sources[side], &options.files[side].bytes));
  }
  conch_bytes expected = {0}, found = {0};
  assert_ok(render_all(&options, &expected));
  int failures = 0;
  for (int64_t successes = 0, reached = true; reached; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = render_all(&options, &found);
    reached = conch_memory_stop_failing();
    failures += status != CONCH_OK;
    if (status) {
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "out of memory");
    } else {
      assert_true(conch_text_equal(conch_bytes_text(&found), conch_bytes_text(&expected)));
    }
    conch_bytes_clear(&found);
  }
  assert_true(failures > 50);
  conch_bytes_clear(&expected);
  for (int side = 0; side < CONCH_SIDES; side++) conch_source_close(sources[side]);
  scratch_destroy(folder);
}

static double any_magnitude(uint64_t *seed, int orders) {
  double digits = (double)(int)(test_random(seed) % 2001) - 1000;
  return digits * pow(10, (int)(test_random(seed) % (2 * orders)) - orders);
}

static void assert_on_axis(const conch_axis *axis, double value) {
  assert_in_range(axis->bins, 1, CONCH_MOST_BINS);
  assert_in_range(conch_axis_bin(axis, value), 0, axis->bins - 1);
}

TEST(an_axis_holds_the_values_that_it_was_chosen_for) {
  static conch_survey survey;
  uint64_t seed = 1;
  for (int round = 0; round < 20000; round++) {
    bool whole = round % 4 == 0;
    double low = any_magnitude(&seed, round % 2 ? 290 : 12);
    double high = low + fabs(any_magnitude(&seed, round % 3 ? 12 : 290));
    if (whole) low = floor(low), high = floor(high);
    survey.count = 0;
    for (int i = 0; i < (round % 100 ? 1 : 5000); i++) {
      conch_survey_add(&survey, low);
      conch_survey_add(&survey, high);
    }
    conch_axis axis = conch_survey_axis(&survey, whole);
    assert_on_axis(&axis, low);
    assert_on_axis(&axis, high);
    axis = conch_axis_around_zero(high - low, whole);
    assert_on_axis(&axis, high - low);
    assert_on_axis(&axis, low - high);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(an_axis_holds_the_values_that_it_was_chosen_for),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
