// Memory for a batch's values. Large tensors are placed in a region that the current server has
// registered, so that they need not travel; the others, and all if that fails, lie in the heap.
//
// A region is registered as soon as it is made, and its key is then removed, so nothing is left
// behind whichever side dies. The key is random: a server that can open it sees the same memory.
#pragma once

#include "client/client.h"
#include "protocol/client_infer.h"

// Zeroed, it is empty.
typedef struct conch_store {
  conch_arena arena;
  struct conch_store_region *regions;  // newest and largest first
} conch_store;

// Whether values of that size would be worth placing in shared memory.
static inline bool conch_client_shares(conch_client *client, size_t size) {
  return size && size >= client->settings->shared_memory_threshold && client->acquaintance;
}

// Uninitialised, and aligned for any type. The first is NULL without memory, and the second
// whenever the values cannot be shared.
CONCH_MUST_USE void *conch_store_take(conch_store *store, conch_client *client, size_t size);
CONCH_MUST_USE void *conch_store_take_shared(conch_store *store, conch_client *client, size_t size);

// Where the current server finds these values; no region if it does not.
conch_client_span conch_store_locate(const conch_store *store, const conch_client *client,
                                     const void *values, size_t size);

// The server may have lost the regions, or may still write to them: they stay readable until the
// reset, but are not offered to it again.
void conch_store_distrust(conch_store *store);

// Frees all that was taken. The first keeps the largest region for reuse.
void conch_store_reset(conch_store *store, conch_client *client);
void conch_store_clear(conch_store *store, conch_client *client);
