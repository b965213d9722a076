#include "base/timer.h"

#include <sys/prctl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

struct conch_timers {
  pthread_mutex_t mutex;
  pthread_cond_t changed, fired;
  conch_list set;  // by rising time; there is about one timer per model
  const conch_timer *firing;
  bool started, stopping;
  pthread_t thread;
};

conch_status conch_timers_create(conch_timers **out_timers) {
  conch_timers *timers = conch_calloc(1, sizeof(*timers));
  if (!timers) return conch_out_of_memory();
  pthread_mutex_init(&timers->mutex, NULL);
  conch_condition_init(&timers->changed);
  conch_condition_init(&timers->fired);
  *out_timers = timers;
  return CONCH_OK;
}

void conch_timers_rest(conch_timers *timers) {
  pthread_mutex_lock(&timers->mutex);
  timers->stopping = true;
  pthread_cond_signal(&timers->changed);
  pthread_mutex_unlock(&timers->mutex);
  if (timers->started) pthread_join(timers->thread, NULL);
  timers->started = timers->stopping = false;
}

void conch_timers_destroy(conch_timers *timers) {
  if (!timers) return;
  conch_timers_rest(timers);
  pthread_cond_destroy(&timers->fired);
  pthread_cond_destroy(&timers->changed);
  pthread_mutex_destroy(&timers->mutex);
  conch_free(timers);
}

static conch_timer *timer_of(conch_link *link) {
  return link ? CONCH_CONTAINER_OF(link, conch_timer, link) : NULL;
}

static void unset(conch_timers *timers, conch_timer *timer) {
  if (timer->set) conch_list_remove(&timers->set, &timer->link);
  timer->set = false;
}

static void *keep_time(void *context) {
  conch_timers *timers = context;
  prctl(PR_SET_TIMERSLACK, 1000UL);  // the default, 50 microseconds, is as long as a queue delay
  pthread_mutex_lock(&timers->mutex);
  while (!timers->stopping) {
    conch_timer *timer = timer_of(timers->set.first);
    if (!timer || timer->due > conch_now()) {
      conch_condition_wait_until(&timers->changed, &timers->mutex,
                                 timer ? timer->due : CONCH_NEVER);
      continue;
    }
    unset(timers, timer);
    timers->firing = timer;
    pthread_mutex_unlock(&timers->mutex);
    timer->fire(timer);
    pthread_mutex_lock(&timers->mutex);
    timers->firing = NULL;
    pthread_cond_broadcast(&timers->fired);
  }
  pthread_mutex_unlock(&timers->mutex);
  return NULL;
}

conch_status conch_timer_set(conch_timers *timers, conch_timer *timer, int64_t due) {
  conch_status status = CONCH_OK;
  pthread_mutex_lock(&timers->mutex);
  if (!timers->started) {
    status = conch_thread_start("conch-timers", keep_time, timers, &timers->thread);
    timers->started = !status;
  }
  if (!status) {
    unset(timers, timer);
    conch_link *later = timers->set.first;
    while (later && timer_of(later)->due <= due) later = later->next;
    timer->due = due;
    timer->set = true;
    conch_list_insert(&timers->set, later, &timer->link);
    if (timers->set.first == &timer->link) pthread_cond_signal(&timers->changed);
  }
  pthread_mutex_unlock(&timers->mutex);
  return status;
}

void conch_timer_cancel(conch_timers *timers, conch_timer *timer) {
  pthread_mutex_lock(&timers->mutex);
  while (timers->firing == timer) pthread_cond_wait(&timers->fired, &timers->mutex);
  unset(timers, timer);
  pthread_mutex_unlock(&timers->mutex);
}
