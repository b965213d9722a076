#include "tensor/shared_memory.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"

enum { SIZE = 1 << 16 };

static conch_text key_of(const conch_buffer *region) {
  return conch_text_of(conch_shared_memory_key(region));
}

static void shrink(const conch_buffer *region) {
  int file = shm_open(conch_shared_memory_key(region), O_RDWR, 0);
  require(file >= 0 && ftruncate(file, 0) == 0);
  close(file);
}

TEST(both_sides_see_the_same_bytes_until_the_maker_goes) {
  conch_buffer *made, *opened, *refused;
  assert_ok(conch_shared_memory_create(SIZE, &made));
  assert_ok(conch_shared_memory_open(key_of(made), 5001, 10, &opened));
  assert_fails(conch_shared_memory_open(key_of(made), SIZE - 1, 2, &refused),
               CONCH_INVALID_ARGUMENT, "too few");
  assert_fails(conch_shared_memory_open(key_of(made), 2, UINT64_MAX, &refused),
               CONCH_INVALID_ARGUMENT, "too few");
  assert_fails(conch_shared_memory_open(CONCH_TEXT("/a/b"), 0, 0, &refused), CONCH_INVALID_ARGUMENT,
               "not a shared");
  conch_shared_memory_unlink(made);
  assert_fails(conch_shared_memory_open(key_of(made), 0, 1, &refused), CONCH_NOT_FOUND,
               "Unable to open");

  ((char *)made->host)[5003] = 'x';
  assert_int_equal(((char *)opened->host)[2], 'x');
  assert_false(conch_shared_memory_is_abandoned(opened));
  conch_buffer_release(made);
  assert_true(conch_shared_memory_is_abandoned(opened));
  assert_false(conch_shared_memory_is_broken(opened));
  conch_buffer_release(opened);
}

// It leaves the key behind, and that in `out_key`.
static void make_and_die(char out_key[CONCH_SHARED_KEY_ROOM]) {
  int ends[2];
  require(pipe(ends) == 0);
  if (!fork()) {
    conch_buffer *made;
    _exit(conch_shared_memory_create(SIZE, &made) ||
          write(ends[1], key_of(made).data, key_of(made).size + 1) < 0);
  }
  close(ends[1]);
  require(wait(NULL) > 0 && read(ends[0], out_key, CONCH_SHARED_KEY_ROOM) > 0);
  close(ends[0]);
}

// First, since a process looks for orphans only when it makes its first region.
TEST(a_dead_makers_region_is_abandoned_and_later_removed) {
  char key[CONCH_SHARED_KEY_ROOM];
  make_and_die(key);
  conch_buffer *opened, *made;
  assert_ok(conch_shared_memory_open(conch_text_of(key), 0, SIZE, &opened));
  assert_true(conch_shared_memory_is_abandoned(opened));
  conch_buffer_release(opened);

  int file = shm_open(key, O_RDWR, 0);
  require(file >= 0 && futimens(file, (struct timespec[]){{1}, {1}}) == 0);
  close(file);
  assert_ok(conch_shared_memory_create(SIZE, &made));
  conch_buffer_release(made);
  assert_int_equal(shm_unlink(key), -1);
}

TEST(a_region_that_cannot_be_reserved_is_an_error_at_once) {
  conch_buffer *made;
  assert_fails(conch_shared_memory_create((size_t)1 << 60, &made), CONCH_RESOURCE_EXHAUSTED,
               "cannot reserve");
}

TEST(a_shrunk_region_reads_as_zeros_and_is_broken) {
  conch_buffer *made, *opened;
  assert_ok(conch_shared_memory_create(SIZE, &made));
  memset(made->host, 1, SIZE);
  assert_ok(conch_shared_memory_open(key_of(made), 0, SIZE, &opened));
  shrink(made);
  assert_int_equal(((volatile char *)opened->host)[SIZE - 1], 0);
  assert_true(conch_shared_memory_is_broken(opened));
  conch_buffer_release(opened);
  conch_buffer_release(made);
}

static void leave_with_7(int number) {
  (void)number;
  _exit(7);
}

// The maker's own mapping has no guard.
static int fate_of_a_fault_elsewhere(void (*handler)(int)) {
  conch_buffer *made, *opened;
  assert_ok(conch_shared_memory_create(SIZE, &made));
  pid_t child = fork();
  if (child == 0) {
    signal(SIGBUS, handler);
    if (conch_shared_memory_open(key_of(made), 0, SIZE, &opened)) _exit(1);
    shrink(made);
    _exit(*(volatile char *)made->host);
  }
  int fate;
  assert_int_equal(waitpid(child, &fate, 0), child);
  conch_buffer_release(made);
  return fate;
}

TEST(other_faults_go_where_they_went_before) {
  int fate = fate_of_a_fault_elsewhere(SIG_DFL);
  assert_true(WIFSIGNALED(fate) && WTERMSIG(fate) == SIGBUS);
  fate = fate_of_a_fault_elsewhere(leave_with_7);
  assert_true(WIFEXITED(fate) && WEXITSTATUS(fate) == 7);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_dead_makers_region_is_abandoned_and_later_removed),
      cmocka_unit_test(both_sides_see_the_same_bytes_until_the_maker_goes),
      cmocka_unit_test(a_region_that_cannot_be_reserved_is_an_error_at_once),
      cmocka_unit_test(a_shrunk_region_reads_as_zeros_and_is_broken),
      cmocka_unit_test(other_faults_go_where_they_went_before),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
