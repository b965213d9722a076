#include "base/memory.h"
#include "files/samples.h"
#include "support/test.h"

static conch_arena arena;
static conch_column events[EVENT_TENSORS];

// An .npy file holds only the last tensor.
static conch_status write_events(conch_file_format format, int64_t step) {
  size_t first = format == CONCH_FILE_NPY ? EVENT_TENSORS - 1 : 0;
  return write_in_steps(format, event_specs + first, events + first, EVENT_TENSORS - first, step);
}

TEST(batching_does_not_change_the_bytes) {
  make_events(9000, &arena, events);
  for (conch_file_format format = 0; conch_file_format_names[format]; format++) {
    assert_ok(write_events(format, 9000));
    conch_text whole = sample_read("output", &arena);
    for (int64_t step = 1; step < 9000; step *= 37) {
      assert_ok(write_events(format, step));
      assert_true(conch_text_equal(sample_read("output", &arena), whole));
    }
  }
}

TEST(events_read_back) {
  make_events(9000, &arena, events);
  conch_bytes expected = {0}, found = {0};
  digest_columns(events, EVENT_TENSORS, &expected);
  const conch_file_format formats[] = {CONCH_FILE_JSON, CONCH_FILE_JSONL, CONCH_FILE_NPZ};
  for (size_t i = 0; i < CONCH_COUNT_OF(formats); i++) {
    assert_ok(write_events(formats[i], 100));
    // An .npz file needs no specs.
    conch_read_options options = {event_specs, formats[i] == CONCH_FILE_NPZ ? 0 : EVENT_TENSORS,
                                  .batch_bytes = 5000};
    assert_ok(digest_file(sample_path("output"), &options, &found));
    assert_true(conch_text_equal(conch_bytes_text(&found), conch_bytes_text(&expected)));
  }
  conch_reader *reader;
  assert_ok(conch_reader_open(sample_path("output"), &(conch_read_options){0}, &reader));
  assert_true(conch_text_is(conch_reader_meta(reader), "{\"made\":\"\u00e9\"}"));
  conch_reader_close(reader);
  conch_bytes_clear(&expected);
  conch_bytes_clear(&found);
}

TEST(strings_that_a_format_would_change_are_refused) {
  char value[] = "\2\0\0\0\xff";
  conch_column tag = {event_specs[2].name, CONCH_TYPE_BYTES, 2,
                      (int64_t[]){1, 1},   .data = value,    .size = sizeof(value)};
  assert_fails(write_in_steps(CONCH_FILE_NPY, event_specs + 2, &tag, 1, 1), CONCH_INVALID_ARGUMENT,
               "ends in a zero byte");
  assert_fails(write_in_steps(CONCH_FILE_JSON, event_specs + 2, &tag, 1, 1), CONCH_INVALID_ARGUMENT,
               "not UTF-8");
}

TEST(a_failed_allocation_leaves_the_old_file) {
  make_events(5, &arena, events);
  for (conch_file_format format = 0; conch_file_format_names[format]; format++) {
    assert_ok(write_events(format, 2));
    conch_text expected = sample_read("output", &arena), old = CONCH_TEXT("old");
    for (int64_t successes = 0, reached = true; reached; successes++) {
      sample_write("output", old);
      conch_memory_fail_after(successes);
      conch_status status = write_events(format, 2);
      reached = conch_memory_stop_failing();
      assert_true(conch_text_equal(sample_read("output", &arena), status ? old : expected));
      assert_int_equal(sample_file_count(), 1);
      if (status) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "out of memory");
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(batching_does_not_change_the_bytes),
      cmocka_unit_test(events_read_back),
      cmocka_unit_test(strings_that_a_format_would_change_are_refused),
      cmocka_unit_test(a_failed_allocation_leaves_the_old_file),
  };
  return cmocka_run_group_tests(tests, sample_set_up, sample_tear_down);
}
