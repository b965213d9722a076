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

typedef struct conch_lanes {
  pthread_mutex_t mutex;
  conch_table table;
} conch_lanes;

void conch_lanes_init(conch_lanes *lanes);
void conch_lanes_destroy(conch_lanes *lanes);

// `out_waits` says whether the party must wait for its task. `scratch` is for the key.
conch_status conch_lanes_enter(conch_lanes *lanes, conch_text ensemble, conch_text sequence,
                               conch_arena *scratch, conch_gate_party *party, conch_lane **out_lane,
                               bool *out_waits);
// Returns the task of the sequence's next request, or NULL.
conch_task *conch_lanes_leave(conch_lanes *lanes, conch_lane *lane);
