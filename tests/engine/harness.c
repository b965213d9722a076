#include "engine/harness.h"

#include "base/memory.h"
#include "base/thread.h"
#include "support/probe_backend.h"

static void keep_line(void *context, conch_log_level level, const char *file, int line,
                      const char *message) {
  (void)level, (void)file, (void)line;
  harness *self = context;
  pthread_mutex_lock(&self->log_mutex);
  conch_bytes_printf(&self->log, "%s\n", message);
  pthread_mutex_unlock(&self->log_mutex);
}

int harness_set_up(void **state) {
  static const conch_backend *const backends[] = {&conch_probe_backend, NULL};
  harness *self = *state = calloc(1, sizeof(*self));
  require(self);
  self->files = scratch_create();
  self->options = (conch_engine_options){backends, {keep_line, self, CONCH_LOG_INFO}, .threads = 4};
  pthread_mutex_init(&self->log_mutex, NULL);
  return 0;
}

int harness_tear_down(void **state) {
  harness *self = *state;
  conch_engine_destroy(self->engine);
  scratch_destroy(self->files);
  conch_bytes_clear(&self->log);
  free(self);
  return 0;
}

void harness_add(harness *self, const char *name, const char *config) {
  scratch_write(self->files, conch_arena_printf(&self->files->arena, "%s/1", name), NULL);
  scratch_write(self->files, conch_arena_printf(&self->files->arena, "%s/config.pbtxt", name),
                config);
}

conch_status harness_start(harness *self) {
  conch_engine_destroy(self->engine);
  CONCH_TRY(conch_engine_create(&self->options, &self->engine));
  CONCH_TRY(conch_engine_add_repository(self->engine, self->files->folder));
  return conch_engine_load_all(self->engine);
}

harness *harness_serve(void **state, const char *config) {
  harness_add(*state, "m", config);
  assert_ok(harness_start(*state));
  return *state;
}

bool harness_logged(harness *self, const char *text) {
  pthread_mutex_lock(&self->log_mutex);
  bool found = self->log.size && memmem(self->log.data, self->log.size, text, strlen(text));
  pthread_mutex_unlock(&self->log_mutex);
  return found;
}

conch_statistics harness_statistics(harness *self, const char *name) {
  conch_model *model;
  conch_statistics statistics;
  assert_ok(conch_engine_find(self->engine, conch_text_of(name), 0, &model));
  assert_ok(conch_model_get_statistics(model, &self->files->arena, &statistics));
  conch_model_release(model);
  return statistics;
}

static void keep_response(conch_response *response) {
  static atomic_uint answers;
  call *self = response->request->context;
  if (self->pause_after && call_count_responses(self) + 1 == self->pause_after) {
    conch_request_set_paused(self->request, true);
  }
  pthread_mutex_lock(&self->mutex);
  if (self->done || self->response_count == CONCH_COUNT_OF(self->responses)) abort();
  self->responses[self->response_count++] = response;
  self->done = response->final;
  self->answering_thread = pthread_self();
  self->answer_order = atomic_fetch_add(&answers, 1);
  pthread_cond_broadcast(&self->changed);
  pthread_mutex_unlock(&self->mutex);
}

call *call_create(int64_t rows, int64_t width, int32_t first) {
  conch_request *request = conch_request_create();
  if (!request) return NULL;
  call *self = calloc(1, sizeof(*self));
  require(self);
  self->request = request;
  self->shape[0] = rows;
  self->shape[1] = width;
  for (int32_t i = 0; i < 64; i++) self->values[i] = first + i;
  self->input =
      (conch_column){CONCH_TEXT("IN"), CONCH_TYPE_INT32,     2,
                     self->shape,      .data = self->values, .size = (size_t)(rows * width) * 4};
  request->inputs = &self->input;
  request->input_count = 1;
  request->parameters = self->parameters;
  request->takes_streams = true;
  request->respond = keep_response;
  request->context = self;
  pthread_mutex_init(&self->mutex, NULL);
  conch_condition_init(&self->changed);
  return self;
}

call *call_with_number(call *self, const char *key, int64_t value) {
  self->parameters[self->request->parameter_count++] =
      (conch_parameter){conch_text_of(key), CONCH_PARAMETER_INT64, .int64 = value};
  return self;
}

call *call_with_text(call *self, const char *key, const char *value) {
  self->parameters[self->request->parameter_count++] =
      (conch_parameter){conch_text_of(key), CONCH_PARAMETER_STRING, .string = conch_text_of(value)};
  return self;
}

