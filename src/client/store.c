#include "client/store.h"

#include "base/memory.h"
#include "tensor/shared_memory.h"

enum { REGION_GRAIN = 256 << 10 };

typedef struct conch_store_region {
  struct conch_store_region *older;
  conch_buffer *memory;
  size_t used;
  conch_remote *remote;
  uint64_t acquaintance;  // under which it was registered; 0 once it is distrusted
} region;

static bool is_usable(const region *self, const conch_client *client) {
  return self->acquaintance && self->acquaintance == atomic_load(&client->acquaintance);
}

static conch_status share(conch_remote *remote, size_t size, conch_buffer **out_memory) {
  conch_status status = conch_shared_memory_create(size, out_memory);
  if (status) {
    remote->unshareable_size = size;
    return status;
  }
  conch_text key = conch_text_of(conch_shared_memory_key(*out_memory));
  status = conch_remote_register(remote, &(conch_region_facts){key, key, .byte_size = size});
  conch_shared_memory_unlink(*out_memory);
  if (!status) return CONCH_OK;
  remote->unshareable_size = 0;
  conch_buffer_release(*out_memory);
  return status;
}

// With the lock held.
static region *add_region(conch_store *store, conch_client *client, size_t needed) {
  conch_remote *remote = client->current;
  if (!remote || needed > PTRDIFF_MAX / 4) return NULL;
  const region *outgrown =
      store->regions && is_usable(store->regions, client) ? store->regions : NULL;
  size_t size = conch_round_up(needed + (outgrown ? outgrown->memory->size : 0), REGION_GRAIN);
  if (size >= remote->unshareable_size) return NULL;
  conch_remote_check_idle(remote);
  region *added = remote->acquaintance ? conch_calloc(1, sizeof(*added)) : NULL;
  if (!added) return NULL;
  *added = (region){store->regions, .remote = remote, .acquaintance = remote->acquaintance};
  conch_status status = share(remote, size, &added->memory);
  if (!status) return store->regions = added;
  atomic_store(&client->unshareable_size, remote->unshareable_size);
  CONCH_LOG(&client->logger, WARNING, "%s: no shared memory, so values go by the socket: %s",
            remote->address->url, conch_status_message(status));
  conch_status_free(status);
  conch_free(added);
  return NULL;
}

void *conch_store_take_shared(conch_store *store, conch_client *client, size_t size) {
  if (!conch_client_shares(client, size)) return NULL;
  region *newest = store->regions;
  if (!newest || !is_usable(newest, client) || size > newest->memory->size - newest->used) {
    if (size >= atomic_load(&client->unshareable_size)) return NULL;
    pthread_mutex_lock(&client->mutex);
    newest = add_region(store, client, size);
    pthread_mutex_unlock(&client->mutex);
    if (!newest) return NULL;
  }
  char *values = (char *)newest->memory->host + newest->used;
  newest->used += conch_round_up(size, CONCH_ALIGNMENT);
  return values;
}

void *conch_store_take(conch_store *store, conch_client *client, size_t size) {
  void *values = conch_store_take_shared(store, client, size);
  return values ? values : conch_arena_alloc(&store->arena, size);
}

conch_client_span conch_store_locate(const conch_store *store, const conch_client *client,
                                     const void *values, size_t size) {
  // Triton refuses an empty span at the end of a region.
  for (const region *each = store->regions; each && size; each = each->older) {
    size_t offset = (uintptr_t)values - (uintptr_t)each->memory->host;
    if (offset < each->used && size <= each->used - offset && is_usable(each, client)) {
      return (conch_client_span){conch_shared_memory_key(each->memory), offset, size};
    }
  }
  return (conch_client_span){0};
}

void conch_store_distrust(conch_store *store) {
  for (region *each = store->regions; each; each = each->older) each->acquaintance = 0;
}

static void drop_regions(region **first, conch_client *client) {
  for (region *each; (each = *first);) {
    *first = each->older;
    pthread_mutex_lock(&client->mutex);
    conch_remote_unregister(each->remote, CONCH_REGION_SYSTEM,
                            conch_shared_memory_key(each->memory));
    pthread_mutex_unlock(&client->mutex);
    conch_buffer_release(each->memory);
    conch_free(each);
  }
}

void conch_store_reset(conch_store *store, conch_client *client) {
  region *kept = store->regions && is_usable(store->regions, client) ? store->regions : NULL;
  if (kept) kept->used = 0;
  drop_regions(kept ? &kept->older : &store->regions, client);
  conch_arena_clear(&store->arena);
}

void conch_store_clear(conch_store *store, conch_client *client) {
  conch_store_distrust(store);
  conch_store_reset(store, client);
}
