// Threads as conch wants them.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/status.h"

// The thread blocks all signals but faults, so signals reach the host program's own threads, and
// starts in the default floating-point mode. `name` has at most 15 characters.
conch_status conch_thread_start(const char *name, void *(*run)(void *), void *context,
                                pthread_t *out_thread);

// A condition whose waits time out on conch_now()'s clock.
void conch_condition_init(pthread_cond_t *condition);
// `deadline` may be CONCH_NEVER.
void conch_condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                int64_t deadline);

// With fewer cores than this, a spinning thread would hold up the one that it waits for.
enum { CONCH_CORES_FOR_SPINNING = 4 };
// Before a wait on a condition, whose wake-up can take as long as a GPU does for a small batch:
// lets go of the mutex until `flag` is raised, but for 100 microseconds at most.
void conch_spin_for(const atomic_bool *flag, pthread_mutex_t *mutex);
