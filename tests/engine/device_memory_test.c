// Requests whose values lie in a device's memory, or are wanted there, for models that know nothing
// of that device.
#include "base/memory.h"
#include "engine/harness.h"
#include "support/probe_device.h"

enum { BYTES = 24, INPUT_START = 3, OUTPUT_START = 41, BUFFER_SIZE = 80 };

typedef struct device_call {
  call *call;
  conch_buffer *buffer;
  conch_wanted_output wanted;
} device_call;

// Three rows of two, in and out through one buffer, at odd places.
static void prepare(device_call *self, probe_device *device, int32_t first) {
  self->call = call_create(3, 2, first);
  self->buffer = probe_device_allocate(device, BUFFER_SIZE);
  require(self->call && self->buffer);
  memset(self->buffer->handle, 0, BUFFER_SIZE);
  memcpy((char *)self->buffer->handle + INPUT_START, self->call->values, BYTES);
  self->call->input.data = NULL;
  self->call->input.buffer = self->buffer;
  self->call->input.start = INPUT_START;
  self->wanted = (conch_wanted_output){CONCH_TEXT("OUT"), NULL, BYTES, self->buffer, OUTPUT_START};
  self->call->request->outputs = &self->wanted;
  self->call->request->output_count = 1;
}

static void expect_echo_on_device(device_call *self) {
  const conch_response *response = call_await(self->call);
  assert_ok(response->status);
  assert_ptr_equal(response->outputs[0].buffer, self->buffer);
  const char *output = (char *)self->buffer->handle + OUTPUT_START;
  assert_memory_equal(output, self->call->values, BYTES);
  assert_int_equal(output[-1] | output[BYTES], 0);
  call_free(self->call);
  conch_buffer_release(self->buffer);
}

static const char *const models[] = {"m", "batched", "device"};

static probe_device *serve_all(void **state) {
  harness_add(*state, "batched",
              ROWS_CONFIG
              "dynamic_batching { preferred_batch_size: 7 "
              "max_queue_delay_microseconds: 20000 }");
  harness_add(*state, "device", ROWS_CONFIG PARAMETER("mode", "device"));
  harness_serve(state, ROWS_CONFIG);
  probe_device *device;
  assert_ok(probe_device_create(&device));
  return device;
}

TEST(values_come_from_a_device_and_go_back_to_it) {
  probe_device *device = serve_all(state);
  for (size_t k = 0; k < CONCH_COUNT_OF(models); k++) {
    device_call first, second;
    prepare(&first, device, 1);
    prepare(&second, device, 100);
    call_submit(first.call, *state, models[k]);
    call *on_host = call_submit(call_create(1, 2, 50), *state, models[k]);
    call_submit(second.call, *state, models[k]);
    expect_echo_on_device(&first);
    expect_echo(on_host);
    expect_echo_on_device(&second);
  }
  probe_device_destroy(device);
}

TEST(a_failed_batch_is_staged_again) {
  probe_device *device = serve_all(state);
  device_call good;
  prepare(&good, device, 1);
  call_submit(good.call, *state, "batched");
  call *bad = call_with_text(call_create(4, 2, 0), "fail", "batch");
  expect_error(call_submit(bad, *state, "batched"), CONCH_INTERNAL, "");
  expect_echo_on_device(&good);
  probe_device_destroy(device);
}

TEST(strings_on_a_device_are_checked_once_they_are_on_the_host) {
  harness *h = harness_serve(state,
                             "backend: 'probe' max_batch_size: 8 "
                             "input { name: 'IN' data_type: TYPE_STRING dims: -1 } "
                             "output { name: 'OUT' data_type: TYPE_STRING dims: -1 }");
  probe_device *device;
  assert_ok(probe_device_create(&device));
  for (int32_t last_length = 0; last_length < 2; last_length++) {
    device_call strings;
    prepare(&strings, device, 0);
    memset(strings.call->values, 0, BYTES);
    strings.call->values[5] = last_length;
    memcpy((char *)strings.buffer->handle + INPUT_START, strings.call->values, BYTES);
    strings.call->input.type = CONCH_TYPE_BYTES;
    call_submit(strings.call, h, "m");
    if (last_length) {
      expect_error(strings.call, CONCH_INVALID_ARGUMENT, "expected 6 string elements, got 5");
      conch_buffer_release(strings.buffer);
    } else {
      expect_echo_on_device(&strings);
    }
  }
  probe_device_destroy(device);
}

TEST(any_allocation_may_fail) {
  probe_device *device = serve_all(state);
  bool reached = true;
  for (int64_t successes = 0; reached; successes++) {
    device_call self;
    prepare(&self, device, 1);
    conch_memory_fail_after(successes);
    conch_status refusal = call_try_submit(self.call, *state, "device");
    conch_status status = refusal ? refusal : call_await(self.call)->status;
    reached = conch_memory_stop_failing();
    if (!status) {
      expect_echo_on_device(&self);
      continue;
    }
    assert_true(reached && conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED);
    conch_status_free(refusal);
    call_free(self.call);
    conch_buffer_release(self.buffer);
  }
  probe_device_destroy(device);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      ENGINE_TEST(values_come_from_a_device_and_go_back_to_it),
      ENGINE_TEST(a_failed_batch_is_staged_again),
      ENGINE_TEST(strings_on_a_device_are_checked_once_they_are_on_the_host),
      ENGINE_TEST(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
