// random_tool DISTRIBUTION COUNT [PARAMETER]: writes that many draws as raw doubles.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "detector/simulate/random.h"

static double draw(const char *name, float parameter, uint64_t index, conch_random *random) {
  if (!strcmp(name, "first-of-event")) *random = conch_random_start(7, index, CONCH_STREAM_ECAL);
  if (!strcmp(name, "first-of-seed")) *random = conch_random_start(index, 7, CONCH_STREAM_ECAL);
  if (!strcmp(name, "normal")) return conch_random_normal(random);
  if (!strcmp(name, "exponential")) return conch_random_exponential(random);
  if (!strcmp(name, "poisson")) return conch_random_poisson(random, parameter);
  if (!strcmp(name, "subset")) return conch_random_subset(random, 9, parameter);
  return conch_random_uniform(random);
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  conch_random random = conch_random_start(1, 1, CONCH_STREAM_PARTICLES);
  float parameter = argc > 3 ? strtof(argv[3], NULL) : 0;
  for (uint64_t i = 0, count = strtoull(argv[2], NULL, 10); i < count; i++) {
    double value = draw(argv[1], parameter, i, &random);
    if (!fwrite(&value, sizeof(value), 1, stdout)) return 1;
  }
  return 0;
}
