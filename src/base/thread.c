#include "base/thread.h"

#include <signal.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/float_mode.h"

conch_status conch_thread_start(const char *name, void *(*run)(void *), void *context,
                                pthread_t *out_thread) {
  // A new thread inherits both the signal mask and the floating-point mode.
  sigset_t all, saved_signals;
  sigfillset(&all);
  static const int faults[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
  for (size_t i = 0; i < CONCH_COUNT_OF(faults); i++) sigdelset(&all, faults[i]);
  pthread_sigmask(SIG_SETMASK, &all, &saved_signals);
  conch_float_mode saved_mode = conch_float_mode_enter();
  int error = pthread_create(out_thread, NULL, run, context);
  conch_float_mode_leave(saved_mode);
  pthread_sigmask(SIG_SETMASK, &saved_signals, NULL);
  if (error) return conch_fail_errno(error, "cannot start the thread '%s'", name);
  pthread_setname_np(*out_thread, name);
  return CONCH_OK;
}

void conch_condition_init(pthread_cond_t *condition) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &attributes);
  pthread_condattr_destroy(&attributes);
}

void conch_condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                int64_t deadline) {
  if (deadline == CONCH_NEVER) {
    pthread_cond_wait(condition, mutex);
  } else {
    struct timespec time = {deadline / CONCH_SECOND, deadline % CONCH_SECOND};
    pthread_cond_timedwait(condition, mutex, &time);
  }
}

void conch_spin_for(const atomic_bool *flag, pthread_mutex_t *mutex) {
  pthread_mutex_unlock(mutex);
  for (int64_t end = conch_now() + 100 * CONCH_MICROSECOND; conch_now() < end; conch_cpu_relax()) {
    if (*flag && pthread_mutex_trylock(mutex) == 0) return;
  }
  pthread_mutex_lock(mutex);
}
