// What only a caller in the process can see: where outputs lie, allocations, and threads.
#include "backends/onnx/backend.h"

#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "codec/proto_wire.h"
#include "engine/engine.h"
#include "support/scratch.h"
#include "support/test.h"

enum { LENGTH = 1000 };

static scratch *files;
static conch_engine *engine;

// A ValueInfoProto: a vector of floats whose length has the name `symbol`.
static void write_vector(conch_bytes *out, uint32_t field, const char *name, const char *symbol) {
  size_t value = conch_wire_begin(out, field);
  conch_wire_write_bytes(out, 1, conch_text_of(name));
  size_t type = conch_wire_begin(out, 2), tensor = conch_wire_begin(out, 1);
  conch_wire_write_varint(out, 1, 1);
  size_t shape = conch_wire_begin(out, 2), dimension = conch_wire_begin(out, 1);
  conch_wire_write_bytes(out, 2, conch_text_of(symbol));
  size_t ends[] = {dimension, shape, tensor, type, value};
  for (size_t i = 0; i < CONCH_COUNT_OF(ends); i++) conch_wire_end(out, ends[i]);
}

// A bare model: y[output_symbol] = operation(x[n]).
static const char *write_model(const char *operation, const char *output_symbol) {
  conch_bytes out = {0};
  conch_wire_write_varint(&out, 1, 8);  // ir_version
  size_t opset = conch_wire_begin(&out, 8);
  conch_wire_write_varint(&out, 2, 17);
  conch_wire_end(&out, opset);
  size_t graph = conch_wire_begin(&out, 7), node = conch_wire_begin(&out, 1);
  conch_wire_write_bytes(&out, 1, CONCH_TEXT("x"));
  conch_wire_write_bytes(&out, 2, CONCH_TEXT("y"));
  conch_wire_write_bytes(&out, 4, conch_text_of(operation));
  conch_wire_end(&out, node);
  write_vector(&out, 11, "x", "n");
  write_vector(&out, 12, "y", output_symbol);
  conch_wire_end(&out, graph);

  const char *path = scratch_path(files, "m.onnx");
  FILE *file = fopen(path, "w");
  require(file && fwrite(out.data, 1, out.size, file) == out.size && fclose(file) == 0);
  conch_bytes_clear(&out);
  return path;
}

static int set_up(void **state) {
  (void)state;
  static const conch_backend *const backends[] = {&conch_onnx_backend, NULL};
  static const conch_setting unbatched = {{"default-max-batch-size", 22}, {"0", 1}};
  conch_engine_options options = {backends, .threads = 4, .callers = 1,
                                  .backend_settings = &unbatched, .backend_setting_count = 1};
  files = scratch_create();
  assert_ok(conch_engine_create(&options, &engine));
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  conch_engine_destroy(engine);
  scratch_destroy(files);
  return 0;
}

static conch_model *load(const char *operation, const char *output_symbol) {
  conch_model *model;
  assert_ok(conch_engine_load_path(engine, write_model(operation, output_symbol), &model));
  return model;
}

// Sends LENGTH values that count up from 1 and repeat after `period`.
static conch_status infer(conch_model *model, int period, conch_wanted_output wanted,
                          conch_response **out_response) {
  static float values[LENGTH];
  for (int i = 0; i < LENGTH; i++) values[i] = (float)(i % period + 1);
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_column input = {CONCH_TEXT("x"),    CONCH_TYPE_FP32, 1,
                        &(int64_t){LENGTH}, .data = values,  .size = sizeof(values)};
  wanted.name = CONCH_TEXT("y");
  request->inputs = &input;
  request->outputs = &wanted;
  request->input_count = request->output_count = 1;
  conch_status status = conch_model_infer(model, request, out_response);
  conch_request_release(request);
  return status;
}

// Takes the response.
static void assert_counts(conch_response *response, size_t count, float step) {
  const float *values = response->outputs[0].data;
  assert_int_equal(response->outputs[0].size, count * sizeof(float));
  for (size_t i = 0; i < count; i++) assert_true(values[i] == (float)(i + 1) * step);
  conch_response_free(response);
}

TEST(an_output_of_known_shape_is_written_at_its_destination) {
  conch_model *model = load("Neg", "n");
  float destination[LENGTH];
  conch_response *response;
  assert_ok(infer(model, LENGTH, (conch_wanted_output){{0}, destination, sizeof(destination)},
                  &response));
  assert_ptr_equal(response->outputs[0].data, destination);
  assert_counts(response, LENGTH, -1);
  assert_ok(infer(model, LENGTH, (conch_wanted_output){0}, &response));
  assert_null(response->outputs[0].buffer);
  assert_counts(response, LENGTH, -1);
  conch_model_release(model);
}

