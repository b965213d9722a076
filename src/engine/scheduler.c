#include "engine/scheduler.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "engine/envelope.h"
#include "engine/loaded_model.h"
#include "engine/running_work.h"

// Handing work to another thread and back costs about this much.
#define BRIEF (20 * CONCH_MICROSECOND)
enum { BREVITY_TRUSTED = 2, BREVITY_MOST = 6 };

// What is decided under the mutex, but must be done outside it.
typedef struct errands {
  conch_list refused;         // tickets whose reserve envelope holds their error
  conch_list woken;           // instances to hand to the pool
  conch_running_work *spent;  // to release
} errands;

static void refuse(conch_ticket *ticket, conch_status status, conch_failure_reason reason,
                   int64_t now, errands *todo) {
  conch_envelope_fail(ticket->reserve, status);
  conch_tally_failure(&ticket->model->scheduler.tally, reason, ticket->arrived, now);
  conch_list_append(&todo->refused, &ticket->link);
}

static void refuse_expired(conch_list *expired, int64_t now, errands *todo) {
  for (conch_link *link; (link = conch_list_pop(expired));) {
    conch_ticket *ticket = conch_ticket_of(link);
    if (ticket->request->deadline <= now) {
      refuse(ticket, conch_deadline_exceeded(), CONCH_FAILED_CANCELED, now, todo);
    } else {
      refuse(ticket, conch_fail(CONCH_UNAVAILABLE, "Request timeout expired"),
             CONCH_FAILED_REJECTED, now, todo);
    }
  }
}

// Refuses a ticket that is about to be queued, if it is not worth queueing.
static bool refuse_if_unwanted(conch_ticket *ticket, int64_t now, errands *todo) {
  if (atomic_load(&ticket->request->cancelled)) {
    refuse(ticket, conch_cancelled(), CONCH_FAILED_CANCELED, now, todo);
  } else if (ticket->request->deadline <= now) {
    refuse(ticket, conch_deadline_exceeded(), CONCH_FAILED_CANCELED, now, todo);
  } else if (atomic_load(&ticket->model->scheduler.stopping)) {
    refuse(ticket, conch_shutting_down(), CONCH_FAILED_REJECTED, now, todo);
  } else {
    return false;
  }
  return true;
}

static void unlock(conch_model *model, errands *todo) {
  pthread_mutex_unlock(&model->scheduler.mutex);
  for (conch_link *link; (link = conch_list_pop(&todo->woken));) {
    conch_pool_submit(model->runtime->host.pool,
                      &CONCH_CONTAINER_OF(link, conch_instance, link)->task);
  }
  for (conch_link *link; (link = conch_list_pop(&todo->refused));) {
    conch_ticket *ticket = conch_ticket_of(link);
    conch_request *request = ticket->request;
    ticket->reserve->response.final = true;
    request->respond(&ticket->reserve->response);
    conch_request_release(request);
  }
  if (todo->spent) conch_running_work_release(todo->spent);
  todo->spent = NULL;
}

static bool has_room(const conch_instance *instance) {
  return instance->works < instance->model->traits.works_in_flight;
}

static bool has_rounds(const conch_instance *instance) {
  return instance->model->backend->step && instance->works;
}

static void refile(conch_instance *instance) {
  conch_list *list = &instance->model->scheduler.available;
  bool available = !instance->driven && has_room(instance);
  if (available == instance->available) return;
  instance->available = available;
  if (available) {
    conch_list_insert(list, list->first, &instance->link);
  } else {
    conch_list_remove(list, &instance->link);
  }
}

static void set_driven(conch_instance *instance, bool driven) {
  instance->driven = driven;
  refile(instance);
}

static conch_instance *first_available(const conch_scheduler *scheduler) {
  conch_link *link = scheduler->available.first;
  return link ? CONCH_CONTAINER_OF(link, conch_instance, link) : NULL;
}

static void hand_to_pool(conch_instance *instance, errands *todo) {
  set_driven(instance, true);
  conch_model_retain(instance->model)->scheduler.on_their_way++;
  conch_list_append(&todo->woken, &instance->link);
}

static void wake(conch_instance *instance, errands *todo) {
  if (!instance->driven) hand_to_pool(instance, todo);
}

static size_t plan(conch_scheduler *scheduler, int64_t now, errands *todo, int64_t *out_due) {
  conch_list expired = {0};
  size_t count = conch_queue_plan(&scheduler->queue, now, &expired, out_due);
  refuse_expired(&expired, now, todo);
  return count;
}

