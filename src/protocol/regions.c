#include "protocol/regions.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/timer.h"
#include "device/cuda/ipc.h"
#include "tensor/shared_memory.h"

#define SWEEP_INTERVAL (500 * CONCH_MILLISECOND)
enum { LONGEST_NAME = 1024 };

typedef struct registration {
  conch_region_facts facts;  // its texts share one allocation, at `name`
  conch_buffer *region;
} registration;

struct conch_regions {
  pthread_rwlock_t lock;
  registration *all;  // by name
  size_t count, capacity;
  conch_timers *timers;
  conch_timer sweep;
  bool sweep_is_set;
};

static void forget(registration *entry) {
  conch_buffer_release(entry->region);
  conch_free((char *)entry->facts.name.data);
}

static void set_sweep(conch_regions *regions) {
  if (regions->sweep_is_set || !regions->count) return;
  conch_status status =
      conch_timer_set(regions->timers, &regions->sweep, conch_now() + SWEEP_INTERVAL);
  regions->sweep_is_set = !status;  // if not, the next registration tries again
  conch_status_free(status);
}

static void drop_abandoned(conch_timer *timer) {
  conch_regions *regions = CONCH_CONTAINER_OF(timer, conch_regions, sweep);
  pthread_rwlock_wrlock(&regions->lock);
  size_t kept = 0;
  for (size_t i = 0; i < regions->count; i++) {
    if (regions->all[i].facts.kind == CONCH_REGION_SYSTEM &&
        conch_shared_memory_is_abandoned(regions->all[i].region)) {
      forget(&regions->all[i]);
    } else {
      regions->all[kept++] = regions->all[i];
    }
  }
  regions->count = kept;
  regions->sweep_is_set = false;
  set_sweep(regions);
  pthread_rwlock_unlock(&regions->lock);
}

conch_status conch_regions_create(conch_regions **out_regions) {
  conch_regions *regions = conch_calloc(1, sizeof(*regions));
  if (!regions) return conch_out_of_memory();
  conch_status status = conch_timers_create(&regions->timers);
  if (status) {
    conch_free(regions);
    return status;
  }
  pthread_rwlock_init(&regions->lock, NULL);
  regions->sweep.fire = drop_abandoned;
  *out_regions = regions;
  return CONCH_OK;
}

void conch_regions_destroy(conch_regions *regions) {
  if (!regions) return;
  conch_regions_unregister(regions, CONCH_REGION_SYSTEM, (conch_text){0});
  conch_regions_unregister(regions, CONCH_REGION_CUDA, (conch_text){0});
  conch_timer_cancel(regions->timers, &regions->sweep);
  conch_timers_destroy(regions->timers);
  pthread_rwlock_destroy(&regions->lock);
  conch_free(regions->all);
  conch_free(regions);
}

