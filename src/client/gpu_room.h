// One tensor of a batch, for all its items, in a GPU's memory. A server that can map the memory
// uses it there. For any other, and for the fallback, the values pass through a mirror on the host,
// whose addresses stand for the GPU's in the rest of the client.
#pragma once

#include "client/client.h"
#include "device/cuda/ipc.h"
#include "protocol/client_infer.h"
#include "tensor/shared_memory.h"

// Zeroed, it is empty.
typedef struct conch_gpu_room {
  // Until the batch's reset.
  const int64_t *shape;  // of one item; NULL while the room is not in use
  size_t size;
  bool mirrored;  // the mirror has what the GPU has

  conch_device gpu;
  conch_buffer *memory, *mirror;
  char handle[CONCH_CUDA_HANDLE_SIZE];
  bool distrusted;  // a server may still write to it

  char name[CONCH_SHARED_KEY_ROOM];
  conch_remote *remote;   // that has registered it, if any
  uint64_t acquaintance;  // under which it was last offered
} conch_gpu_room;

// Gives the address on the GPU. The memory is kept for the next event if it is large enough.
conch_status conch_gpu_room_take(conch_gpu_room *room, conch_client *client, size_t size,
                                 void **out_values);
void conch_gpu_room_clear(conch_gpu_room *room, conch_client *client);

static inline bool conch_gpu_room_holds(const conch_gpu_room *room, const void *values) {
  return room->shape && (uintptr_t)values - (uintptr_t)room->mirror->host < room->size;
}

// Where the current server finds the values at this address of the mirror; no region if it cannot.
// With the client's lock held.
conch_client_span conch_gpu_room_locate(conch_gpu_room *room, conch_client *client,
                                        const void *values, size_t size);

// These wait. The first fills the mirror, if the room is in use, and the second copies part of
// the mirror to the GPU.
conch_status conch_gpu_room_fetch(conch_gpu_room *room);
conch_status conch_gpu_room_write(conch_gpu_room *room, size_t start, size_t size);
