// The shared memory that clients have registered, by name. Thread-safe. A region that is in use
// stays mapped until its requests end, whatever happens to its name.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "tensor/buffer.h"

typedef struct conch_regions conch_regions;

// Both kinds share one space of names.
typedef enum conch_region_kind { CONCH_REGION_SYSTEM, CONCH_REGION_CUDA } conch_region_kind;

typedef struct conch_region_facts {
  conch_text name;
  conch_text key;  // for CUDA, the bytes of the IPC handle
  uint64_t offset, byte_size;
  conch_region_kind kind;
  int64_t device_id;
} conch_region_facts;

conch_status conch_regions_create(conch_regions **out_regions);
void conch_regions_destroy(conch_regions *regions);

CONCH_FAILURE conch_status conch_regions_forbidden(void);
CONCH_FAILURE conch_status conch_regions_unknown(conch_text name);

// A system region made by conch's client is dropped within a second of that client's death. The
// first CUDA region may take seconds, since it opens the GPU.
conch_status conch_regions_register(conch_regions *regions, const conch_region_facts *facts);
// An empty name means all of the kind, and an unknown one is no error.
void conch_regions_unregister(conch_regions *regions, conch_region_kind kind, conch_text name);

// A snapshot in `arena`, by name; of one region if `name` is not empty.
conch_status conch_regions_list(conch_regions *regions, conch_region_kind kind, conch_text name,
                                conch_arena *arena, conch_region_facts **out_facts,
                                size_t *out_count);
// To be released.
conch_status conch_regions_find(conch_regions *regions, conch_text name, conch_buffer **out_region);
