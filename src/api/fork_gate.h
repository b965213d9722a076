// Makes fork() wait for a moment when no engine is in use, and ends the engines' threads first.
// Parent and child then both start them again on need, and no lock is held by a thread that is
// gone.
#pragma once

#include "base/list.h"
#include "engine/engine.h"

typedef struct conch_gated_engine {
  conch_engine *engine;
  conch_pool *pool;  // of the engine's callers
  conch_link link;
} conch_gated_engine;

// Around any use of a gated engine. They do not nest.
void conch_fork_gate_enter(void);
void conch_fork_gate_leave(void);

// Between those two.
void conch_fork_gate_add(conch_gated_engine *gated);
void conch_fork_gate_remove(conch_gated_engine *gated);

// Of those that led to this process.
unsigned conch_fork_count(void);
// The same, for what is made outside the gate: forks are counted only from the first use of either.
unsigned conch_fork_watch(void);

static inline conch_status conch_fork_refuse(const char *what) {
  return conch_fail(CONCH_UNAVAILABLE, "%s does not survive a fork", what);
}

// Fails in a child that has inherited `what`.
static inline conch_status conch_fork_check(unsigned forks_before, const char *what) {
  return forks_before == conch_fork_count() ? CONCH_OK : conch_fork_refuse(what);
}
