// The thread of a client's callback form. It starts on first need. Thread-safe.
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/list.h"
#include "base/pool.h"
#include "base/status.h"

typedef struct conch_worker {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  conch_list tasks;
  pthread_t thread;
  bool started, finishing;
} conch_worker;

void conch_worker_init(conch_worker *worker);
// Tasks run in order, and never within this call. It fails only if the thread cannot be started.
conch_status conch_worker_submit(conch_worker *worker, conch_task *task);
// Runs what is queued first, and what that submits.
void conch_worker_finish(conch_worker *worker);
