#define CONCH_LINK_KERNEL conch_link_plain
#include "backends/forest/link_kernel.h"

conch_link_kernel *conch_link_choose_kernel(conch_cpu_level level) {
#if defined(__x86_64__)
  if (level >= CONCH_CPU_AVX512) return conch_link_avx512;
  if (level >= CONCH_CPU_AVX2) return conch_link_avx2;
#else
  (void)level;
#endif
  return conch_link_plain;
}
