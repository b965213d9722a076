// One fence for several: it passes once all of them have, with the first error among them.
#pragma once

#include "base/arena.h"
#include "base/fence.h"

typedef struct conch_join conch_join;

// With room for `most` fences, so that adding one cannot fail. `arena` must last until the joint
// fence has passed. NULL without memory.
CONCH_MUST_USE conch_join *conch_join_create(size_t most, conch_arena *arena);
// Takes the reference to `fence`, which may be NULL.
void conch_join_add(conch_join *join, conch_fence *fence);
// Exactly once. Takes `status`, as one more error to carry, and gives the fence, to be released.
conch_fence *conch_join_end(conch_join *join, conch_status status);
