// Cores, SIMD levels, files and log lines.
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/cpu.h"
#include "base/file.h"
#include "base/log.h"
#include "support/scratch.h"
#include "support/test.h"

TEST(the_tightest_cgroup_quota_counts) {
  scratch *files = scratch_create();
  assert_int_equal(conch_cgroup_limit_in(CONCH_RESOURCE_CORES, "0::/pod/job\n", files->folder),
                   SIZE_MAX);
  scratch_write(files, "pod/job/cpu.max", "max 100000\n");
  assert_int_equal(conch_cgroup_limit_in(CONCH_RESOURCE_CORES, "0::/pod/job\n", files->folder),
                   SIZE_MAX);
  scratch_write(files, "pod/cpu.max", "250000 100000\n");
  assert_int_equal(conch_cgroup_limit_in(CONCH_RESOURCE_CORES, "0::/pod/job\n", files->folder), 3);

  scratch_write(files, "pod/memory.max", "4096\n");
  assert_int_equal(conch_cgroup_limit_in(CONCH_RESOURCE_MEMORY, "0::/pod/job\n", files->folder),
                   4096);

  // Version 1, in a container that sees its own group as the root.
  const char *memberships = "5:cpuset:/\n4:cpuacct,cpu:/docker/abc\n";
  scratch_write(files, "cpu/cpu.cfs_period_us", "100000\n");
  scratch_write(files, "cpu/cpu.cfs_quota_us", "-1\n");
  assert_int_equal(conch_cgroup_limit_in(CONCH_RESOURCE_CORES, memberships, files->folder),
                   SIZE_MAX);
  scratch_write(files, "cpu/cpu.cfs_quota_us", "50000\n");
  assert_int_equal(conch_cgroup_limit_in(CONCH_RESOURCE_CORES, memberships, files->folder), 1);
  scratch_destroy(files);
}

TEST(affinity_limits_the_cores) {
  cpu_set_t all, one;
  assert_int_equal(sched_getaffinity(0, sizeof(all), &all), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
  assert_int_equal(conch_cpu_count(), 1);
  sched_setaffinity(0, sizeof(all), &all);
}

TEST(the_environment_can_only_lower_the_level) {
  conch_cpu_level level;
  setenv("CONCH_CPU", "plain", 1);
  assert_ok(conch_cpu_choose_level(&level));
  assert_int_equal(level, CONCH_CPU_PLAIN);
  setenv("CONCH_CPU", "AVX512", 1);
  assert_ok(conch_cpu_choose_level(&level));
  assert_int_equal(level, conch_cpu_detect_level());
  setenv("CONCH_CPU", "avx3", 1);
  assert_fails(conch_cpu_choose_level(&level), CONCH_INVALID_ARGUMENT, "CONCH_CPU is 'avx3'");
  unsetenv("CONCH_CPU");
}

TEST(only_regular_files_within_the_limit_are_read) {
  scratch *files = scratch_create();
  const char *path = scratch_write(files, "five", "12345"), *fifo = scratch_path(files, "fifo");
  conch_text content;
  assert_ok(conch_file_read(path, 5, &content));
  assert_string_equal(content.data, "12345");
  conch_file_free(content);
  assert_fails(conch_file_read(path, 4, &content), CONCH_INVALID_ARGUMENT, "five: has 5 bytes");
  assert_fails(conch_file_read(files->folder, 9, &content), CONCH_INVALID_ARGUMENT, "is a folder");
  assert_int_equal(mkfifo(fifo, 0600), 0);
  assert_fails(conch_file_read(fifo, 9, &content), CONCH_INVALID_ARGUMENT, "not a regular file");
  scratch_destroy(files);
}

static void keep(void *context, conch_log_level level, const char *file, int line,
                 const char *message) {
  (void)level, (void)line;
  snprintf(context, 100, "%s %s", file, message);
}

TEST(users_text_cannot_forge_a_log_line) {
  char line[100] = "";
  conch_logger logger = {keep, line, CONCH_LOG_WARNING};
  CONCH_LOG(&logger, WARNING, "model '%s'", "a\nI0409 \x1b[2J");
  CONCH_LOG(&logger, INFO, "too detailed");
  assert_string_equal(line, "system_test.c model 'a\\x0aI0409 \\x1b[2J'");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_tightest_cgroup_quota_counts),
      cmocka_unit_test(affinity_limits_the_cores),
      cmocka_unit_test(the_environment_can_only_lower_the_level),
      cmocka_unit_test(only_regular_files_within_the_limit_are_read),
      cmocka_unit_test(users_text_cannot_forge_a_log_line),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
