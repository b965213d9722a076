// The models that a load has copied for its own use, as a trigger does its producers, or has looked
// for in vain. They tell when it is due to be loaded again.
#pragma once

#include "base/arena.h"
#include "engine/stamp.h"

typedef struct conch_need {
  conch_text name;
  conch_stamp stamp;  // of its folder, before it was read
} conch_need;

// Zeroed, it is empty. conch_arena_clear frees it.
typedef struct conch_needs {
  conch_arena arena;
  conch_need *items;
  size_t count;
} conch_needs;

// `folder` is NULL if there is none.
conch_status conch_needs_add(conch_needs *self, conch_text name, const char *folder);
