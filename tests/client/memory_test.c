// The client's use of memory. The server is in another process, so that its own does not count.
#include "base/memory.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/rig.h"

static int line_to_server;

static int start_elsewhere(void **state) {
  static rig self;
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  pid_t child = fork();
  require(child >= 0 && close(ends[child != 0]) == 0);
  if (!child) {
    rig_start(state);
    require(write(ends[1], *state, sizeof(self)) == sizeof(self) && read(ends[1], &self, 1) == 0);
    _exit(rig_stop(state));
  }
  line_to_server = ends[0];
  require(read(line_to_server, &self, sizeof(self)) == sizeof(self));
  *state = &self;
  return 0;
}

static int stop_elsewhere(void **state) {
  (void)state;
  int status;
  close(line_to_server);
  return wait(&status) < 0 || status != 0;
}

static void steady_calls_leave_the_heap_alone(void **state) {
  static const int64_t lengths[] = {3, 70000, 3, 0, 5};
  for (way chosen = 0; chosen < WAY_COUNT; chosen++) {
    conch_client *client = rig_connect(*state, chosen, "one");
    conch_batch *batch;
    assert_ok(conch_batch_create(client, &batch));
    // How a reply is cut into reads decides which blocks it needs, so caches take a while to fill.
    int quiet_rounds = 0;
    for (int32_t round = 0; round < 1000 && quiet_rounds < 50; round++) {
      uint64_t before = conch_memory_heap_calls();
      assert_ok(fill_counting(batch, lengths, CONCH_COUNT_OF(lengths), round));
      assert_ok(conch_client_run(client, &batch, 1));
      require(came_back(batch, lengths, CONCH_COUNT_OF(lengths), round));
      quiet_rounds = conch_memory_heap_calls() == before ? quiet_rounds + 1 : 0;
    }
    assert_int_equal(quiet_rounds, 50);
    conch_batch_destroy(batch);
    conch_client_destroy(client);
  }
}

static conch_error *whole_job(const rig *self, way chosen, bool *out_right) {
  static const int64_t few[] = {3, 1, 3};
  conch_client_options *options = rig_options(self, chosen);
  conch_client_options_add_header(options, "key", "value");
  conch_client_options_add_output(options, "OUT");
  conch_client_options_set_timeout(options, 30);
  conch_client_options_set_attempts(options, 1);
  conch_client *client;
  conch_batch *batch = NULL;
  conch_error *error = conch_client_create(options, "one", &client);
  if (!error) error = conch_batch_create(client, &batch);
  if (!error) error = fill_counting(batch, few, 3, 1);
  if (!error) error = conch_batch_set_string(batch, "note", "text");
  if (!error) error = conch_client_run(client, &batch, 1);
  *out_right = !error && came_back(batch, few, 3, 1);
  conch_batch_destroy(batch);
  conch_client_destroy(client);
  conch_client_options_destroy(options);
  return error;
}

static void any_allocation_may_fail(void **state) {
  for (way chosen = 0; chosen < WAY_COUNT; chosen++) {
    bool failed = true, right;
    for (int64_t successes = 0; failed; successes++) {
      conch_memory_fail_after(successes);
      conch_error *error = whole_job(*state, chosen, &right);
      failed = conch_memory_stop_failing();
      require(right || (failed && error));
      assert_int_not_equal(conch_error_get_code(error), CONCH_ERROR_DEADLINE_EXCEEDED);
      conch_error_free(error);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(steady_calls_leave_the_heap_alone),
      cmocka_unit_test(any_allocation_may_fail),
  };
  return cmocka_run_group_tests(tests, start_elsewhere, stop_elsewhere);
}
