// Linked into a copy of the program, adds up the CPU time of each kernel file and prints the
// seconds at the end. It is for one thread. The linker sends every launch through here.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "device/queue.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
__typeof__(conch_enqueue_launch) __real_conch_enqueue_launch, __wrap_conch_enqueue_launch;

static struct {
  const conch_program *program;
  double seconds;
} stages[32];

static double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void __wrap_conch_enqueue_launch(conch_device_queue *queue, conch_kernel *kernel, conch_grid grid,
                                 const conch_argument *arguments, size_t argument_count) {
  // Sums, sorts and limits count towards the stage that they serve.
  static size_t stage;
  const conch_program *program = kernel->program;
  if (strcmp(program->name, "primitives") != 0 && strcmp(program->name, "track_lists") != 0) {
    for (stage = 0; stages[stage].program && stages[stage].program != program;) stage++;
    stages[stage].program = program;
  }
  double start = thread_seconds();
  __real_conch_enqueue_launch(queue, kernel, grid, arguments, argument_count);
  stages[stage].seconds += thread_seconds() - start;
}
// NOLINTEND(bugprone-reserved-identifier)

__attribute__((destructor)) static void print_stages(void) {
  for (size_t i = 0; stages[i].program; i++)
    printf("%s %.9f\n", stages[i].program->name, stages[i].seconds);
}
