// The back end behind the engine, on a device: what it launches, and what it does when that fails.
#include <stdio.h>

#include "backends/forest/backend.h"
#include "backends/forest/samples.h"
#include "base/memory.h"
#include "engine/engine.h"
#include "support/devices.h"
#include "support/scratch.h"
#include "support/test.h"

enum { MOST_ROWS = 400000, ROW_SIZE = 2 * sizeof(float) };

static scratch *files;
static float rows[MOST_ROWS][2], expected[MOST_ROWS][2], got[MOST_ROWS][2];

typedef struct served {
  const conch_device *device;
  conch_engine *engine;
  conch_model *model;
  conch_buffer *memory;  // if set, it holds the rows and then room for the answers
  const char *ran_on;
  uint64_t launches;  // of the last request
} served;

static served serve(const conch_device *device, const char *parameters) {
  char config[256];
  snprintf(config, sizeof(config), "input { name: 'x' dims: [-1, 2] } output { name: 'y' } %s",
           parameters);
  scratch_write(files, "config.pbtxt", config);
  static const conch_backend *const backends[] = {&conch_forest_backend, NULL};
  conch_engine_options options = {backends, .threads = 3, .device_chosen = true, device->kind};
  served self = {device};
  assert_ok(conch_engine_create(&options, &self.engine));
  assert_ok(conch_engine_load_path(self.engine, files->folder, &self.model));
  return self;
}

static void stop(served *self) {
  conch_buffer_release(self->memory);
  conch_model_release(self->model);
  conch_engine_destroy(self->engine);
}

static conch_status infer(served *self, size_t count) {
  conch_request *request = conch_request_create();
  if (!request) return conch_out_of_memory();
  conch_column input = {CONCH_TEXT("x"),
                        CONCH_TYPE_FP32,
                        2,
                        (int64_t[]){(int64_t)count, 2},
                        .data = self->memory ? NULL : rows,
                        .size = count * ROW_SIZE,
                        .buffer = self->memory};
  conch_wanted_output output = {CONCH_TEXT("y"), self->memory ? NULL : got, input.size,
                                self->memory, self->memory ? input.size : 0};
  request->inputs = &input;
  request->outputs = &output;
  request->input_count = request->output_count = 1;
  memset(got, 0xff, input.size);
  uint64_t before = conch_device_launches(self->device);
  conch_response *response;
  conch_status status = conch_model_infer(self->model, request, &response);
  self->launches = conch_device_launches(self->device) - before;
  if (!status) {
    self->ran_on = response->origin.device;
    conch_response_free(response);
  }
  conch_request_release(request);
  return status;
}

static void assert_answered(served *self, size_t count, conch_device_kind kind) {
  assert_ok(infer(self, count));
  assert_memory_equal(got, expected, count * ROW_SIZE);
  assert_string_equal(self->ran_on, conch_device_kind_name(kind));
}

static int set_up(void **state) {
  (void)state;
  setenv("CMOCKA_TEST_ABORT", "1", 1);  // or the engine would wait for a failed test's model
  files = scratch_create();
  scratch_write(files, "1/forest", sample_xgboost_json);
  uint64_t seed = 1;
  for (size_t i = 0; i < MOST_ROWS; i++) {
    for (size_t f = 0; f < 2; f++) rows[i][f] = (float)(test_random(&seed) >> 61) - 3;
  }
  served cpu = serve(&test_devices()->device, "");
  assert_ok(infer(&cpu, MOST_ROWS));
  memcpy(expected, got, sizeof(got));
  stop(&cpu);
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  scratch_destroy(files);
  return 0;
}

TEST(a_batch_is_launched_whole_or_in_pieces_and_an_empty_one_not_at_all) {
  EACH_DEVICE(each) {
    if (!each->device.accelerator) continue;
    served self = serve(&each->device, "");
    assert_answered(&self, 0, each->device.kind);
    assert_int_equal(self.launches, 0);
    assert_answered(&self, 1, each->device.kind);
    assert_int_equal(self.launches, 1);
    assert_answered(&self, MOST_ROWS, each->device.kind);
    assert_true(self.launches > 4);
    stop(&self);
  }
}

TEST(the_transfer_threshold_keeps_only_host_rows_on_the_cpu) {
  EACH_DEVICE(each) {
    if (!each->device.accelerator) continue;
    served self = serve(&each->device,
                        "parameters { key: 'transfer_threshold' value { string_value: '9' } }");
    assert_answered(&self, 9, CONCH_DEVICE_CPU);
    assert_int_equal(self.launches, 0);
    assert_answered(&self, 10, each->device.kind);
    assert_int_equal(self.launches, 1);

    size_t size = (size_t)9 * ROW_SIZE;
    assert_ok(conch_device_store(&each->device, rows, 2 * size, &self.memory));
    assert_ok(infer(&self, 9));
    assert_int_equal(self.launches, 1);
    conch_fence *done;
    assert_ok(self.memory->ops->read(self.memory, size, size, got, &done));
    assert_ok(test_await(done));
    assert_memory_equal(got, expected, size);
    stop(&self);
  }
}

TEST(every_allocation_of_a_batch_in_pieces_may_fail) {
  EACH_DEVICE(each) {
    if (!each->device.accelerator) continue;
    served self = serve(&each->device, "");
    size_t count = MOST_ROWS / 3, failures = 0;
    assert_answered(&self, count, each->device.kind);
    for (bool failed = true; failed; failures++) {
      conch_memory_fail_after((int64_t)failures);
      conch_status status = infer(&self, count);
      failed = conch_memory_stop_failing();
      if (status) assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      if (!status) assert_true(memcmp(got, expected, count * ROW_SIZE) == 0);
    }
    assert_true(self.launches > 2 && failures > 5);
    stop(&self);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_batch_is_launched_whole_or_in_pieces_and_an_empty_one_not_at_all),
      cmocka_unit_test(the_transfer_threshold_keeps_only_host_rows_on_the_cpu),
      cmocka_unit_test(every_allocation_of_a_batch_in_pieces_may_fail),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
