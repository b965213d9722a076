#include "device/mocks/faults.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
  char function[64];
  long successes;
  int error;
  atomic_long calls;
} faults[8];
static size_t fault_count;
static const char *switch_file;

// MOCK_FAULTS is a list of FUNCTION:SUCCESSES:ERROR, with spaces between.
static void read_faults(void) {
  const char *rest = getenv("MOCK_FAULTS") ?: "";
  int used;
  while (fault_count < sizeof(faults) / sizeof(*faults) &&
         sscanf(rest, " %63[^:]:%ld:%d%n", faults[fault_count].function,
                &faults[fault_count].successes, &faults[fault_count].error, &used) == 3) {
    rest += used;
    fault_count++;
  }
  switch_file = getenv("MOCK_FAULTS_WHILE");
}

int mock_fault(const char *function) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_faults);
  for (size_t i = 0; i < fault_count; i++) {
    if (strcmp(faults[i].function, function) != 0) continue;
    if (switch_file && access(switch_file, F_OK) != 0) return 0;
    if (faults[i].calls++ >= faults[i].successes) return faults[i].error;
  }
  return 0;
}
