#define LANES_OF_DOUBLES
#include "backends/forest/link.h"

#include "backends/forest/link_rows.h"

void conch_link_plain(const conch_link_function *link, void *values, size_t rows) {
  conch_link_rows(link, values, rows);
}

conch_link_kernel *conch_link_choose_kernel(conch_cpu_level level) {
#if defined(__x86_64__)
  if (level >= CONCH_CPU_AVX512) return conch_link_avx512;
  if (level >= CONCH_CPU_AVX2) return conch_link_avx2;
#else
  (void)level;
#endif
  return conch_link_plain;
}
