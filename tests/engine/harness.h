// An engine with the probe back end over a temporary repository, and calls whose answers are kept.
#pragma once

#include <pthread.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "engine/engine.h"
#include "support/scratch.h"
#include "support/test.h"

// A model of rows of INT32, of any length.
#define ROWS_CONFIG                                       \
  "backend: 'probe' max_batch_size: 8\n"                  \
  "input { name: 'IN' data_type: TYPE_INT32 dims: -1 }\n" \
  "output { name: 'OUT' data_type: TYPE_INT32 dims: -1 }\n"
#define INPUT(name) "input { name: '" name "' data_type: TYPE_INT32 dims: -1 }\n"
#define OUTPUT(name) "output { name: '" name "' data_type: TYPE_INT32 dims: -1 }\n"
#define BATCH_SIZE_OUTPUT "output { name: 'BATCH_SIZE' data_type: TYPE_INT32 dims: 1 }\n"
#define PARAMETER(key, value) "parameters { key: '" key "' value { string_value: '" value "' } }\n"
#define STREAMING PARAMETER("mode", "stream") "model_transaction_policy { decoupled: true }\n"
// Its requests keep a thread until they are cancelled.
#define STUCK PARAMETER("delay_us", "600000000")

// An ensemble of such models, from IN to OUT.
#define ENSEMBLE(steps)                                  \
  "platform: 'ensemble' max_batch_size: 8\n" INPUT("IN") \
      OUTPUT("OUT") "ensemble_scheduling { " steps "}\n"
#define MAP(kind, key, value) kind "_map { key: '" key "' value: '" value "' } "
#define STEP_WITH(model, maps) "step { model_name: '" model "' model_version: -1 " maps "}\n"
#define STEP(model, from, to) STEP_WITH(model, MAP("input", "IN", from) MAP("output", "OUT", to))

typedef struct harness {
  scratch *files;
  conch_engine_options options;  // may be changed until the engine starts
  conch_engine *engine;
  pthread_mutex_t log_mutex;
  conch_bytes log;
} harness;

// cmocka's fixture.
int harness_set_up(void **state);
int harness_tear_down(void **state);
#define ENGINE_TEST(name) cmocka_unit_test_setup_teardown(name, harness_set_up, harness_tear_down)

// With an empty version 1.
void harness_add(harness *self, const char *name, const char *config);
// Starts the engine, or starts it anew, and loads everything.
conch_status harness_start(harness *self);
// Adds the model "m" and starts.
harness *harness_serve(void **state, const char *config);
bool harness_logged(harness *self, const char *text);
conch_statistics harness_statistics(harness *self, const char *name);

typedef struct call {
  conch_request *request;
  conch_column input;
  int64_t shape[2];
  int32_t values[64];
  conch_parameter parameters[6];

  pthread_mutex_t mutex;
  pthread_cond_t changed;
  conch_response *responses[64];
  size_t response_count;
  size_t pause_after;  // that many responses
  bool done;
  pthread_t answering_thread;
  unsigned answer_order;  // among all calls
} call;

// The values count up from `first`. NULL without memory.
call *call_create(int64_t rows, int64_t width, int32_t first);
call *call_with_number(call *self, const char *key, int64_t value);
call *call_with_text(call *self, const char *key, const char *value);
enum { GOES_ON = 0, STARTS = 1, ENDS = 2 };
call *call_in_sequence(call *self, int64_t id, int flags);
conch_status call_try_submit(call *self, harness *owner, const char *model);
call *call_submit(call *self, harness *owner, const char *model);
void call_await_responses(call *self, size_t count);
size_t call_count_responses(call *self);
// The final response.
const conch_response *call_await(call *self);
void call_free(call *self);

void assert_holds(const conch_column *output, const call *self, int32_t added);
// These wait, check, and free the call. The first returns BATCH_SIZE, if the model has it.
int32_t expect_echo(call *self);
void expect_stream(call *self, size_t count);
void expect_error(call *self, conch_code code, const char *message_part);
// Cancels it first.
void expect_cancellation(call *self);

// Submits what `make` gives, with each allocation failing in turn until none does. Each call must
// say that memory ran out, or give its echo: as that many `streamed` responses, unless that is 0.
void fail_each_allocation(harness *self, const char *model, call *(*make)(int32_t round),
                          size_t streamed);
