// The engine's worker threads. They start on first need, so a caller that does all its work on its
// own thread never gets another. Thread-safe.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/list.h"
#include "base/status.h"

typedef struct conch_pool conch_pool;

// Lives in its owner's memory, from submission until `run` is called.
typedef struct conch_task {
  void (*run)(struct conch_task *task);
  conch_link link;
  bool queued;
} conch_task;

conch_status conch_pool_create(size_t threads, conch_pool **out_pool);
// Runs what is queued first.
void conch_pool_destroy(conch_pool *pool);
// Runs what is queued and ends the threads, which start again on need. No other thread may use the
// pool meanwhile, except its own.
void conch_pool_rest(conch_pool *pool);
size_t conch_pool_size(const conch_pool *pool);

// Tasks start in order. If the system refuses even one thread, the caller runs the task.
void conch_pool_submit(conch_pool *pool, conch_task *task);
// The same, but a task that no thread can run is left undone, and false is returned.
bool conch_pool_offer(conch_pool *pool, conch_task *task);
// Takes back a task that has not started, and says whether it did.
bool conch_pool_withdraw(conch_pool *pool, conch_task *task);
// A hint that a long-running task should make way.
bool conch_pool_has_backlog(conch_pool *pool);

// Calls `body` once for each index below `count` and returns when all are done. The caller takes
// part, and at most `most_threads` run together; `worker` is below that, and tells apart those
// that do. It never waits for a busy thread to become free, so it may be called from a task.
void conch_pool_for(conch_pool *pool, size_t count, size_t most_threads,
                    void (*body)(void *context, size_t index, size_t worker), void *context);
