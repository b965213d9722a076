// In conch-emulated, kernels run at the level that CONCH_CPU names even if the processor lacks it.
#include <stdlib.h>

#include "device/queue.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
__typeof__(conch_device_queue_begin) __real_conch_device_queue_begin,
    __wrap_conch_device_queue_begin;

conch_status __wrap_conch_device_queue_begin(const conch_device *device,
                                             conch_device_queue **out_queue) {
  conch_device raised = *device;
  for (conch_cpu_level level = CONCH_CPU_PLAIN; level <= CONCH_CPU_AVX512; level++) {
    if (conch_text_is(conch_text_of(getenv("CONCH_CPU")), conch_cpu_level_name(level)))
      raised.cpu_level = level;
  }
  return __real_conch_device_queue_begin(&raised, out_queue);
}
// NOLINTEND(bugprone-reserved-identifier)