static void refuse_all(conch_scheduler *scheduler, conch_status status, errands *todo) {
  int64_t now = conch_now();
  for (conch_ticket *ticket; (ticket = conch_queue_first(&scheduler->queue));) {
    conch_queue_remove(&scheduler->queue, ticket);
    refuse(ticket, conch_status_copy(status), CONCH_FAILED_REJECTED, now, todo);
  }
  conch_status_free(status);
}

static conch_status set_timer_by(conch_model *model, int64_t due) {
  conch_scheduler *scheduler = &model->scheduler;
  if (due >= scheduler->timer_due) return CONCH_OK;
  CONCH_TRY(conch_timer_set(model->runtime->timers, &scheduler->timer, due));
  scheduler->timer_due = due;
  return CONCH_OK;
}

// After any change: sees that what is queued will be taken up, by an instance or by the timer. The
// batch itself is formed only when a thread starts it, so that it grows until then.
static void attend_to_queue(conch_model *model, errands *todo) {
  conch_scheduler *scheduler = &model->scheduler;
  if (!scheduler->queue.count) return;
  int64_t due = CONCH_NEVER;
  conch_instance *instance = first_available(scheduler);
  if (instance && !scheduler->on_their_way && plan(scheduler, conch_now(), todo, &due)) {
    hand_to_pool(instance, todo);
  }
  int64_t sweep = conch_queue_next_sweep(&scheduler->queue);
  conch_status status = set_timer_by(model, CONCH_MIN(due, sweep));
  if (status) refuse_all(scheduler, status, todo);  // rather than leave them waiting for ever
}

// Interrupts a start() that no one waits for any more, or arranges to when that time comes.
static void watch_start(conch_instance *instance, int64_t now) {
  if (!instance->interruptible) return;
  int64_t wanted_until = conch_running_work_wanted_until(instance->interruptible);
  if (wanted_until <= now) {
    instance->model->backend->interrupt(instance->state);
  } else {
    conch_status_free(set_timer_by(instance->model, wanted_until));  // else it runs to its end
  }
}

static void ask_for_round(conch_instance *instance, errands *todo) {
  instance->round_due = true;
  wake(instance, todo);
}

// A passed deadline is a change of flow too, and the only one that a paused request may ever see.
static void watch_rounds(conch_instance *instance, int64_t now, errands *todo) {
  if (!has_rounds(instance)) return;
  for (conch_link *link = instance->tickets.first; link; link = link->next) {
    int64_t deadline = conch_ticket_of(link)->request->deadline;
    if (deadline <= now) {
      ask_for_round(instance, todo);
    } else {
      conch_status_free(set_timer_by(instance->model, deadline));
    }
  }
}

static void on_timer(conch_timer *timer) {
  conch_model *model = CONCH_CONTAINER_OF(timer, conch_model, scheduler.timer);
  conch_scheduler *scheduler = &model->scheduler;
  errands todo = {0};
  pthread_mutex_lock(&scheduler->mutex);
  scheduler->timer_due = CONCH_NEVER;
  int64_t now = conch_now();
  if (conch_queue_next_sweep(&scheduler->queue) <= now) {
    conch_list expired = {0};
    conch_queue_expire(&scheduler->queue, now, &expired);
    refuse_expired(&expired, now, &todo);
  }
  for (size_t i = 0; i < model->instance_count; i++) {
    watch_start(&model->instances[i], now);
    watch_rounds(&model->instances[i], now, &todo);
  }
  attend_to_queue(model, &todo);
  unlock(model, &todo);
}

static signed char *brevity_of(conch_scheduler *scheduler, size_t bytes) {
  return &scheduler->brevity[bytes ? 64 - __builtin_clzll(bytes) : 0];
}

// One slow start may be the kernel's doing, so it lowers trust without ending it.
static void learn_brevity(conch_scheduler *scheduler, size_t bytes, int64_t duration) {
  signed char *brevity = brevity_of(scheduler, bytes);
  int next = *brevity + (duration < BRIEF ? 1 : duration < 50 * BRIEF ? -2 : -BREVITY_MOST);
  *brevity = (signed char)CONCH_MAX(CONCH_MIN(next, BREVITY_MOST), 0);
}

// The three things that an instance can do. Each lets go of the mutex meanwhile.

static void run_continuation(conch_instance *instance, errands *todo) {
  conch_link *link = conch_list_pop(&instance->continuations);
  unlock(instance->model, todo);
  conch_running_work_continue(CONCH_CONTAINER_OF(link, conch_running_work, link));
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  instance->round_due = has_rounds(instance);
}

static void run_round(conch_instance *instance, errands *todo) {
  instance->round_due = false;
  instance->starts_since_round = 0;
  attend_to_queue(instance->model, todo);
  unlock(instance->model, todo);
  bool more = instance->model->backend->step(instance->state);
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  instance->round_due |= more;
}

