// The limits that control groups, of version 1 or 2, put on a process.
#pragma once

#include <stddef.h>

typedef enum conch_resource {
  CONCH_RESOURCE_CORES,   // a quota, rounded up
  CONCH_RESOURCE_MEMORY,  // in bytes
} conch_resource;

// For this process. SIZE_MAX if there is none.
size_t conch_cgroup_limit(conch_resource resource);
// The same, given the text of /proc/self/cgroup and where the groups are mounted.
size_t conch_cgroup_limit_in(conch_resource resource, const char *memberships, const char *mount);

// The machine's memory, or the limit on it if that is less.
size_t conch_memory_allowance(void);
