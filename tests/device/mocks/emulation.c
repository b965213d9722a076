// Linked with the emulated kernels, which any processor can run.
#include "support/devices.h"

conch_cpu_level test_highest_level(void) {
  return CONCH_CPU_AVX512;
}
