// Clients on several threads that share one fallback.
#include "base/thread.h"
#include "client/rig.h"

enum { CLIENTS = 4, CALLS = 300 };

typedef struct caller {
  conch_client *client;
  int32_t start;
  int right;
} caller;

static void *call_often(void *context) {
  static const int64_t lengths[] = {3, 0, 7, 3, 3, 3, 3, 1};
  caller *self = context;
  conch_batch *batch = NULL;
  conch_error *error = conch_batch_create(self->client, &batch);
  for (int32_t call = 0; call < CALLS && !error; call++) {
    error = fill_counting(batch, lengths, CONCH_COUNT_OF(lengths), self->start + call);
    if (!error) error = conch_client_run(self->client, &batch, 1);
    self->right += !error && came_back(batch, lengths, CONCH_COUNT_OF(lengths), self->start + call);
  }
  conch_error_free(error);
  conch_batch_destroy(batch);
  return NULL;
}

TEST(each_client_gets_its_own_answers) {
  for (size_t threads = 0; threads <= 2; threads++) {
    conch_client_options *options = rig_options(*state, BY_FALLBACK);
    conch_client_options_set_fallback_threads(options, threads);
    caller callers[CLIENTS];
    pthread_t running[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
      callers[i] = (caller){.start = 1000 * i};
      assert_ok(conch_client_create(options, "one", &callers[i].client));
      assert_ok(conch_thread_start("caller", call_often, &callers[i], &running[i]));
    }
    conch_client_options_destroy(options);
    for (int i = 0; i < CLIENTS; i++) {
      pthread_join(running[i], NULL);
      conch_client_destroy(callers[i].client);
      assert_int_equal(callers[i].right, CALLS);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_client_gets_its_own_answers)};
  return cmocka_run_group_tests(tests, rig_start, rig_stop);
}
