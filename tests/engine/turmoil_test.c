// Every scheduler at once, under cancels, deadlines, reloads and unloads. Each request must end,
// and each success must be right. It is meant for the sanitizers above all.
#include "base/thread.h"
#include "engine/control.h"
#include "engine/harness.h"

enum { CLIENTS = 4, ROUNDS = 250, STEPS = 4 };

#define MEMORY(batching)                                                                         \
  ROWS_CONFIG OUTPUT(                                                                            \
      "PREVIOUS") "sequence_batching { max_sequence_idle_microseconds: 2000 " batching           \
                  " state { input_name: 'STATE' output_name: 'OUT' data_type: TYPE_INT32 dims: " \
                  "-1 } }"
#define REMEMBER(from)                                                     \
  STEP_WITH("oldest", MAP("input", "IN", from) MAP("output", "OUT", "OUT") \
                          MAP("output", "PREVIOUS", "PREVIOUS"))

static const struct {
  const char *name, *config;
  bool remembers, streams;
} models[] = {
    {"cached",
     ROWS_CONFIG PARAMETER("mode", "device") "response_cache { enable: true }"
                                             "dynamic_batching { preserve_ordering: true "
                                             "default_queue_policy { max_queue_size: 3 } }"},
    {"chain",
     ENSEMBLE(STEP("cached", "IN", "a") STEP(
         "cached", "a", "OUT") "max_inflight_requests: 2") "response_cache { enable: true }"},
    {"direct", MEMORY("direct {}") "instance_group { count: 2 }", .remembers = true},
    {"oldest",
     MEMORY("oldest { max_candidate_sequences: 2 max_queue_delay_microseconds: 20 }")
         PARAMETER("mode", "late"),
     .remembers = true},
    {"recalling", ENSEMBLE(STEP("chain", "IN", "a") REMEMBER("a")) OUTPUT("PREVIOUS"),
     .remembers = true},
    {"stream",
     ROWS_CONFIG STREAMING
     "dynamic_batching { preserve_ordering: true } instance_group { count: 2 }",
     .streams = true},
    {"streaming",
     ENSEMBLE(STEP("stream", "IN", "a") STEP("cached", "a", "OUT") "max_inflight_requests: 1"),
     .streams = true},
};

typedef struct party {
  harness *h;
  pthread_t thread;
  uint64_t seed;
  int64_t number;
  size_t successes;
  atomic_bool *finished;
} party;

static size_t pick(party *self, size_t count) {
  return test_random(&self->seed) % count;
}

// NULL if the model is not loaded just now.
static call *send_step(party *self, size_t model, int64_t id, int32_t at) {
  call *c = call_create(1, 2, 1 + at);
  if (models[model].remembers)
    call_in_sequence(c, id, !at ? STARTS : at == STEPS - 1 && id % 5 ? ENDS : GOES_ON);
  if (!pick(self, 20))
    c->request->deadline = conch_now() + (int64_t)pick(self, 100) * CONCH_MICROSECOND;
  c->request->lending = pick(self, 2) ? CONCH_LEND_BRIEFLY : CONCH_LEND_NOTHING;
  conch_status status = call_try_submit(c, self->h, models[model].name);
  if (!status) return c;
  conch_status_free(status);
  call_free(c);
  return NULL;
}

static void *keep_asking(void *context) {
  party *self = context;
  for (int64_t round = 1; round <= ROUNDS; round++) {
    size_t model = pick(self, CONCH_COUNT_OF(models));
    call *calls[STEPS];
    for (int32_t at = 0; at < STEPS; at++)
      calls[at] = send_step(self, model, self->number * ROUNDS + round, at);
    call *unwanted = calls[pick(self, STEPS)];
    if (unwanted && !pick(self, 4)) conch_request_cancel(unwanted->request);
    bool unbroken = true;
    for (int32_t at = 0; at < STEPS; at++) {
      bool succeeded = calls[at] && !call_await(calls[at])->status;
      unbroken &= succeeded;
      self->successes += succeeded;
      if (!succeeded) {
        if (calls[at]) call_free(calls[at]);
      } else if (models[model].streams) {
        expect_stream(calls[at], 3);
      } else {
        int32_t previous = expect_echo(calls[at]);
        if (models[model].remembers && unbroken) assert_int_equal(previous, at);
      }
    }
  }
  return NULL;
}

static void *keep_changing(void *context) {
  party *self = context;
  for (int round = 0; !atomic_load(self->finished); round++) {
    const char *name = models[pick(self, CONCH_COUNT_OF(models))].name;
    conch_engine *engine = self->h->engine;
    if (!pick(self, 4)) assert_ok(conch_engine_request_unload(engine, conch_text_of(name), false));
    scratch_write(self->h->files, conch_arena_printf(&self->h->files->arena, "%s/note", name),
                  round % 2 ? "odd" : "even");
    assert_ok(conch_engine_request_load(engine, conch_text_of(name), NULL));
  }
  return NULL;
}

TEST(every_request_ends_and_every_success_is_right) {
  harness *h = *state;
  h->options.control = CONCH_CONTROL_EXPLICIT;
  h->options.cache_bytes = 2048;
  h->options.logger.write = NULL;
  for (size_t i = 0; i < CONCH_COUNT_OF(models); i++)
    harness_add(h, models[i].name, models[i].config);
  assert_ok(harness_start(h));
  atomic_bool finished = false;
  party parties[CLIENTS + 1];
  for (int64_t i = 0; i <= CLIENTS; i++) {
    parties[i] = (party){h, .seed = (uint64_t)i, .number = i, .finished = &finished};
    assert_ok(conch_thread_start("party", i < CLIENTS ? keep_asking : keep_changing, &parties[i],
                                 &parties[i].thread));
  }
  size_t successes = 0;
  for (size_t i = 0; i <= CLIENTS; i++) {
    if (i == CLIENTS) atomic_store(&finished, true);
    pthread_join(parties[i].thread, NULL);
    successes += parties[i].successes;
  }
  assert_true(successes > 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {ENGINE_TEST(every_request_ends_and_every_success_is_right)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
