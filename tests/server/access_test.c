// The time that a key's comparison takes, counted in instructions so that no clock is needed.
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/access.h"
#include "support/test.h"

enum { UNTRACEABLE = 2 };

static const char secret[] = "0123456789abcdef";

// Of a child that compares `offered` and exits.
static size_t count_steps(const char *offered, bool fits) {
  conch_key key = {"key", conch_text_of(secret)};
  conch_text text = {offered, key.secret.size};
  pid_t child = fork();
  require(child >= 0);
  if (!child) {
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP)) _exit(UNTRACEABLE);
    _exit(conch_key_fits(&key, text));
  }
  size_t steps = 0;
  int status = 0;
  for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); steps++)
    require(!ptrace(PTRACE_SINGLESTEP, child, NULL, NULL));
  require(WIFEXITED(status));
  if (WEXITSTATUS(status) == UNTRACEABLE) skip();
  assert_int_equal(WEXITSTATUS(status), fits);
  return steps;
}

TEST(a_key_takes_as_long_wherever_it_is_wrong) {
  static const char *const wrong[] = {"X123456789abcdef", "0123456789abcdeX", "XXXXXXXXXXXXXXXX"};
  size_t right = count_steps(secret, true);
  assert_true(right > sizeof(secret));
  for (size_t i = 0; i < CONCH_COUNT_OF(wrong); i++) {
    size_t steps = count_steps(wrong[i], false);
    // A sanitizer adds steps of its own, which depend on what it has seen before.
    if (!SANITIZED) assert_int_equal(steps, right);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_key_takes_as_long_wherever_it_is_wrong)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
