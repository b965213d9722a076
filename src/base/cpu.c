#include "base/cpu.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/text.h"

conch_cpu_level conch_cpu_detect_level(void) {
#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
  __builtin_cpu_init();
  // Every processor with AVX2 and FMA has F16C, which older compilers cannot ask about.
  if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))) {
    return CONCH_CPU_PLAIN;
  }
  if (!(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))) {
    return CONCH_CPU_AVX2;
  }
  if (!(HAS("avx512vbmi") && HAS("avx512vbmi2") && HAS("gfni"))) return CONCH_CPU_AVX512;
  return CONCH_CPU_AVX512VBMI;
#undef HAS
#else
  return CONCH_CPU_PLAIN;
#endif
}

bool conch_cpu_has_vnni(void) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

const char *conch_cpu_level_name(conch_cpu_level level) {
  static const char *const names[] = {"plain", "avx2", "avx512", "avx512"};
  return names[level];
}

conch_status conch_cpu_choose_level(conch_cpu_level *out_level) {
  *out_level = conch_cpu_detect_level();
  conch_text cap = conch_text_of(getenv("CONCH_CPU"));
  if (!cap.size) return CONCH_OK;
  for (int level = CONCH_CPU_AVX512VBMI; level >= CONCH_CPU_PLAIN; level--) {
    if (conch_text_is_caseless(cap, conch_cpu_level_name(level))) {
      if (level < (int)*out_level) *out_level = level;
      return CONCH_OK;
    }
  }
  return conch_invalid("CONCH_CPU is '%.*s'; expected plain, avx2 or avx512", CONCH_SHOW(cap));
}

size_t conch_cpu_count(void) {
  cpu_set_t allowed;
  long cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
  size_t quota = conch_cgroup_limit(CONCH_RESOURCE_CORES);
  return cores < 1 ? 1 : CONCH_MIN((size_t)cores, quota);
}
