#include "api/fork_gate.h"

#include <pthread.h>

// Otherwise calls that overlap could keep a fork waiting for ever.
#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = OPEN_GATE;
static pthread_mutex_t engines_mutex = PTHREAD_MUTEX_INITIALIZER;
static conch_list engines;
static unsigned forks;

static void before_fork(void) {
  pthread_rwlock_wrlock(&gate);
  for (conch_link *link = engines.first; link; link = link->next) {
    conch_gated_engine *gated = CONCH_CONTAINER_OF(link, conch_gated_engine, link);
    conch_pool_rest(gated->pool);
    conch_engine_rest(gated->engine);
  }
}

static void in_parent(void) {
  pthread_rwlock_unlock(&gate);
}

static void in_child(void) {
  gate = (pthread_rwlock_t)OPEN_GATE;
  forks++;
}

static void watch_forks(void) {
  pthread_atfork(before_fork, in_parent, in_child);
}

unsigned conch_fork_watch(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  return forks;
}

void conch_fork_gate_enter(void) {
  conch_fork_watch();
  pthread_rwlock_rdlock(&gate);
}

void conch_fork_gate_leave(void) {
  pthread_rwlock_unlock(&gate);
}

void conch_fork_gate_add(conch_gated_engine *gated) {
  pthread_mutex_lock(&engines_mutex);
  conch_list_append(&engines, &gated->link);
  pthread_mutex_unlock(&engines_mutex);
}

void conch_fork_gate_remove(conch_gated_engine *gated) {
  pthread_mutex_lock(&engines_mutex);
  conch_list_remove(&engines, &gated->link);
  pthread_mutex_unlock(&engines_mutex);
}

unsigned conch_fork_count(void) {
  return forks;
}
