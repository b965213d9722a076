// Options, threads and callbacks.
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "client/client.h"
#include "client/rig.h"

static const int64_t lengths[] = {3, 70000, 3, 0, 5};
enum { ITEMS = CONCH_COUNT_OF(lengths), THREADS = 4, ROUNDS = 40 };

static void addresses_are_completed_and_ordered(void **state) {
  conch_client_options *options = rig_options(*state, BY_FALLBACK);
  const char *given[] = {"host", " HTTP://a.b-c/ ", "grpc://[::1]:9", "http://[::1]", "host:8001"};
  for (size_t i = 0; i < CONCH_COUNT_OF(given); i++)
    conch_client_options_add_server(options, given[i]);
  conch_client_options_prefer_server(options, "[::1]:9");
  const char *urls[] = {"grpc://[::1]:9", "grpc://host:8001", "http://a.b-c:8000",
                        "http://[::1]:8000"};
  require(!options->mistake && options->server_count == CONCH_COUNT_OF(urls));
  for (size_t i = 0; i < CONCH_COUNT_OF(urls); i++)
    assert_string_equal(options->servers[i].url, urls[i]);
  assert_string_equal(options->servers[0].host, "::1");
  assert_string_equal(options->servers[0].port, "9");
  conch_client_options_destroy(options);
}

#define assert_refused(setting, code, part)                                 \
  do {                                                                      \
    conch_client_options *options = rig_options(*state, BY_FALLBACK);       \
    conch_client *client;                                                   \
    conch_client_options_##setting;                                         \
    assert_fails(conch_client_create(options, "one", &client), code, part); \
    assert_null(client);                                                    \
    conch_client_options_destroy(options);                                  \
  } while (0)

static void bad_options_are_reported(void **state) {
  const char *urls[] = {"",     "h:0",    "h:65536", "h:x", "::1",
                        "[::1", "[::1]x", "h/path",  "a b", NULL};
  for (size_t i = 0; i < CONCH_COUNT_OF(urls); i++) {
    assert_refused(add_server(options, urls[i]), CONCH_INVALID_ARGUMENT, "expected HOST");
  }
  assert_refused(add_server(options, "ftp://h"), CONCH_INVALID_ARGUMENT, "expected grpc://");
  assert_refused(add_server(options, "httpss://h"), CONCH_INVALID_ARGUMENT, "https://");
  assert_refused(add_header(options, "a", "b\r\nc: d"), CONCH_INVALID_ARGUMENT, "printable");
  assert_refused(add_header(options, "a: b", "c"), CONCH_INVALID_ARGUMENT, "only letters");
  assert_refused(add_header(options, "Content-Length", "1"), CONCH_INVALID_ARGUMENT, "protocol");
  assert_refused(set_timeout(options, NAN), CONCH_INVALID_ARGUMENT, "timeout");
  assert_refused(set_attempts(options, 0), CONCH_INVALID_ARGUMENT, "attempt");
  assert_refused(set_fallback_threads(options, SIZE_MAX), CONCH_INVALID_ARGUMENT, "threads");
  assert_refused(set_version(options, -1), CONCH_INVALID_ARGUMENT, "version");
  assert_refused(set_version(options, 2), CONCH_NOT_FOUND, "version 2 of 'one'");
  assert_refused(set_compression(options, "zip"), CONCH_INVALID_ARGUMENT, "'zip'");
  assert_refused(add_output(options, "X"), CONCH_INVALID_ARGUMENT, "no output 'X'");
  assert_refused(set_fallback(options, NULL), CONCH_INVALID_ARGUMENT, "a server or a fallback");
  assert_refused(set_fallback(options, "no/such/folder"), CONCH_NOT_FOUND, "no/such/folder");
}

static void clients_share_the_fallback(void **state) {
  conch_client *first = rig_connect(*state, BY_FALLBACK, "one");
  conch_client *second = rig_connect(*state, BY_FALLBACK, "one");
  assert_ptr_equal(first->fallback.model, second->fallback.model);
  conch_client_destroy(first);
  conch_type type;
  const int64_t *shape;
  size_t rank;
  assert_string_equal(conch_client_describe_input(second, 0, &type, &shape, &rank), "IN");
  require(type == CONCH_INT32 && rank == 1 && shape[0] == -1);
  assert_null(conch_client_describe_input(second, 1, NULL, NULL, NULL));
  conch_client_destroy(second);
}

// A chain of calls, each started by the callback of the one before.
typedef struct chain {
  conch_client *client;
  conch_batch *batch;
  int32_t round, wrong;
  sem_t finished;
} chain;

static void next_round(void *context, conch_error *error) {
  chain *self = context;
  self->wrong += self->round && !came_back(self->batch, lengths, ITEMS, self->round);
  if (!error && self->round++ < ROUNDS) {
    error = fill_counting(self->batch, lengths, ITEMS, self->round);
    if (!error) error = conch_client_start(self->client, &self->batch, 1, next_round, self);
    if (!error) return;
  }
  self->wrong += error != NULL;
  conch_error_free(error);
  sem_post(&self->finished);
}

static void *run_rounds(void *context) {
  chain *self = context;
  while (self->round++ < ROUNDS) {
    conch_error *error = fill_counting(self->batch, lengths, ITEMS, self->round);
    if (!error) error = conch_client_run(self->client, &self->batch, 1);
    self->wrong += error || !came_back(self->batch, lengths, ITEMS, self->round);
    conch_error_free(error);
  }
  return NULL;
}

