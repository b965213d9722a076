// What this machine's processor can do, and how much of it the process may use.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

// Each level includes those before it. A file named *_avx2.c, *_avx512.c or *_avx512vbmi.c is
// compiled for that level (cmake/layers.cmake) and may be entered only at or above it.
typedef enum conch_cpu_level {
  CONCH_CPU_PLAIN,
  CONCH_CPU_AVX2,        // with FMA, BMI2 and F16C
  CONCH_CPU_AVX512,      // F, BW, DQ and VL: Skylake and later
  CONCH_CPU_AVX512VBMI,  // with VBMI2 and GFNI: Ice Lake, Zen 4 and later
} conch_cpu_level;

conch_cpu_level conch_cpu_detect_level(void);
// AVX-512's 8-bit dot products, which came between its two levels. A file named *_avx512vnni.c
// needs these and CONCH_CPU_AVX512.
bool conch_cpu_has_vnni(void);
// The detected level, capped by CONCH_CPU. Fails if that variable names no level.
conch_status conch_cpu_choose_level(conch_cpu_level *out_level);
// "plain", "avx2" or "avx512"; users see both kinds of AVX-512 as one level.
const char *conch_cpu_level_name(conch_cpu_level level);

// The cores that the affinity mask and the cgroup's quota allow, at least 1.
size_t conch_cpu_count(void);

// For spin loops.
static inline void conch_cpu_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}
