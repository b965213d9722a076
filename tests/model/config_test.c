// The config's errors and helpers. test_config.py holds what it accepts against protobuf itself.
#include "model/config.h"

#include "base/memory.h"
#include "codec/hostile.h"
#include "support/test.h"

#define MODEL "name: 'm' backend: 'fil' "
#define INPUT "input { name: 'x' data_type: TYPE_FP32 "
#define OUTPUT "output { name: 'y' data_type: TYPE_FP32 dims: 1 } "

static const char sample[] =
    MODEL "# caf\xe9\n max_batch_size: 0x10; " INPUT "dims: [-1, 010] } " OUTPUT
          "sequence_batching < direct { minimum_slot_utilization: 5e-1f } > "
          "parameters [{ key: 'a' value { string_value: \"\\101\\x42\" '\\ud83d\\ude00' } }, { "
          "key: 'b' }]";

static conch_status parse_and_validate(conch_text text) {
  conch_arena arena = {0};
  conch_model_config *config;
  conch_status status = conch_config_parse(text, &arena, &config);
  if (!status) status = conch_config_validate(config);
  conch_arena_clear(&arena);
  return status;
}

TEST(syntax_errors_say_where_and_what) {
  const char *cases[][2] = {
      {"\r\n\r\n  max_batchsize: 8",
       "line 3, column 3: unknown field 'max_batchsize'; did you mean 'max_batch_size'?"},
      {"MaxBatchSize: 8", "did you mean 'max_batch_size'?"},
      {"input { dim: 1 }", "column 9: unknown field 'dim' in 'input'; did you mean 'dims'?"},
      {"dynamic_batching { max_queue_delay: 1 }", "did you mean 'max_queue_delay_microseconds'?"},
      {"name: 'a'\nname: 'b'", "line 2, column 1: 'name' is given twice"},
      {"dynamic_batching {} sequence_batching {}",
       "'sequence_batching' cannot be given together with 'dynamic_batching'"},
      {"name 'a'", "column 6: expected ':' for 'name', found a string"},
      {"name: a", "expected a string in quotes for 'name', found 'a'"},
      {"name: \xe2\x80\x9cm\xe2\x80\x9d", "found '\xe2\x80\x9c', which is not ASCII"},
      {"name: 'a\n'", "line 1, column 7: the string is not closed on its line"},
      {"name: 'C:\\models'", "column 10: not a valid escape"},
      {"name: '\\xff'", "the string for 'name' is not UTF-8"},
      {"max_batch_size: 1.5", "expected an integer for 'max_batch_size', found '1.5'"},
      {"max_batch_size: 2147483648", "must be from -2147483648 to 2147483647, not 2147483648"},
      {"input { dims: [1,] }", "column 18: expected an integer for 'dims', found ']'"},
      {"input [{} {}]", "column 11: expected ',' or ']' for 'input', found '{'"},
      {"input { optional: yes }", "expected true or false for 'optional', found 'yes'"},
      {"input { data_type: 15 }", "'data_type' must be from 0 to 14, not 15"},
      {"instance_group { kind: CPU }",
       "expected KIND_AUTO, KIND_GPU, KIND_CPU or KIND_MODEL for 'kind', found 'CPU'"},
      {"\ninput {\n dims: 1\n", "line 2, column 7: the '{' of 'input' is never closed"},
      {"input { > }", "expected a field's name, found '>'"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(parse_and_validate(conch_text_of(cases[i][0])), CONCH_INVALID_ARGUMENT,
                 cases[i][1]);
  }
}

TEST(validation_names_the_field) {
  const char *cases[][2] = {
      {"backend: 'fil'", "name must be given"},
      {"name: 'm'", "backend or platform must be given"},
      {MODEL "max_batch_size: -1", "max_batch_size must not be negative"},
      {MODEL OUTPUT "output {}", "output 2: name must be given"},
      {MODEL OUTPUT OUTPUT, "output 'y': name is used twice"},
      {MODEL INPUT "dims: 1 }" INPUT "dims: 1 }", "input 'x': name is used twice"},
      {MODEL "input { name: 'x' dims: 1 }", "input 'x': data_type must be given"},
      {MODEL INPUT "}", "input 'x': dims must be given"},
      {MODEL INPUT "dims: 0 }", "dims: each must be at least 1, or -1 for any size, not 0"},
      {MODEL INPUT "dims: [4294967296, -1, 4294967296] }", "has too many elements"},
      {MODEL "max_batch_size: 1 " INPUT
             "dims: [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] }",
       "at most 32"},
      {MODEL INPUT "dims: 1 reshape {} }", "reshape: may be empty only if max_batch_size"},
      {MODEL INPUT "dims: 6 reshape { shape: [2, 2] } }", "[2,2] differs in size from dims [6]"},
      {MODEL INPUT "dims: [-1, 2] reshape { shape: [2, -1] } }", "differs in size"},
      {MODEL INPUT "dims: [2, -1] reshape { shape: 2 } }", "differs in size"},
      {MODEL INPUT "dims: 2 reshape { shape: -2 } }", "reshape: each must be"},
      {MODEL INPUT "dims: 1 format: FORMAT_NCHW }", "need 3 dims, not 1"},
      {MODEL INPUT "dims: 1 is_shape_tensor: true }", "is_shape_tensor is only for TensorRT"},
      {MODEL "batch_input { data_type: TYPE_INT64 }", "batch_input 1: data_type must be"},
      {MODEL "batch_input { data_type: TYPE_INT32 source_input: 'z' }", "there is no input 'z'"},
      {MODEL "batch_output {}", "batch_output 1: source_input: must name one input, not 0"},
      {MODEL "batch_output { target_name: 'z' }", "there is no output 'z'"},
      {MODEL OUTPUT "batch_output { target_name: ['y', 'y'] }", "'y' is given twice"},
      {MODEL "max_batch_size: 4 dynamic_batching { preferred_batch_size: [4, 5] }",
       "dynamic_batching: preferred_batch_size must be from 1 to max_batch_size (4), not 5"},
      {MODEL "dynamic_batching { priority_levels: 2 }", "default_priority_level must be from 1"},
      {MODEL "dynamic_batching { priority_levels: 2 default_priority_level: 1 "
             "priority_queue_policy { key: 3 } }",
       "key must be from 1 to priority_levels (2), not 3"},
      {MODEL
       "dynamic_batching { priority_levels: 2 default_priority_level: 1 preserve_ordering: t }",
       "priority_levels above 1 cannot go with preserve_ordering"},
      {MODEL "dynamic_batching { preserve_ordering: true default_queue_policy { "
             "timeout_action: DELAY default_timeout_microseconds: 1 } }",
       "default_queue_policy: timeout_action DELAY"},
      {MODEL "sequence_batching { oldest { preferred_batch_size: 0 } }", "oldest: preferred_batch"},
      {MODEL "sequence_batching { direct { minimum_slot_utilization: 2 } }", "from 0 to 1"},
      {MODEL "sequence_batching { control_input { name: 's' control { int32_false_true: 0 } } }",
       "control_input 's': control: needs two values"},
      {MODEL "sequence_batching { control_input { name: 's' control { kind: 3 } } }",
       "CORRID needs"},
      {MODEL "sequence_batching { control_input [{ name: 's' control { bool_false_true: [f, t] } },"
             "{ name: 't' control {} }] }",
       "control_input 't': control: another"},
      {MODEL "sequence_batching {} response_cache { enable: true }", "response_cache is not for"},
      {MODEL "ensemble_scheduling {}", "platform must be \"ensemble\""},
      {"name: 'm' platform: 'ensemble'", "needs ensemble_scheduling"},
      {"name: 'm' platform: 'ensemble' ensemble_scheduling { step { model_name: 'a' } }",
       "step 1: input_map must be given"},
      {MODEL "instance_group { count: -1 }", "instance_group 1: count must not be negative"},
      {MODEL "instance_group { name: 'g' kind: KIND_CPU gpus: 0 }",
       "'g': gpus cannot go with KIND_CPU"},
      {MODEL "instance_group { gpus: -1 }", "gpus: -1 is no device's number"},
      {MODEL "instance_group { profile: '0' }", "profile is only for TensorRT"},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(cases); i++) {
    assert_fails(parse_and_validate(conch_text_of(cases[i][0])), CONCH_INVALID_ARGUMENT,
                 cases[i][1]);
  }
  assert_ok(parse_and_validate(
      CONCH_TEXT(MODEL INPUT "dims: [6, -1] reshape { shape: [2, 3, -1, 1] } }")));
  assert_ok(
      parse_and_validate(CONCH_TEXT(MODEL "max_batch_size: 1 " INPUT "dims: 1 reshape {} }")));
}

static void assert_parameter(const conch_model_config *config, const char *key, const char *value) {
  conch_text found;
  assert_int_equal(conch_config_get_parameter(config, key, &found), value != NULL);
  assert_string_equal(found.data, value ? value : "");
}

static conch_status parse_copy_and_set(conch_arena *arena) {
  conch_model_config *config, *copy;
  CONCH_TRY(conch_config_parse(conch_text_of(sample), arena, &config));
  CONCH_TRY(conch_config_copy(config, arena, &copy));
  CONCH_TRY(conch_config_set_parameter(copy, arena, CONCH_TEXT("a"), CONCH_TEXT("replaced")));
  static const char long_key[100000] = "c";  // needs a block of its own, which can be made to fail
  CONCH_TRY(conch_config_set_parameter(copy, arena, (conch_text){long_key, sizeof long_key},
                                       CONCH_TEXT("")));
  CONCH_TRY(conch_config_set_parameter(copy, arena, CONCH_TEXT("c"), CONCH_TEXT("added")));
  assert_parameter(config, "a", "AB\xf0\x9f\x98\x80");
  assert_parameter(config, "c", NULL);
  assert_parameter(copy, "a", "replaced");
  assert_parameter(copy, "b", "");
  assert_parameter(copy, "c", "added");
  assert_int_equal(copy->parameters_count, 4);
  assert_int_equal(copy->max_batch_size, 16);
  assert_int_equal(conch_config_find_input(copy, CONCH_TEXT("x"))->dims[1], 8);
  assert_null(conch_config_find_output(copy, CONCH_TEXT("x")));
  return conch_config_validate(copy);
}

// An arena seldom goes for a block, so each sweep starts at another place in the first one.
TEST(parameters_change_in_the_copy_alone_whichever_allocation_fails) {
  for (size_t used = 0; used < 2048; used += 16) {
    for (int successes = 0;; successes++) {
      conch_arena arena = {0};
      require(conch_arena_alloc(&arena, used));
      conch_memory_fail_after(successes);
      conch_status status = parse_copy_and_set(&arena);
      bool failed = conch_memory_stop_failing();
      conch_arena_clear(&arena);
      assert_ptr_equal(status, failed ? conch_out_of_memory() : CONCH_OK);
      if (!failed) break;
    }
  }
}

static void must_be_read_or_refused(conch_text text) {
  conch_status status = parse_and_validate(text);
  if (status) assert_fails(status, CONCH_INVALID_ARGUMENT, " ");
}

TEST(survives_damage) {
  for_each_prefix(conch_text_of(sample), must_be_read_or_refused);
  for_each_mutation(conch_text_of(sample), 50000, must_be_read_or_refused);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(syntax_errors_say_where_and_what),
      cmocka_unit_test(validation_names_the_field),
      cmocka_unit_test(parameters_change_in_the_copy_alone_whichever_allocation_fails),
      cmocka_unit_test(survives_damage),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