static void threads_and_callbacks_share_a_client(void **state) {
  for (way chosen = 0; chosen < WAY_COUNT; chosen++) {
    conch_client *client = rig_connect(*state, chosen, "one");
    chain chains[2 * THREADS] = {0};
    pthread_t threads[THREADS];
    for (size_t i = 0; i < CONCH_COUNT_OF(chains); i++) {
      chains[i].client = client;
      sem_init(&chains[i].finished, 0, 0);
      assert_ok(conch_batch_create(client, &chains[i].batch));
      if (i < THREADS) require(pthread_create(&threads[i], NULL, run_rounds, &chains[i]) == 0);
      if (i >= THREADS) next_round(&chains[i], NULL);
    }
    for (size_t i = 0; i < CONCH_COUNT_OF(chains); i++) {
      require((i < THREADS ? pthread_join(threads[i], NULL) : sem_wait(&chains[i].finished)) == 0);
      assert_int_equal(chains[i].round, ROUNDS + 1);
      assert_int_equal(chains[i].wrong, 0);
      conch_batch_destroy(chains[i].batch);
    }
    conch_client_destroy(client);
  }
}

static void post(void *context, conch_error *error) {
  conch_error_free(error);
  sem_post(context);
}

static void a_running_batch_is_left_alone(void **state) {
  conch_client *client = rig_connect(*state, BY_GRPC, "one");
  conch_batch *batch;
  sem_t finished;
  sem_init(&finished, 0, 0);
  assert_ok(conch_batch_create(client, &batch));
  assert_ok(fill_counting(batch, lengths, ITEMS, 7));
  pthread_mutex_lock(&client->mutex);
  assert_ok(conch_client_start(client, &batch, 1, post, &finished));
  assert_fails(conch_batch_reset(batch, 1), CONCH_INVALID_ARGUMENT, "running");
  assert_fails(conch_client_run(client, &batch, 1), CONCH_INVALID_ARGUMENT, "running");
  pthread_mutex_unlock(&client->mutex);
  sem_wait(&finished);
  require(came_back(batch, lengths, ITEMS, 7));
  conch_batch_destroy(batch);
  conch_client_destroy(client);
}

static void *fill_once(void *context) {
  return fill_counting(context, lengths, ITEMS, 7);
}

static void filling_does_not_wait_for_a_call_to_a_server_that_cannot_share(void **state) {
  conch_client *client = rig_connect(*state, BY_GRPC_SHARED, "one");
  conch_batch *batch;
  assert_ok(conch_batch_create(client, &batch));
  client->remotes[0].unshareable_size = 0;  // as after a refusal
  assert_ok(fill_once(batch));
  assert_ok(conch_client_run(client, &batch, 1));

  pthread_t thread;
  void *error = NULL;
  pthread_mutex_lock(&client->mutex);  // as a call does
  require(pthread_create(&thread, NULL, fill_once, batch) == 0);
  int late = pthread_timedjoin_np(thread, &error, &(struct timespec){time(NULL) + 20});
  pthread_mutex_unlock(&client->mutex);
  if (late) pthread_join(thread, &error);
  require(!late && !error);
  conch_batch_destroy(batch);
  conch_client_destroy(client);
}

static bool is_refused_as_forked(conch_error *error) {
  return strstr(conch_error_get_message(error), "does not survive a fork");
}

// A child shares its parent's sockets and regions, and lacks the threads of its fallback.
static void a_child_leaves_its_parents_client_alone(void **state) {
  conch_client *client = rig_connect(*state, BY_FALLBACK, "one");
  conch_batch *batch;
  assert_ok(conch_batch_create(client, &batch));
  assert_ok(fill_counting(batch, lengths, 1, 7));
  pid_t child = fork();
  require(child >= 0);
  if (!child) {
    alarm(60);
    setenv("CMOCKA_TEST_ABORT", "1", 1);  // or a failure would go on to the other tests
    bool refused = is_refused_as_forked(fill_counting(batch, lengths, 1, 8)) &&
                   is_refused_as_forked(conch_batch_create(client, &(conch_batch *){NULL})) &&
                   is_refused_as_forked(conch_client_run(client, &batch, 1));
#ifndef __SANITIZE_THREAD__  // which lets no such child start a thread
    if (rig_connect(*state, BY_FALLBACK, "one")->fallback.model == client->fallback.model) _exit(2);
#endif
    conch_batch_destroy(batch);
    conch_client_destroy(client);
    _exit(!refused);
  }
  int fate;
  require(waitpid(child, &fate, 0) == child);
  assert_int_equal(fate, 0);
  assert_ok(conch_client_run(client, &batch, 1));
  assert_true(came_back(batch, lengths, 1, 7));
  conch_batch_destroy(batch);
  conch_client_destroy(client);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_child_leaves_its_parents_client_alone),  // while the server is idle
      cmocka_unit_test(addresses_are_completed_and_ordered),
      cmocka_unit_test(bad_options_are_reported),
      cmocka_unit_test(clients_share_the_fallback),
      cmocka_unit_test(threads_and_callbacks_share_a_client),
      cmocka_unit_test(a_running_batch_is_left_alone),
      cmocka_unit_test(filling_does_not_wait_for_a_call_to_a_server_that_cannot_share),
  };
  return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
