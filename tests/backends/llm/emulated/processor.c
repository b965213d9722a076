// With emulated kernels the processor has AVX-512, and VNNI too if WITH_VNNI is set.
#include <stdlib.h>

#include "base/cpu.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
__typeof__(conch_cpu_has_vnni) __wrap_conch_cpu_has_vnni;
__typeof__(conch_cpu_choose_level) __wrap_conch_cpu_choose_level;

bool __wrap_conch_cpu_has_vnni(void) {
  return getenv("WITH_VNNI");
}

conch_status __wrap_conch_cpu_choose_level(conch_cpu_level *out_level) {
  *out_level = CONCH_CPU_AVX512;
  return CONCH_OK;
}
// NOLINTEND(bugprone-reserved-identifier)
