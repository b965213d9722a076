// A result that arrives later: the end of a device's work, of a copy, or of a sub-request.
// Counted and thread-safe.
#pragma once

#include <stdbool.h>

#include "base/status.h"

typedef struct conch_fence conch_fence;

// Lives in its owner's memory until `reached` is called.
typedef struct conch_fence_waiter {
  // Takes `status`, a copy of the fence's.
  void (*reached)(struct conch_fence_waiter *waiter, conch_status status);
  struct conch_fence_waiter *next;
} conch_fence_waiter;

// NULL without memory.
CONCH_MUST_USE conch_fence *conch_fence_create(void);
conch_fence *conch_fence_retain(conch_fence *fence);
void conch_fence_release(conch_fence *fence);

// Exactly once, by a holder of a reference. Takes `status`, and calls the waiters in order.
void conch_fence_signal(conch_fence *fence, conch_status status);
// Whether the fence is signalled or NULL; `out_status` is then a copy of its status. If not, the
// waiter will be called on the signalling thread.
bool conch_fence_passed(conch_fence *fence, conch_fence_waiter *waiter, conch_status *out_status);
// Blocks until then, and returns that copy. Never for an I/O thread, nor from a waiter.
conch_status conch_fence_wait(conch_fence *fence);
