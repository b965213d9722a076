// Threads as conch wants them.
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/status.h"

// The thread has every signal blocked, so signals reach the host program's own threads, and starts
// in the default floating-point mode. `name` has at most 15 characters.
conch_status conch_thread_start(const char *name, void *(*run)(void *), void *context,
                                pthread_t *out_thread);

// A condition whose waits time out on conch_now()'s clock.
void conch_condition_init(pthread_cond_t *condition);
// `deadline` may be CONCH_NEVER.
void conch_condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                int64_t deadline);