// False if no batch is ready.
static bool run_batch(conch_instance *instance, int64_t now, bool timed, errands *todo) {
  conch_model *model = instance->model;
  conch_scheduler *scheduler = &model->scheduler;
  int64_t due;
  size_t count = plan(scheduler, now, todo, &due), bytes = 0;
  if (!count) return false;
  conch_running_work *work = conch_running_work_create(instance, count, now);
  conch_ticket *next = conch_queue_first(&scheduler->queue);
  for (size_t i = 0; i < count; i++) {
    conch_ticket *ticket = next;
    next = ticket->next_in_batch;
    conch_queue_remove(&scheduler->queue, ticket);
    if (!work) {
      refuse(ticket, conch_out_of_memory(), CONCH_FAILED_OTHER, now, todo);
      continue;
    }
    conch_running_work_add(work, ticket);
    ticket->instance = instance;
    conch_list_append(&instance->tickets, &ticket->link);
    if (model->backend->step) conch_status_free(set_timer_by(model, ticket->request->deadline));
    bytes += ticket->bytes;
  }
  if (!work) return true;
  instance->works++;
  instance->starts_since_round++;
  if (model->backend->interrupt) instance->interruptible = conch_running_work_hold(work);
  watch_start(instance, now);
  attend_to_queue(model, todo);
  unlock(model, todo);
  conch_running_work_start(work);
  int64_t duration = timed ? conch_now() - now : 0;
  pthread_mutex_lock(&scheduler->mutex);
  todo->spent = instance->interruptible;
  instance->interruptible = NULL;
  if (timed) learn_brevity(scheduler, bytes, duration);
  instance->round_due = has_rounds(instance);
  return true;
}

static bool may_start(const conch_instance *instance) {
  if (!instance->model->scheduler.queue.count || !has_room(instance)) return false;
  // Works that finish at once must not keep a round waiting for ever.
  return !instance->round_due ||
         instance->starts_since_round < instance->model->traits.works_in_flight;
}

// False if there was nothing to do.
static bool take_turn(conch_instance *instance, bool timed, errands *todo) {
  if (instance->continuations.count) {
    run_continuation(instance, todo);
  } else if (may_start(instance) && run_batch(instance, conch_now(), timed, todo)) {
    return true;
  } else if (instance->round_due) {
    run_round(instance, todo);
  } else {
    return false;
  }
  return true;
}

// Ends a thread's time in an instance, and unlocks.
static void leave(conch_instance *instance, errands *todo) {
  if (instance->continuations.count || instance->round_due) {
    hand_to_pool(instance, todo);
  } else {
    set_driven(instance, false);
  }
  attend_to_queue(instance->model, todo);
  unlock(instance->model, todo);
}

static void drive_from_pool(conch_task *task) {
  conch_instance *instance = CONCH_CONTAINER_OF(task, conch_instance, task);
  conch_model *model = instance->model;
  conch_float_mode mode = conch_float_mode_enter();
  errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  model->scheduler.on_their_way--;
  while (take_turn(instance, true, &todo) && !conch_pool_has_backlog(model->runtime->host.pool)) {
  }
  leave(instance, &todo);
  conch_float_mode_leave(mode);
  conch_model_release(model);
}

// An I/O thread stays for one batch, and a caller that would only wait until its own request is
// done. The submitter's reference keeps the model alive.
static void drive_lent(conch_instance *instance, conch_ticket *ticket, errands *todo) {
  conch_request *request = conch_request_retain(ticket->request);
  bool freely = request->lending == CONCH_LEND_FREELY;
  conch_float_mode mode = conch_float_mode_enter();
  set_driven(instance, true);
  bool ran = run_batch(instance, ticket->arrived, !freely, todo);
  while (freely && ran && (ticket->line || ticket->instance == instance)) {
    ran = take_turn(instance, false, todo);
  }
  leave(instance, todo);
  conch_float_mode_leave(mode);
  conch_request_release(request);
}

static bool may_borrow_thread(conch_scheduler *scheduler, conch_lending lending) {
  return lending == CONCH_LEND_FREELY ||
         (lending == CONCH_LEND_BRIEFLY &&
          *brevity_of(scheduler, scheduler->queue.bytes) >= BREVITY_TRUSTED);
}

void conch_scheduler_submit(conch_ticket *ticket, conch_status admission) {
  conch_model *model = ticket->model;
  conch_scheduler *scheduler = &model->scheduler;
  errands todo = {0};
  int64_t now = conch_now();
  pthread_mutex_lock(&scheduler->mutex);
  ticket->arrived = now;
  if (admission) {
    refuse(ticket, admission, CONCH_FAILED_OTHER, now, &todo);
  } else if (!refuse_if_unwanted(ticket, now, &todo)) {
    conch_status status = conch_queue_push(&scheduler->queue, ticket);
    conch_instance *instance = first_available(scheduler);
    if (status) {
      refuse(ticket, status, CONCH_FAILED_REJECTED, now, &todo);
    } else if (instance && may_borrow_thread(scheduler, ticket->request->lending)) {
      drive_lent(instance, ticket, &todo);
      return;
    }
    attend_to_queue(model, &todo);
  }
  unlock(model, &todo);
}

