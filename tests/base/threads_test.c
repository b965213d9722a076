// The pool, timers and fences.
#include <semaphore.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/fence.h"
#include "base/pool.h"
#include "base/timer.h"
#include "support/test.h"

typedef struct loop {
  conch_pool *pool;
  atomic_int visits[40][40];
  atomic_int inside[3];
  atomic_bool worker_shared;
} loop;

static void visit(void *context, size_t index, size_t worker) {
  (void)worker;
  atomic_fetch_add((atomic_int *)context + index, 1);
}

static void visit_row(void *context, size_t index, size_t worker) {
  loop *self = context;
  if (atomic_fetch_add(&self->inside[worker], 1)) self->worker_shared = true;
  conch_pool_for(self->pool, 40, SIZE_MAX, visit, self->visits[index]);
  atomic_fetch_sub(&self->inside[worker], 1);
}

TEST(nested_loops_visit_each_index_once) {
  for (size_t threads = 1; threads <= 6; threads++) {
    loop self = {0};
    assert_ok(conch_pool_create(threads, &self.pool));
    conch_pool_for(self.pool, 40, 3, visit_row, &self);
    for (int i = 0; i < 1600; i++) assert_int_equal(self.visits[i / 40][i % 40], 1);
    assert_false(self.worker_shared);
    conch_pool_destroy(self.pool);
  }
}

typedef struct counted_task {
  conch_task task;
  int runs;
} counted_task;

static void count_run(conch_task *task) {
  CONCH_CONTAINER_OF(task, counted_task, task)->runs++;
}

TEST(destroying_a_pool_runs_what_is_queued) {
  conch_pool *pool;
  assert_ok(conch_pool_create(3, &pool));
  counted_task tasks[500];
  for (int i = 0; i < 500; i++) {
    tasks[i] = (counted_task){.task.run = count_run};
    conch_pool_submit(pool, &tasks[i].task);
  }
  conch_pool_destroy(pool);
  for (int i = 0; i < 500; i++) assert_int_equal(tasks[i].runs, 1);
}

typedef struct alarm_clock {
  conch_timer timer;
  sem_t *rang;
  int64_t fired_at;
} alarm_clock;

static void ring(conch_timer *timer) {
  alarm_clock *self = CONCH_CONTAINER_OF(timer, alarm_clock, timer);
  self->fired_at = conch_now();
  sem_post(self->rang);
}

TEST(timers_fire_when_due_and_can_be_moved_or_cancelled) {
  conch_timers *timers;
  assert_ok(conch_timers_create(&timers));
  sem_t rang;
  sem_init(&rang, 0, 0);
  alarm_clock alarms[3];
  int64_t start = conch_now();
  for (int i = 0; i < 3; i++) {
    alarms[i] = (alarm_clock){.timer.fire = ring, .rang = &rang};
    assert_ok(conch_timer_set(timers, &alarms[i].timer, start + 1000 * CONCH_SECOND));
  }
  assert_ok(conch_timer_set(timers, &alarms[2].timer, start + 2 * CONCH_MILLISECOND));
  assert_ok(conch_timer_set(timers, &alarms[1].timer, start + 4 * CONCH_MILLISECOND));
  sem_wait(&rang);
  sem_wait(&rang);
  conch_timer_cancel(timers, &alarms[0].timer);
  conch_timers_destroy(timers);
  assert_int_equal(alarms[0].fired_at, 0);
  assert_true(alarms[2].fired_at >= start + 2 * CONCH_MILLISECOND);
  assert_true(alarms[1].fired_at >= start + 4 * CONCH_MILLISECOND);
}

typedef struct ordered_waiter {
  conch_fence_waiter waiter;
  int *calls, place;
} ordered_waiter;

static void note_place(conch_fence_waiter *waiter, conch_status status) {
  ordered_waiter *self = CONCH_CONTAINER_OF(waiter, ordered_waiter, waiter);
  self->place = ++*self->calls;
  assert_fails(status, CONCH_INVALID_ARGUMENT, "outcome");
}

TEST(a_fence_tells_early_and_late_waiters_its_outcome) {
  conch_fence *fence = conch_fence_create();
  conch_status status;
  int calls = 0;
  ordered_waiter waiters[3];
  for (int i = 0; i < 3; i++) waiters[i] = (ordered_waiter){{note_place}, &calls};
  assert_false(conch_fence_passed(fence, &waiters[0].waiter, &status));
  assert_false(conch_fence_passed(fence, &waiters[1].waiter, &status));
  conch_fence_signal(fence, conch_invalid("outcome"));
  assert_true(conch_fence_passed(fence, &waiters[2].waiter, &status));
  assert_fails(status, CONCH_INVALID_ARGUMENT, "outcome");
  assert_true(waiters[0].place == 1 && waiters[1].place == 2 && calls == 2);
  conch_fence_release(fence);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nested_loops_visit_each_index_once),
      cmocka_unit_test(destroying_a_pool_runs_what_is_queued),
      cmocka_unit_test(timers_fire_when_due_and_can_be_moved_or_cancelled),
      cmocka_unit_test(a_fence_tells_early_and_late_waiters_its_outcome),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
