#include "engine/scheduler.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "engine/errands.h"
#include "engine/loaded_model.h"
#include "engine/running_work.h"
#include "engine/sequences.h"

// Handing work to another thread and back costs about this much.
#define BRIEF (20 * CONCH_MICROSECOND)
enum { BREVITY_TRUSTED = 2, BREVITY_MOST = 6 };

static bool has_room(const conch_instance *instance) {
  return instance->works < instance->model->traits.works_in_flight;
}

static bool has_rounds(const conch_instance *instance) {
  return instance->model->backend->step && instance->works;
}

static void refile(conch_instance *instance) {
  conch_list *list = &instance->model->scheduler.available;
  bool available = !instance->driven && !instance->passive && has_room(instance);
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

static void hand_to_pool(conch_instance *instance, conch_errands *todo) {
  set_driven(instance, true);
  conch_model_retain(instance->model)->scheduler.on_their_way++;
  conch_list_append(&todo->woken, &instance->link);
}

static void wake(conch_instance *instance, conch_errands *todo) {
  if (!instance->driven) hand_to_pool(instance, todo);
}

// How many requests the instance should start now, from `out_first` on by `next_in_batch`.
static size_t plan(conch_instance *instance, int64_t now, conch_errands *todo,
                   conch_ticket **out_first, int64_t *out_due) {
  if (instance->model->sequences) return conch_sequences_plan(instance, now, out_first, out_due);
  conch_queue *queue = &instance->model->scheduler.queue;
  conch_list expired = {0};
  size_t count = conch_queue_plan(queue, now, &expired, out_due);
  conch_refuse_expired(&expired, now, todo);
  *out_first = conch_queue_first(queue);
  return count;
}

static conch_status set_timer_by(conch_model *model, int64_t due) {
  conch_scheduler *scheduler = &model->scheduler;
  if (due >= scheduler->timer_due) return CONCH_OK;
  CONCH_TRY(conch_timer_set(model->runtime->timers, &scheduler->timer, due));
  scheduler->timer_due = due;
  return CONCH_OK;
}

// Wakes the instance if it has a batch to start; if not, returns when it will have.
static int64_t offer_batch(conch_instance *instance, int64_t now, conch_errands *todo) {
  conch_ticket *first;
  int64_t due;
  if (plan(instance, now, todo, &first, &due)) hand_to_pool(instance, todo);
  return due;
}

// A sequence's requests are for one instance, so each is asked.
static int64_t attend_to_sequences(conch_model *model, conch_errands *todo) {
  int64_t soonest = conch_sequences_next_expiry(model), now = conch_now();
  for (size_t i = 0; model->scheduler.queue.count && i < model->instance_count; i++) {
    if (!model->instances[i].available) continue;
    int64_t due = offer_batch(&model->instances[i], now, todo);
    soonest = CONCH_MIN(soonest, due);
  }
  return soonest;
}

// After any change: sees that what is queued will be taken up, by an instance or by the timer. The
// batch itself is formed only when a thread starts it, so that it grows until then.
static void attend_to_queue(conch_model *model, conch_errands *todo) {
  conch_scheduler *scheduler = &model->scheduler;
  int64_t due = CONCH_NEVER;
  if (model->sequences) {
    due = attend_to_sequences(model, todo);
  } else if (!scheduler->queue.count) {
    return;
  } else if (scheduler->available.count && !scheduler->on_their_way) {
    due = offer_batch(first_available(scheduler), conch_now(), todo);
  }
  int64_t sweep = conch_queue_next_sweep(&scheduler->queue);
  conch_status status = set_timer_by(model, CONCH_MIN(due, sweep));
  if (status) conch_refuse_all(scheduler, status, todo);  // rather than leave them waiting for ever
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

static void ask_for_round(conch_instance *instance, conch_errands *todo) {
  instance->round_due = true;
  wake(instance, todo);
}

// A passed deadline is a change of flow too, and the only one that a paused request may ever see.
static void watch_rounds(conch_instance *instance, int64_t now, conch_errands *todo) {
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
  conch_errands todo = {0};
  pthread_mutex_lock(&scheduler->mutex);
  scheduler->timer_due = CONCH_NEVER;
  int64_t now = conch_now();
  if (conch_queue_next_sweep(&scheduler->queue) <= now) {
    conch_list expired = {0};
    conch_queue_expire(&scheduler->queue, now, &expired);
    conch_refuse_expired(&expired, now, &todo);
  }
  if (model->sequences) conch_sequences_expire(model, now);
  for (size_t i = 0; i < model->instance_count; i++) {
    watch_start(&model->instances[i], now);
    watch_rounds(&model->instances[i], now, &todo);
  }
  attend_to_queue(model, &todo);
  conch_run_errands(model, &todo);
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

static void run_continuation(conch_instance *instance, conch_errands *todo) {
  conch_link *link = conch_list_pop(&instance->continuations);
  conch_run_errands(instance->model, todo);
  conch_running_work_continue(CONCH_CONTAINER_OF(link, conch_running_work, link));
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  instance->round_due = has_rounds(instance);
}

static void run_round(conch_instance *instance, conch_errands *todo) {
  instance->round_due = false;
  instance->starts_since_round = 0;
  attend_to_queue(instance->model, todo);
  conch_run_errands(instance->model, todo);
  bool more = instance->model->backend->step(instance->state);
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  instance->round_due |= more;
}

static void run_work(conch_instance *instance, conch_ticket *next, size_t count, int64_t now,
                     bool timed, conch_errands *todo) {
  conch_model *model = instance->model;
  conch_scheduler *scheduler = &model->scheduler;
  size_t bytes = 0;
  conch_running_work *work = conch_running_work_create(instance, count, now);
  if (!work) {  // a refusal may change the queue, so the others are planned anew
    conch_queue_remove(&scheduler->queue, next);
    conch_refuse(next, conch_out_of_memory(), CONCH_FAILED_OTHER, now, todo);
    return;
  }
  for (size_t i = 0; i < count; i++) {
    conch_ticket *ticket = next;
    next = ticket->next_in_batch;
    conch_queue_remove(&scheduler->queue, ticket);
    conch_running_work_add(work, ticket, ticket->step ? conch_sequences_take(ticket) : 0);
    ticket->instance = instance;
    conch_list_append(&instance->tickets, &ticket->link);
    if (model->backend->step) conch_status_free(set_timer_by(model, ticket->request->deadline));
    bytes += ticket->bytes;
  }
  instance->works++;
  instance->starts_since_round++;
  if (model->backend->interrupt) instance->interruptible = conch_running_work_hold(work);
  watch_start(instance, now);
  attend_to_queue(model, todo);
  conch_run_errands(model, todo);
  conch_running_work_start(work);
  int64_t duration = timed ? conch_now() - now : 0;
  pthread_mutex_lock(&scheduler->mutex);
  todo->spent = instance->interruptible;
  instance->interruptible = NULL;
  if (timed) learn_brevity(scheduler, bytes, duration);
  instance->round_due = has_rounds(instance);
}

// False if no batch is ready.
static bool run_batch(conch_instance *instance, int64_t now, bool timed, conch_errands *todo) {
  conch_ticket *first;
  int64_t due;
  size_t count = plan(instance, now, todo, &first, &due);
  if (count) run_work(instance, first, count, now, timed, todo);
  return count > 0;
}

static bool may_start(const conch_instance *instance) {
  if (!instance->model->scheduler.queue.count || instance->passive || !has_room(instance))
    return false;
  // Works that finish at once must not keep a round waiting for ever.
  return !instance->round_due ||
         instance->starts_since_round < instance->model->traits.works_in_flight;
}

// False if there was nothing to do.
static bool take_turn(conch_instance *instance, bool timed, conch_errands *todo) {
  if (instance->continuations.count) {
    run_continuation(instance, todo);
  } else if (instance->trial) {
    conch_ticket *trial = instance->trial;
    instance->trial = NULL;
    run_work(instance, trial, 1, conch_now(), false, todo);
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
static void leave(conch_instance *instance, conch_errands *todo) {
  if (instance->continuations.count || instance->round_due || instance->trial) {
    hand_to_pool(instance, todo);
  } else {
    set_driven(instance, false);
  }
  attend_to_queue(instance->model, todo);
  conch_run_errands(instance->model, todo);
}

static void drive_from_pool(conch_task *task) {
  conch_instance *instance = CONCH_CONTAINER_OF(task, conch_instance, task);
  conch_model *model = instance->model;
  conch_float_mode mode = conch_float_mode_enter();
  conch_errands todo = {0};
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
static void drive_lent(conch_instance *instance, conch_ticket *ticket, conch_errands *todo) {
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

// Queues the ticket, or refuses it.
static bool enter(conch_ticket *ticket, conch_status admission, int64_t now, conch_errands *todo) {
  if (!admission && ticket->step) admission = conch_sequences_join(ticket, now);
  if (admission) {
    conch_refuse(ticket, admission, CONCH_FAILED_OTHER, now, todo);
    return false;
  }
  if (conch_refuse_if_unwanted(ticket, now, todo)) return false;
  conch_status status = conch_queue_push(&ticket->model->scheduler.queue, ticket);
  if (status) {
    conch_refuse(ticket, status, CONCH_FAILED_REJECTED, now, todo);
    return false;
  }
  // The backlog enters with its slot: it would hold back the answers that lead to one being freed.
  if (!ticket->step || conch_sequences_instance(ticket)) conch_order_enter(ticket);
  return true;
}

void conch_scheduler_submit(conch_ticket *ticket, conch_status admission) {
  conch_model *model = ticket->model;
  conch_scheduler *scheduler = &model->scheduler;
  conch_errands todo = {0};
  int64_t now = conch_now();
  pthread_mutex_lock(&scheduler->mutex);
  ticket->arrived = now;
  if (enter(ticket, admission, now, &todo)) {
    conch_instance *instance =
        ticket->step ? conch_sequences_instance(ticket) : first_available(scheduler);
    if (instance && instance->available && may_borrow_thread(scheduler, ticket->request->lending)) {
      drive_lent(instance, ticket, &todo);
      return;
    }
  }
  attend_to_queue(model, &todo);
  conch_run_errands(model, &todo);
}

void conch_scheduler_try_out(conch_instance *instance, conch_ticket *ticket) {
  conch_errands todo = {0};
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  ticket->arrived = conch_now();
  instance->trial = ticket;
  wake(instance, &todo);
  conch_run_errands(instance->model, &todo);
}

static void tell_of_flow(conch_instance *instance, conch_errands *todo) {
  if (instance->interruptible) watch_start(instance, conch_now());
  if (has_rounds(instance)) ask_for_round(instance, todo);
}

void conch_scheduler_flow_changed(conch_ticket *ticket) {
  conch_model *model = ticket->model;
  conch_errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  if (ticket->instance) {
    tell_of_flow(ticket->instance, &todo);
  } else if (ticket->line && atomic_load(&ticket->request->cancelled)) {
    conch_queue_remove(&model->scheduler.queue, ticket);
    conch_refuse(ticket, conch_cancelled(), CONCH_FAILED_CANCELED, conch_now(), &todo);
    attend_to_queue(model, &todo);
  }
  conch_run_errands(model, &todo);
}

void conch_scheduler_continue(conch_running_work *work) {
  conch_instance *instance = work->instance;
  conch_errands todo = {0};
  pthread_mutex_lock(&instance->model->scheduler.mutex);
  conch_list_append(&instance->continuations, &work->link);
  wake(instance, &todo);
  conch_run_errands(instance->model, &todo);
}

static void leave_instance(conch_ticket *ticket) {
  conch_list_remove(&ticket->instance->tickets, &ticket->link);
  ticket->instance = NULL;
}

static void end_work(conch_instance *instance, conch_errands *todo) {
  instance->works--;
  if (instance->driven) return;  // its thread will look at the queue next
  refile(instance);
  attend_to_queue(instance->model, todo);
}

void conch_scheduler_conclude(conch_running_work *work, conch_ticket *ticket, conch_code code,
                              int64_t finished, int64_t now) {
  conch_model *model = ticket->model;
  conch_tally *tally = &model->scheduler.tally;
  conch_errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  leave_instance(ticket);
  work->times.finished = finished;
  ticket->timeline.times = work->times;
  ticket->timeline.concluded = now;
  if (code == CONCH_CODE_OK) {
    work->succeeded = true;
    conch_tally_success(tally, ticket->entries, ticket->arrived, &work->times, now);
  } else {
    conch_failure_reason reason = conch_failure_reason_of(code);
    conch_tally_failure(tally, reason, ticket->arrived, now);
    if (ticket->step && reason == CONCH_FAILED_CANCELED) conch_break_sequence(ticket, now, &todo);
  }
  if (++work->concluded == work->work.item_count) {
    if (work->succeeded) conch_tally_batch(tally, work->work.entries, &work->times, now);
    end_work(work->instance, &todo);
  }
  conch_run_errands(model, &todo);
}

void conch_scheduler_pass_on(conch_ticket *ticket, bool succeeded) {
  conch_model *model = ticket->model;
  conch_errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  conch_sequences_leave(ticket, succeeded, conch_now());
  attend_to_queue(model, &todo);
  conch_run_errands(model, &todo);
}

void conch_scheduler_retry(conch_running_work *work) {
  conch_model *model = work->instance->model;
  conch_errands todo = {0};
  int64_t now = conch_now();
  pthread_mutex_lock(&model->scheduler.mutex);
  for (size_t i = 0; i < work->work.item_count; i++) {
    conch_ticket *ticket = work->work.items[i].request->ticket;
    conch_request_retain(ticket->request);  // the work releases its own
    leave_instance(ticket);
    if (conch_refuse_if_unwanted(ticket, now, &todo)) continue;
    conch_queue_push_retry(&model->scheduler.queue, ticket);
    if (ticket->step) conch_sequences_retry(ticket, now);
  }
  end_work(work->instance, &todo);
  conch_run_errands(model, &todo);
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
  conch_errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  atomic_store(&model->scheduler.stopping, true);
  conch_refuse_all(&model->scheduler, conch_shutting_down(), &todo);
  if (model->sequences) conch_sequences_wind_down(model);
  for (size_t i = 0; i < model->instance_count; i++) tell_of_flow(&model->instances[i], &todo);
  conch_run_errands(model, &todo);
}

void conch_scheduler_wind_down(conch_model *model) {
  if (!model->sequences) return;
  conch_errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  conch_sequences_wind_down(model);
  attend_to_queue(model, &todo);
  conch_run_errands(model, &todo);
}

void conch_scheduler_close_sequence(conch_model *model, conch_table_key key) {
  conch_errands todo = {0};
  pthread_mutex_lock(&model->scheduler.mutex);
  conch_sequences_close(model, key);
  attend_to_queue(model, &todo);
  conch_run_errands(model, &todo);
}

void conch_scheduler_destroy(conch_model *model) {
  conch_scheduler *scheduler = &model->scheduler;
  conch_timer_cancel(model->runtime->timers, &scheduler->timer);
  if (model->sequences) conch_sequences_destroy(model);
  conch_queue_destroy(&scheduler->queue);
  conch_tally_destroy(&scheduler->tally);
  pthread_mutex_destroy(&scheduler->mutex);
}
