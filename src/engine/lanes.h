// Lets the requests of one sequence through an ensemble one at a time. Otherwise one could overtake
// another in the steps before that which keeps state. Lanes go by the ensemble's name, so they hold
// across its reloads. Thread-safe.
#pragma once

#include <pthread.h>

#include "base/arena.h"
#include "base/status.h"
#include "engine/gate.h"
#include "engine/table.h"

typedef struct conch_lane conch_lane;

// One request's.
typedef struct conch_lane_place {
  conch_lane *lane;
  bool gap_follows;  // guarded by the mutex
} conch_lane_place;

typedef struct conch_lanes {
  pthread_mutex_t mutex;
  conch_table table;
} conch_lanes;

void conch_lanes_init(conch_lanes *lanes);
void conch_lanes_destroy(conch_lanes *lanes);

conch_status conch_lanes_make_key(conch_text ensemble, conch_text sequence, conch_arena *arena,
                                  conch_table_key *out_key);
// `out_waits` says whether the party must wait for its task.
conch_status conch_lanes_enter(conch_lanes *lanes, conch_table_key key, conch_gate_party *party,
                               conch_lane_place *out_place, bool *out_waits);
// Notes that a request is missing after those in the lane. False if there are none.
bool conch_lanes_note_gap(conch_lanes *lanes, conch_table_key key);
// `out_next` is the task of the sequence's next request, or NULL. If a gap follows, it returns
// false instead, for the caller to end the sequence and then try again.
bool conch_lanes_leave(conch_lanes *lanes, conch_lane_place *place, conch_task **out_next);
