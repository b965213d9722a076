#include "base/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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

// Leaves `text` empty if the file cannot be read.
static void read_small_file(const char *path, char *text, size_t capacity) {
  FILE *file = fopen(path, "re");
  text[file ? fread(text, 1, capacity - 1, file) : 0] = '\0';
  if (file) fclose(file);
}

static void read_setting(const char *mount, conch_text group, const char *name, char text[64]) {
  char path[PATH_MAX];
  snprintf(path, sizeof(path), "%s%.*s/%s", mount, (int)group.size, group.data, name);
  read_small_file(path, text, 64);
}

static size_t quota_of_group(const char *mount, conch_text group, bool version_2) {
  char text[64];
  char *period_text = text;
  read_setting(mount, group, version_2 ? "cpu.max" : "cpu.cfs_quota_us", text);
  long long quota = strtoll(text, version_2 ? &period_text : NULL, 10);
  if (!version_2) read_setting(mount, group, "cpu.cfs_period_us", text);
  long long period = strtoll(period_text, NULL, 10);
  return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

// A parent's quota binds its children, and a container may see only an ancestor of its own path.
static size_t quota_of_ancestry(const char *mount, conch_text group, bool version_2) {
  size_t cores = SIZE_MAX;
  for (;;) {
    size_t allowed = quota_of_group(mount, group, version_2);
    cores = CONCH_MIN(cores, allowed);
    if (!group.size) return cores;
    do group.size--;
    while (group.size && group.data[group.size] != '/');
  }
}

size_t conch_cpu_quota(const char *memberships, const char *mount) {
  char version_1_mount[256];
  snprintf(version_1_mount, sizeof(version_1_mount), "%s/cpu", mount);
  size_t cores = SIZE_MAX;
  for (conch_text lines = conch_text_of(memberships); lines.size;) {
    conch_text group = conch_text_cut(&lines, '\n');
    conch_text_cut(&group, ':');
    conch_text controllers = conch_text_cut(&group, ':');
    size_t allowed = controllers.size ? SIZE_MAX : quota_of_ancestry(mount, group, true);
    while (controllers.size) {
      if (conch_text_is(conch_text_cut(&controllers, ','), "cpu")) {
        allowed = quota_of_ancestry(version_1_mount, group, false);
      }
    }
    cores = CONCH_MIN(cores, allowed);
  }
  return cores;
}

size_t conch_cpu_count(void) {
  cpu_set_t allowed;
  long cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
  char memberships[4096];
  read_small_file("/proc/self/cgroup", memberships, sizeof(memberships));
  size_t quota = conch_cpu_quota(memberships, "/sys/fs/cgroup");
  return cores < 1 ? 1 : CONCH_MIN((size_t)cores, quota);
}