call *call_in_sequence(call *self, int64_t id, int flags) {
  conch_parameter *next = &self->parameters[self->request->parameter_count];
  next[0] = (conch_parameter){CONCH_TEXT("sequence_start"), CONCH_PARAMETER_BOOL,
                              .boolean = flags & STARTS};
  next[1] =
      (conch_parameter){CONCH_TEXT("sequence_end"), CONCH_PARAMETER_BOOL, .boolean = flags & ENDS};
  self->request->parameter_count += 2;
  return call_with_number(self, "sequence_id", id);
}

conch_status call_try_submit(call *self, harness *owner, const char *model) {
  conch_model *found;
  CONCH_TRY(conch_engine_find(owner->engine, conch_text_of(model), 0, &found));
  conch_status status = conch_model_submit(found, self->request);
  conch_model_release(found);
  return status;
}

call *call_submit(call *self, harness *owner, const char *model) {
  assert_ok(call_try_submit(self, owner, model));
  return self;
}

void call_await_responses(call *self, size_t count) {
  int64_t give_up = conch_now() + 60 * CONCH_SECOND;
  pthread_mutex_lock(&self->mutex);
  while (!self->done && self->response_count < count) {
    if (conch_now() > give_up) abort();  // failing would hang the engine's destruction
    conch_condition_wait_until(&self->changed, &self->mutex, give_up);
  }
  pthread_mutex_unlock(&self->mutex);
}

size_t call_count_responses(call *self) {
  pthread_mutex_lock(&self->mutex);
  size_t count = self->response_count;
  pthread_mutex_unlock(&self->mutex);
  return count;
}

const conch_response *call_await(call *self) {
  call_await_responses(self, SIZE_MAX);
  return self->responses[self->response_count - 1];
}

void call_free(call *self) {
  for (size_t i = 0; i < self->response_count; i++) conch_response_free(self->responses[i]);
  conch_request_release(self->request);
  pthread_cond_destroy(&self->changed);
  pthread_mutex_destroy(&self->mutex);
  free(self);
}

void assert_holds(const conch_column *output, const call *self, int32_t added) {
  assert_true(conch_text_is(output->name, "OUT"));
  assert_int_equal(output->rank, 2);
  assert_memory_equal(output->shape, self->shape, sizeof(self->shape));
  assert_int_equal(output->size, self->input.size);
  for (size_t i = 0; i < output->size / 4; i++) {
    assert_int_equal(((const int32_t *)output->data)[i], self->values[i] + added);
  }
}

int32_t expect_echo(call *self) {
  const conch_response *response = call_await(self);
  assert_ok(response->status);
  assert_int_equal(self->response_count, 1);
  assert_holds(&response->outputs[0], self, 0);
  int32_t batch_size = response->output_count > 1 ? *(int32_t *)response->outputs[1].data : 0;
  call_free(self);
  return batch_size;
}

void expect_error(call *self, conch_code code, const char *message_part) {
  const conch_response *response = call_await(self);
  conch_status status = conch_status_copy(response->status);
  size_t output_count = response->output_count;
  call_free(self);
  assert_fails(status, code, message_part);
  assert_int_equal(output_count, 0);
}

void expect_stream(call *self, size_t count) {
  const conch_response *last = call_await(self);
  assert_ok(last->status);
  assert_int_equal(last->output_count, 0);
  assert_int_equal(self->response_count, count + 1);
  for (size_t i = 0; i < count; i++)
    assert_holds(&self->responses[i]->outputs[0], self, (int32_t)i);
  call_free(self);
}

void expect_cancellation(call *self) {
  conch_request_cancel(self->request);
  expect_error(self, CONCH_CANCELLED, "cancelled");
}

void fail_each_allocation(harness *self, const char *model, call *(*make)(int32_t round),
                          size_t streamed) {
  int32_t round = 0;
  for (bool reached = true; reached; round++) {
    call *attempt = make(round);
    conch_memory_fail_after(round);
    conch_status status = call_try_submit(attempt, self, model);
    if (!status) call_await(attempt);
    reached = conch_memory_stop_failing();
    if (status) {
      assert_fails(status, CONCH_RESOURCE_EXHAUSTED, "memory");
      call_free(attempt);
    } else if (call_await(attempt)->status) {
      assert_true(reached);
      expect_error(attempt, CONCH_RESOURCE_EXHAUSTED, "memory");
    } else if (streamed) {
      expect_stream(attempt, streamed);
    } else {
      expect_echo(attempt);
    }
  }
  assert_true(round > 1);
}