static void tell_of_flow(conch_instance *instance, errands *todo) {
  if (instance->interruptible) watch_start(instance, conch_now());
  if (has_rounds(instance)) ask_for_round(instance, todo);
}

void conch_scheduler_flow_changed(conch_ticket *ticket) {
  conch_model *model = ticket->model;
  errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  if (ticket->instance) {
    tell_of_flow(ticket->instance, &todo);
  } else if (ticket->line && atomic_load(&ticket->request->cancelled)) {
    conch_queue_remove(&model->scheduler.queue, ticket);
    refuse(ticket, conch_cancelled(), CONCH_FAILED_CANCELED, conch_now(), &todo);
    attend_to_queue(model, &todo);
  }
  unlock(model, &todo);
}

void conch_scheduler_continue(conch_running_work *work) {
  conch_instance *instance = work->instance;
  errands todo = {0};
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  conch_list_append(&instance->continuations, &work->link);
  wake(instance, &todo);
  unlock(instance->model, &todo);
}

static void leave_instance(conch_ticket *ticket) {
  conch_list_remove(&ticket->instance->tickets, &ticket->link);
  ticket->instance = NULL;
}

static void end_work(conch_instance *instance, errands *todo) {
  instance->works--;
  if (instance->driven) return;  // its thread will look at the queue next
  refile(instance);
  attend_to_queue(instance->model, todo);
}

void conch_scheduler_conclude(conch_running_work *work, conch_ticket *ticket, conch_code code,
                              int64_t finished, int64_t now) {
  conch_model *model = ticket->model;
  conch_tally *tally = &model->scheduler.tally;
  errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  leave_instance(ticket);
  work->times.finished = finished;
  ticket->timeline.times = work->times;
  ticket->timeline.concluded = now;
  if (code == CONCH_CODE_OK) {
    work->succeeded = true;
    conch_tally_success(tally, ticket->entries, ticket->arrived, &work->times, now);
  } else {
    bool cancelled = code == CONCH_CANCELLED || code == CONCH_DEADLINE_EXCEEDED;
    conch_tally_failure(tally, cancelled ? CONCH_FAILED_CANCELED : CONCH_FAILED_BACKEND,
                        ticket->arrived, now);
  }
  if (++work->concluded == work->work.item_count) {
    if (work->succeeded) conch_tally_batch(tally, work->work.entries, &work->times, now);
    end_work(work->instance, &todo);
  }
  unlock(model, &todo);
}

void conch_scheduler_retry(conch_running_work *work) {
  conch_model *model = work->instance->model;
  errands todo = {0};
  int64_t now = conch_now();
  pthread_mutex_lock(&model->scheduler.mutex);
  for (size_t i = 0; i < work->work.item_count; i++) {
    conch_ticket *ticket = work->work.items[i].request->ticket;
    conch_request_retain(ticket->request);  // the work releases its own
    leave_instance(ticket);
    if (!refuse_if_unwanted(ticket, now, &todo)) {
      conch_queue_push_retry(&model->scheduler.queue, ticket);
    }
  }
  end_work(work->instance, &todo);
  unlock(model, &todo);
}

void conch_scheduler_init(conch_model *model) {
  conch_scheduler *scheduler = &model->scheduler;
  pthread_mutex_init(&scheduler->mutex, NULL);
  scheduler->timer.fire = on_timer;
  scheduler->timer_due = CONCH_NEVER;
}

void conch_scheduler_add_instance(conch_instance *instance) {
  instance->task.run = drive_from_pool;
  refile(instance);
}

void conch_scheduler_stop(conch_model *model) {
  errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  atomic_store(&model->scheduler.stopping, true);
  refuse_all(&model->scheduler, conch_shutting_down(), &todo);
  for (size_t i = 0; i < model->instance_count; i++) tell_of_flow(&model->instances[i], &todo);
  unlock(model, &todo);
}

void conch_scheduler_destroy(conch_model *model) {
  conch_scheduler *scheduler = &model->scheduler;
  conch_timer_cancel(model->runtime->timers, &scheduler->timer);
  conch_queue_destroy(&scheduler->queue);
  conch_tally_destroy(&scheduler->tally);
  pthread_mutex_destroy(&scheduler->mutex);
}
