// Runs many short parallel loops in a row, as a token needs: some hundreds, of microseconds each.
//
// The helpers are tasks of the engine's pool, which stay between loops, spinning. One returns to
// the pool when it has had nothing to do for a while, or when other tasks wait. There is no
// barrier: a loop waits only for the items that were taken, so a helper that is late, or has lost
// its core, holds nobody up unless it holds an item. One thread at a time leads a team.
#pragma once

#include "base/pool.h"

typedef struct conch_team conch_team;

// `size` counts the leader.
conch_status conch_team_create(conch_pool *pool, size_t size, conch_team **out_team);
void conch_team_destroy(conch_team *team);

// Loops run between these two, on at most `threads` of the team.
void conch_team_begin(conch_team *team, size_t threads);
void conch_team_end(conch_team *team);

// Calls `body` for each index below `count`, and returns when all are done. `worker` is below the
// team's size, and tells apart the calls that run together.
void conch_team_for(conch_team *team, size_t count,
                    void (*body)(const void *context, size_t index, size_t worker),
                    const void *context);
