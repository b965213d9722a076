// Lets a number of parties in at once, and keeps the others waiting in order, without a thread.
// The caller holds the lock.
#pragma once

#include "base/list.h"
#include "base/pool.h"

typedef struct conch_gate {
  size_t inside;
  conch_list waiting;
} conch_gate;

typedef struct conch_gate_party {
  conch_task admitted;  // for the pool, when its wait is over
  conch_link link;
  bool waits;
} conch_gate_party;

// False if the party has to wait.
static inline bool conch_gate_enter(conch_gate *gate, size_t most, conch_gate_party *party) {
  party->waits = gate->inside == most;
  if (party->waits) conch_list_append(&gate->waiting, &party->link);
  gate->inside += !party->waits;
  return !party->waits;
}

// False if it has been let in already.
static inline bool conch_gate_withdraw(conch_gate *gate, conch_gate_party *party) {
  if (!party->waits) return false;
  conch_list_remove(&gate->waiting, &party->link);
  party->waits = false;
  return true;
}

// Returns the task of the party that takes the place, or NULL.
static inline conch_task *conch_gate_leave(conch_gate *gate) {
  conch_link *link = conch_list_pop(&gate->waiting);
  gate->inside -= !link;
  if (!link) return NULL;
  conch_gate_party *party = CONCH_CONTAINER_OF(link, conch_gate_party, link);
  party->waits = false;
  return &party->admitted;
}
