// A thread that does what may block, in order, on behalf of threads that may not. It lasts as long
// as the process. Thread-safe.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/pool.h"

typedef struct conch_completer {
  pthread_mutex_t mutex;
  pthread_cond_t work_came, became_idle;
  conch_list tasks;
  bool busy;
  atomic_bool posted;  // since the thread last found no task
} conch_completer;

conch_status conch_completer_start(conch_completer *completer);
// Does nothing if the task is still waiting its turn.
void conch_completer_post(conch_completer *completer, conch_task *task);
void conch_completer_drain(conch_completer *completer, int64_t deadline);
