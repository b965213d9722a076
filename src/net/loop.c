// The mailbox is a lock-free stack: whoever finds it empty rings the bell, an eventfd, and the loop
// takes the whole stack at once and turns it over. (uv_async would spin on a preempted sender.)
#include "net/loop.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <uv.h>

#include "base/memory.h"
#include "base/thread.h"

struct conch_loop {
  // Other threads write to these, so a handle that never changes keeps them apart from the rest.
  _Atomic(conch_letter *) mailbox;  // newest first
  atomic_int posters;  // threads within conch_loop_post, whose letter may be delivered already
  int bell;
  uv_poll_t bell_watch;

  uv_loop_t uv;
  uv_prepare_t before_sleep;
  pthread_t thread;
  conch_list chores;
  bool posted_to_itself;  // and so rang no bell
  _Alignas(CONCH_ALIGNMENT) char read_buffer[CONCH_READ_BUFFER_SIZE];
};

static _Thread_local const conch_loop *current_loop;

bool conch_loop_is_current(const conch_loop *loop) {
  return current_loop == loop;
}

char *conch_loop_read_buffer(conch_loop *loop) {
  return loop->read_buffer;
}

uv_loop_t *conch_loop_uv(conch_loop *loop) {
  return &loop->uv;
}

// Returns whether the mailbox was empty.
static bool push(conch_loop *loop, conch_letter *letter) {
  conch_letter *newest = atomic_load_explicit(&loop->mailbox, memory_order_relaxed);
  do {
    letter->next = newest;
  } while (!atomic_compare_exchange_weak(&loop->mailbox, &newest, letter));
  return !newest;
}

void conch_loop_post(conch_loop *loop, conch_letter *letter) {
  if (conch_loop_is_current(loop)) {
    push(loop, letter);
    loop->posted_to_itself = true;
    return;
  }
  atomic_fetch_add(&loop->posters, 1);
  if (push(loop, letter)) eventfd_write(loop->bell, 1);
  atomic_fetch_sub(&loop->posters, 1);
}

// Oldest first.
static conch_letter *take_letters(conch_loop *loop) {
  conch_letter *taken = NULL;
  for (conch_letter *letter = atomic_exchange(&loop->mailbox, NULL), *older; letter;
       letter = older) {
    older = letter->next;
    letter->next = taken;
    taken = letter;
  }
  return taken;
}

static void deliver_letters(conch_loop *loop) {
  loop->posted_to_itself = false;
  for (conch_letter *letter = take_letters(loop), *next; letter; letter = next) {
    next = letter->next;  // the delivery may free it
    letter->deliver(letter);
  }
}

static void answer_bell(uv_poll_t *watch, int error, int events) {
  (void)error, (void)events;
  conch_loop *loop = watch->data;
  eventfd_t rings;
  eventfd_read(loop->bell, &rings);
  deliver_letters(loop);
}

void conch_loop_defer(conch_loop *loop, conch_chore *chore) {
  if (!chore->due) conch_list_append(&loop->chores, &chore->link);
  chore->due = true;
}

void conch_loop_forget(conch_loop *loop, conch_chore *chore) {
  if (chore->due) conch_list_remove(&loop->chores, &chore->link);
  chore->due = false;
}

static void finish_turn(uv_prepare_t *handle) {
  conch_loop *loop = handle->data;
  while (loop->posted_to_itself || loop->chores.first) {
    if (loop->posted_to_itself) {
      deliver_letters(loop);
    } else {
      conch_chore *chore = CONCH_CONTAINER_OF(loop->chores.first, conch_chore, link);
      conch_loop_forget(loop, chore);
      chore->run(chore);
    }
  }
}

typedef struct remote_call {
  conch_letter letter;
  void (*function)(void *context);
  void *context;
  sem_t done;
} remote_call;

static void run_remote_call(conch_letter *letter) {
  remote_call *call = CONCH_CONTAINER_OF(letter, remote_call, letter);
  call->function(call->context);
  sem_post(&call->done);
}

void conch_loop_call(conch_loop *loop, void (*function)(void *context), void *context) {
  remote_call call = {.letter.deliver = run_remote_call, .function = function, .context = context};
  sem_init(&call.done, 0, 0);
  conch_loop_post(loop, &call.letter);
  while (sem_wait(&call.done) != 0) continue;  // a signal's handler ran
  sem_destroy(&call.done);
}

// Leaves nothing of the loop's own that would keep it running.
static void stop_waiting_for_letters(void *context) {
  conch_loop *loop = context;
  uv_unref((uv_handle_t *)&loop->bell_watch);
}

static void close_uv(conch_loop *loop) {
  if (loop->bell_watch.data) uv_close((uv_handle_t *)&loop->bell_watch, NULL);
  uv_close((uv_handle_t *)&loop->before_sleep, NULL);
  uv_run(&loop->uv, UV_RUN_DEFAULT);
  uv_loop_close(&loop->uv);
}

static void *run(void *context) {
  conch_loop *loop = context;
  current_loop = loop;
  do {
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    finish_turn(&loop->before_sleep);
  } while (uv_loop_alive(&loop->uv));
  return NULL;
}

static conch_status start(conch_loop *loop) {
  uv_prepare_init(&loop->uv, &loop->before_sleep);
  loop->before_sleep.data = loop;
  uv_prepare_start(&loop->before_sleep, finish_turn);
  uv_unref((uv_handle_t *)&loop->before_sleep);

  loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  int error = loop->bell < 0 ? errno : -uv_poll_init(&loop->uv, &loop->bell_watch, loop->bell);
  if (error) return conch_fail_errno(error, "cannot create an event loop");
  loop->bell_watch.data = loop;
  uv_poll_start(&loop->bell_watch, UV_READABLE, answer_bell);
  return conch_thread_start("conch-io", run, loop, &loop->thread);
}

static void free_loop(conch_loop *loop) {
  close_uv(loop);
  if (loop->bell >= 0) close(loop->bell);
  conch_free(loop);
}

conch_status conch_loop_create(conch_loop **out_loop) {
  conch_loop *loop = conch_malloc_aligned(sizeof(*loop));
  if (!loop) return conch_out_of_memory();
  memset(loop, 0, offsetof(conch_loop, read_buffer));  // its pages stay untouched until needed
  int error = -uv_loop_init(&loop->uv);
  if (error) {
    conch_free(loop);
    return conch_fail_errno(error, "cannot create an event loop");
  }
  conch_status status = start(loop);
  if (status) {
    free_loop(loop);
    return status;
  }
  *out_loop = loop;
  return CONCH_OK;
}

void conch_loop_destroy(conch_loop *loop) {
  if (!loop) return;
  conch_loop_call(loop, stop_waiting_for_letters, loop);
  pthread_join(loop->thread, NULL);
  while (atomic_load(&loop->posters)) sched_yield();
  free_loop(loop);
}