// With the lock held. Says whether the name is there; `out_place` is where it is, or would go.
static bool locate(const conch_regions *regions, conch_text name, size_t *out_place) {
  size_t low = 0, high = regions->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (conch_text_compare(regions->all[middle].facts.name, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *out_place = low;
  return low < regions->count && conch_text_equal(regions->all[low].facts.name, name);
}

static conch_status insert(conch_regions *regions, registration entry) {
  size_t place;
  if (locate(regions, entry.facts.name, &place)) {
    return conch_fail(CONCH_ALREADY_EXISTS, "shared memory region '%.*s' already in manager",
                      CONCH_SHOW(entry.facts.name));
  }
  if (!CONCH_GROW(regions->all, regions->capacity, regions->count + 1))
    return conch_out_of_memory();
  registration *slot = &regions->all[place];
  memmove(slot + 1, slot, (regions->count++ - place) * sizeof(*slot));
  *slot = entry;
  set_sweep(regions);
  return CONCH_OK;
}

static conch_status open_region(const conch_region_facts *facts, conch_buffer **out_region) {
  if (facts->kind == CONCH_REGION_SYSTEM)
    return conch_shared_memory_open(facts->key, facts->offset, facts->byte_size, out_region);
  if (facts->device_id < 0 || facts->device_id > INT32_MAX)
    return conch_invalid("'device_id' is %" PRId64 ", which is no GPU's", facts->device_id);
  conch_device gpu;
  conch_status status = conch_device_open(CONCH_DEVICE_CUDA, (int)facts->device_id, &gpu);
  if (!status) status = conch_cuda_ipc_open(&gpu, facts->key.data, facts->byte_size, out_region);
  return conch_status_wrap(status, "failed to register CUDA shared memory region '%.*s'",
                           CONCH_SHOW(facts->name));
}

conch_status conch_regions_register(conch_regions *regions, const conch_region_facts *facts) {
  conch_text name = facts->name, key = facts->key;
  if (facts->kind == CONCH_REGION_CUDA && key.size != CONCH_CUDA_HANDLE_SIZE) {
    return conch_invalid("'raw_handle' has %zu bytes, but a CUDA IPC handle has %d", key.size,
                         CONCH_CUDA_HANDLE_SIZE);
  }
  if (!name.size || name.size > LONGEST_NAME || !key.size || key.size > LONGEST_NAME) {
    return conch_invalid("a region's name and key must each have from 1 to %d bytes", LONGEST_NAME);
  }
  char *texts = conch_malloc(name.size + key.size);
  if (!texts) return conch_out_of_memory();
  registration entry = {*facts};
  entry.facts.name.data = memcpy(texts, name.data, name.size);
  entry.facts.key.data = memcpy(texts + name.size, key.data, key.size);
  conch_status status = open_region(facts, &entry.region);
  if (!status) {
    pthread_rwlock_wrlock(&regions->lock);
    status = insert(regions, entry);
    pthread_rwlock_unlock(&regions->lock);
  }
  if (status) forget(&entry);
  return status;
}

// With the lock held. The places that `name` stands for.
static void select_range(const conch_regions *regions, conch_text name, size_t *out_first,
                         size_t *out_count) {
  *out_first = 0;
  *out_count = name.size ? locate(regions, name, out_first) : regions->count;
}

void conch_regions_unregister(conch_regions *regions, conch_region_kind kind, conch_text name) {
  pthread_rwlock_wrlock(&regions->lock);
  size_t first, count;
  select_range(regions, name, &first, &count);
  size_t kept = first;
  for (size_t i = first; i < regions->count; i++) {
    if (i < first + count && regions->all[i].facts.kind == kind) {
      forget(&regions->all[i]);
    } else {
      regions->all[kept++] = regions->all[i];
    }
  }
  regions->count = kept;
  pthread_rwlock_unlock(&regions->lock);
}

conch_status conch_regions_unknown(conch_text name) {
  return conch_fail(CONCH_NOT_FOUND, "Unable to find shared memory region: '%.*s'",
                    CONCH_SHOW(name));
}

conch_status conch_regions_list(conch_regions *regions, conch_region_kind kind, conch_text name,
                                conch_arena *arena, conch_region_facts **out_facts,
                                size_t *out_count) {
  pthread_rwlock_rdlock(&regions->lock);
  size_t first, count;
  select_range(regions, name, &first, &count);
  *out_facts = CONCH_ARENA_NEW(arena, conch_region_facts, count);
  *out_count = 0;
  bool copied = *out_facts != NULL;
  for (size_t i = first; copied && i < first + count; i++) {
    conch_region_facts facts = regions->all[i].facts;
    if (facts.kind != kind) continue;
    facts.name = conch_arena_copy_text(arena, facts.name);
    facts.key = conch_arena_copy_text(arena, facts.key);
    copied = facts.name.data && facts.key.data;
    (*out_facts)[(*out_count)++] = facts;
  }
  pthread_rwlock_unlock(&regions->lock);
  if (!copied) return conch_out_of_memory();
  return name.size && !*out_count ? conch_regions_unknown(name) : CONCH_OK;
}

conch_status conch_regions_find(conch_regions *regions, conch_text name,
                                conch_buffer **out_region) {
  pthread_rwlock_rdlock(&regions->lock);
  size_t place;
  *out_region =
      locate(regions, name, &place) ? conch_buffer_retain(regions->all[place].region) : NULL;
  pthread_rwlock_unlock(&regions->lock);
  return *out_region ? CONCH_OK : conch_regions_unknown(name);
}

conch_status conch_regions_forbidden(void) {
  return conch_fail(CONCH_UNSUPPORTED,
                    "shared memory is not allowed for this client; see --allow-client-shm");
}
