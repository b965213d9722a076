#include "codec/hostile.h"

#include "support/test.h"

static char *copy_exactly(const char *data, size_t size) {
  char *copy = malloc(size + (size == 0));
  require(copy);
  return memcpy(copy, data, size);
}

void for_each_prefix(conch_text sample, void (*read)(conch_text damaged)) {
  for (size_t size = 0; size < sample.size; size++) {
    char *copy = copy_exactly(sample.data, size);
    read((conch_text){copy, size});
    free(copy);
  }
}

void for_each_mutation(conch_text sample, int rounds, void (*read)(conch_text damaged)) {
  uint64_t seed = sample.size;
  for (int round = 0; round < rounds; round++) {
    char *copy = copy_exactly(sample.data, sample.size);
    for (int change = 0; change <= round % 3; change++) {
      // The sample's own bytes are the ones most likely to mean something.
      uint64_t choice = test_random(&seed);
      char byte = choice % 2 ? sample.data[choice / 2 % sample.size] : (char)(choice >> 8);
      copy[test_random(&seed) % sample.size] = byte;
    }
    read((conch_text){copy, sample.size});
    free(copy);
  }
}