TEST(an_output_of_unknown_shape_is_handed_over_and_may_outlive_its_response) {
  conch_model *model = load("Unique", "m");
  conch_response *response;
  assert_ok(infer(model, 7, (conch_wanted_output){0}, &response));
  conch_buffer *buffer = conch_buffer_retain(response->outputs[0].buffer);
  require(buffer);
  assert_string_equal(buffer->ops->name, "onnxruntime");
  assert_counts(response, 7, 1);
  conch_model_release(model);
  tear_down(NULL);
  assert_true(((const float *)buffer->host)[6] == 7);
  conch_buffer_release(buffer);
  set_up(NULL);
}

TEST(a_destination_need_hold_only_the_true_output) {
  conch_model *model = load("Unique", "n");
  float destination[7];
  conch_wanted_output wanted = {{0}, destination, sizeof(destination)};
  conch_response *response;
  assert_ok(infer(model, 7, wanted, &response));
  assert_ptr_equal(response->outputs[0].data, destination);
  assert_counts(response, 7, 1);
  assert_fails(infer(model, 8, wanted, &response), CONCH_INVALID_ARGUMENT, "'y'");
  conch_model_release(model);
}

static void assert_steady(const char *operation, const char *output_symbol, float step) {
  conch_model *model = load(operation, output_symbol);
  uint64_t calls = 0;
  for (int i = 0; i < 20; i++) {
    if (i == 2) calls = conch_memory_heap_calls();
    conch_response *response;
    assert_ok(infer(model, LENGTH, (conch_wanted_output){0}, &response));
    assert_counts(response, LENGTH, step);
  }
  assert_int_equal(conch_memory_heap_calls(), calls);
  conch_model_release(model);
}

TEST(bound_outputs_take_nothing_from_the_heap) {
  assert_steady("Neg", "n", -1);
}

TEST(handed_over_outputs_take_nothing_from_the_heap) {
  assert_steady("Unique", "m", 1);
}

static size_t count_threads(void) {
  conch_arena arena = {0};
  conch_text *names;
  size_t count;
  assert_ok(conch_folder_list("/proc/self/task", &arena, &names, &count));
  conch_arena_clear(&arena);
  return count;
}

TEST(a_model_on_its_callers_threads_starts_none) {
  size_t before = count_threads();
  conch_model *model = load("Neg", "n");
  conch_response *response;
  assert_ok(infer(model, LENGTH, (conch_wanted_output){0}, &response));
  assert_counts(response, LENGTH, -1);
  assert_int_equal(count_threads(), before);
  conch_model_release(model);
}

TEST(a_run_survives_the_failure_of_each_allocation) {
  conch_model *model = load("Unique", "n");
  int64_t successes = 0;
  for (bool reached = true; reached; successes++) {
    conch_response *response;
    conch_memory_fail_after(successes);
    conch_status status = infer(model, 7, (conch_wanted_output){0}, &response);
    reached = conch_memory_stop_failing();
    if (status) {
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
    } else {
      assert_counts(response, 7, 1);
    }
  }
  assert_true(successes > 3);
  conch_model_release(model);
}

TEST(a_load_survives_the_failure_of_each_allocation) {
  const char *path = write_model("Neg", "n");
  int64_t successes = 0;
  for (bool reached = true; reached; successes++) {
    conch_model *model;
    conch_memory_fail_after(successes);
    conch_status status = conch_engine_load_path(engine, path, &model);
    reached = conch_memory_stop_failing();
    if (status) {
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
    } else {
      conch_model_release(model);
    }
    tear_down(NULL);
    set_up(NULL);
    path = write_model("Neg", "n");
  }
  assert_true(successes > 5);
}

#define ONNX_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      ONNX_TEST(a_model_on_its_callers_threads_starts_none),
      ONNX_TEST(an_output_of_known_shape_is_written_at_its_destination),
      ONNX_TEST(an_output_of_unknown_shape_is_handed_over_and_may_outlive_its_response),
      ONNX_TEST(a_destination_need_hold_only_the_true_output),
      ONNX_TEST(bound_outputs_take_nothing_from_the_heap),
      ONNX_TEST(handed_over_outputs_take_nothing_from_the_heap),
      ONNX_TEST(a_run_survives_the_failure_of_each_allocation),
      ONNX_TEST(a_load_survives_the_failure_of_each_allocation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
