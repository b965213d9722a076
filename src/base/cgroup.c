#include "base/cgroup.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/text.h"

// Leaves `text` empty if the file cannot be read.
static void read_small_file(const char *path, char *text, size_t capacity) {
  FILE *file = fopen(path, "re");
  text[file ? fread(text, 1, capacity - 1, file) : 0] = '\0';
  if (file) fclose(file);
}

// The first or second number in a group's file; not positive for "max" or a missing file.
static long long read_number(const char *mount, conch_text group, const char *name, bool second) {
  char path[PATH_MAX], text[64], *rest;
  snprintf(path, sizeof(path), "%s%.*s/%s", mount, (int)group.size, group.data, name);
  read_small_file(path, text, sizeof(text));
  long long first = strtoll(text, &rest, 10);
  return second ? strtoll(rest, NULL, 10) : first;
}

static size_t limit_of_group(conch_resource resource, const char *mount, conch_text group,
                             bool version_2) {
  if (resource == CONCH_RESOURCE_MEMORY) {
    long long bytes =
        read_number(mount, group, version_2 ? "memory.max" : "memory.limit_in_bytes", false);
    return bytes > 0 ? (size_t)bytes : SIZE_MAX;
  }
  long long quota = read_number(mount, group, version_2 ? "cpu.max" : "cpu.cfs_quota_us", false);
  long long period =
      read_number(mount, group, version_2 ? "cpu.max" : "cpu.cfs_period_us", version_2);
  return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

// A parent's limit binds its children, and a container may see only an ancestor of its own path.
static size_t limit_of_ancestry(conch_resource resource, const char *mount, conch_text group,
                                bool version_2) {
  size_t tightest = SIZE_MAX;
  for (;;) {
    size_t limit = limit_of_group(resource, mount, group, version_2);
    tightest = CONCH_MIN(tightest, limit);
    if (!group.size) return tightest;
    group.size--;
    while (group.size && group.data[group.size] != '/') group.size--;
  }
}

size_t conch_cgroup_limit_in(conch_resource resource, const char *memberships, const char *mount) {
  const char *controller = resource == CONCH_RESOURCE_MEMORY ? "memory" : "cpu";
  char version_1_mount[256];
  snprintf(version_1_mount, sizeof(version_1_mount), "%s/%s", mount, controller);
  size_t tightest = SIZE_MAX;
  for (conch_text lines = conch_text_of(memberships); lines.size;) {
    conch_text group = conch_text_cut(&lines, '\n');
    conch_text_cut(&group, ':');
    conch_text controllers = conch_text_cut(&group, ':');
    size_t limit = controllers.size ? SIZE_MAX : limit_of_ancestry(resource, mount, group, true);
    while (controllers.size) {
      if (conch_text_is(conch_text_cut(&controllers, ','), controller)) {
        limit = limit_of_ancestry(resource, version_1_mount, group, false);
      }
    }
    tightest = CONCH_MIN(tightest, limit);
  }
  return tightest;
}

size_t conch_cgroup_limit(conch_resource resource) {
  char memberships[4096];
  read_small_file("/proc/self/cgroup", memberships, sizeof(memberships));
  return conch_cgroup_limit_in(resource, memberships, "/sys/fs/cgroup");
}

size_t conch_memory_allowance(void) {
  size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  size_t limit = conch_cgroup_limit(CONCH_RESOURCE_MEMORY);
  return CONCH_MIN(physical, limit);
}
