// Linked in place of conch_cpu_has_vnni where the kernels are emulated.
#include <stdbool.h>

bool __wrap_conch_cpu_has_vnni(void);  // NOLINT(bugprone-reserved-identifier)

bool __wrap_conch_cpu_has_vnni(void) {  // NOLINT(bugprone-reserved-identifier)
  return true;
}
