#include "base/join.h"

#include <stdatomic.h>

typedef struct strand {
  conch_fence_waiter waiter;
  conch_join *join;
  conch_fence *fence;
} strand;

struct conch_join {
  conch_fence *joint;
  atomic_size_t pending;  // the strands, and the end
  _Atomic(conch_status) failure;
  size_t count;
  strand strands[];
};

conch_join *conch_join_create(size_t most, conch_arena *arena) {
  conch_join *join = conch_arena_calloc(arena, 1, sizeof(*join) + most * sizeof(strand));
  if (!join || !(join->joint = conch_fence_create())) return NULL;
  atomic_init(&join->pending, 1);
  return join;
}

static void arrive(conch_join *join, conch_status status) {
  conch_status none = CONCH_OK;
  if (status && !atomic_compare_exchange_strong(&join->failure, &none, status))
    conch_status_free(status);
  if (atomic_fetch_sub(&join->pending, 1) != 1) return;
  conch_fence *joint = join->joint;  // a waiter may free the arena
  conch_fence_signal(joint, atomic_load(&join->failure));
  conch_fence_release(joint);
}

static void strand_passed(conch_fence_waiter *waiter, conch_status status) {
  strand *self = CONCH_CONTAINER_OF(waiter, strand, waiter);
  conch_fence_release(self->fence);
  arrive(self->join, status);
}

void conch_join_add(conch_join *join, conch_fence *fence) {
  strand *self = &join->strands[join->count++];
  *self = (strand){{strand_passed}, join, fence};
  atomic_fetch_add(&join->pending, 1);
  conch_status status;
  if (conch_fence_passed(fence, &self->waiter, &status)) strand_passed(&self->waiter, status);
}

conch_fence *conch_join_end(conch_join *join, conch_status status) {
  conch_fence *joint = conch_fence_retain(join->joint);
  arrive(join, status);
  return joint;
}
