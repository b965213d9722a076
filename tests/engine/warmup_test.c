// `model_warmup`.
#include "base/memory.h"
#include "engine/harness.h"
#include "support/probe_backend.h"

#define SAMPLE(fields, input) \
  "model_warmup { name: 's' " fields " inputs { key: 'IN' value { " input " } } }\n"
#define ONE_ROW(data) SAMPLE("batch_size: 1", "data_type: TYPE_INT32 dims: 2 " data)

static struct {
  void *instance;
  size_t size;
  char values[16];
} starts[8];
static size_t start_count;

static void note_start(void *instance, conch_work *work) {
  require(start_count < CONCH_COUNT_OF(starts));
  starts[start_count].instance = instance;
  starts[start_count].size = work->inputs[0].size;
  memcpy(starts[start_count++].values, work->inputs[0].data, CONCH_MIN(work->inputs[0].size, 16));
  conch_probe_backend.start(instance, work);
}

TEST(each_sample_runs_on_each_instance_and_is_not_counted) {
  static conch_backend watched;
  static const conch_backend *const backends[] = {&watched, NULL};
  watched = conch_probe_backend;
  watched.start = note_start;
  harness *h = *state;
  h->options.backends = backends;
  scratch_write(h->files, "m/warmup/row", "abcdefgh");
  harness_serve(state, ROWS_CONFIG PARAMETER("mode", "device") "instance_group { count: 2 }"
                "dynamic_batching { max_queue_delay_microseconds: 600000000 }"
                SAMPLE("batch_size: 2 count: 2", "data_type: TYPE_INT32 dims: 2 input_data_file: 'row'")
                ONE_ROW("zero_data: true"));
  assert_int_equal(start_count, 6);
  for (size_t i = 0; i < 4; i++) assert_memory_equal(starts[i].values, "abcdefghabcdefgh", 16);
  assert_ptr_equal(starts[0].instance, starts[1].instance);
  assert_ptr_not_equal(starts[1].instance, starts[2].instance);
  assert_int_equal(starts[5].size, 8);
  assert_memory_equal(starts[5].values, (char[8]){0}, 8);
  conch_statistics counted = harness_statistics(h, "m");
  assert_int_equal(counted.success.count + counted.execution_count + counted.batch_count, 0);
  expect_echo(call_submit(call_create(8, 1, 0), h, "m"));
}

TEST(streams_and_sequences_warm_up_too) {
  harness *h = *state;
  h->options.threads = 1;
  harness_add(h, "stream", ROWS_CONFIG STREAMING ONE_ROW("random_data: true"));
  harness_serve(state, ROWS_CONFIG ONE_ROW("random_data: true") "instance_group [{ passive: true }, {}]"
                "sequence_batching { control_input { name: 'S' control { int32_false_true: [0, 1] } }"
                "state { input_name: 'A' output_name: 'OUT' data_type: TYPE_INT32 dims: -1 } }");
  expect_stream(call_submit(call_create(1, 1, 0), h, "stream"), 3);
  expect_echo(call_submit(call_in_sequence(call_create(1, 1, 0), 1, STARTS), h, "m"));
}

TEST(a_sample_that_fails_fails_the_load) {
  static const char *const cases[][2] = {
      {ROWS_CONFIG ONE_ROW("zero_data: true") PARAMETER("fail", "batch"),
       "model_warmup 's': the probe"},
      {ROWS_CONFIG ONE_ROW(""), "needs zero_data, random_data or input_data_file"},
      {ROWS_CONFIG ONE_ROW("input_data_file: 'short'"), "has 3 bytes, but 8 are needed"},
      {ROWS_CONFIG ONE_ROW("input_data_file: '../config.pbtxt'"), "not in the model's folder"},
      {ROWS_CONFIG ONE_ROW("dims: -1 zero_data: true"), "dims must be fixed"},
      {ROWS_CONFIG ONE_ROW("dims: 9000000000 zero_data: true"), "larger than 1 GiB"},
      {ROWS_CONFIG SAMPLE("batch_size: 9", "data_type: TYPE_INT32 dims: 1 zero_data: true"),
       "above the max_batch_size"},
      {ROWS_CONFIG SAMPLE("batch_size: 1", "data_type: TYPE_FP32 dims: 1 zero_data: true"),
       "expects 'INT32'"},
  };
  harness *h = *state;
  scratch_write(h->files, "m/warmup/short", "abc");
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    harness_add(h, "m", cases[i][0]);
    conch_status status = harness_start(h);
    assert_fails(status, conch_status_code(status), cases[i][1]);
  }
}

TEST(every_allocation_may_fail_in_the_load_of_a_sequence_model_with_warm_up) {
  harness *h = *state;
  h->options.logger.write = NULL;
  harness_add(h, "m", ROWS_CONFIG ONE_ROW("zero_data: true")
              "sequence_batching { state { input_name: 'A' output_name: 'B' data_type: TYPE_INT32 dims: 1 } }");
  int64_t successes = 0;
  for (bool reached = true; reached; successes++) {
    conch_memory_fail_after(successes);
    conch_status status = harness_start(h);
    reached = conch_memory_stop_failing();
    if (status) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
    assert_true(reached || !status);
  }
  expect_echo(call_submit(call_in_sequence(call_create(1, 1, 0), 1, STARTS), h, "m"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(each_sample_runs_on_each_instance_and_is_not_counted),
      ENGINE_TEST(streams_and_sequences_warm_up_too),
      ENGINE_TEST(a_sample_that_fails_fails_the_load),
      ENGINE_TEST(every_allocation_may_fail_in_the_load_of_a_sequence_model_with_warm_up),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
