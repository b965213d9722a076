#include "base/pool.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"
#include "base/thread.h"

// Waking a sleeping thread costs about this much, so spinning longer could not pay.
#define SPIN_TIME (20 * CONCH_MICROSECOND)

struct conch_pool {
  pthread_mutex_t mutex;
  pthread_cond_t task_queued, helper_done;
  conch_list tasks;
  atomic_size_t backlog;  // tasks.count, for those that look without the mutex
  size_t size, started, sleeping;
  bool spinning, stopping;
  pthread_t threads[];
};

conch_status conch_pool_create(size_t threads, conch_pool **out_pool) {
  conch_pool *pool = conch_calloc(1, sizeof(*pool) + threads * sizeof(pthread_t));
  if (!pool) return conch_out_of_memory();
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->task_queued, NULL);
  pthread_cond_init(&pool->helper_done, NULL);
  pool->size = threads;
  *out_pool = pool;
  return CONCH_OK;
}

void conch_pool_rest(conch_pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  pool->stopping = true;
  pthread_cond_broadcast(&pool->task_queued);
  pthread_mutex_unlock(&pool->mutex);
  for (size_t i = 0; i < pool->started; i++) pthread_join(pool->threads[i], NULL);
  pool->started = 0;
  pool->stopping = false;
}

void conch_pool_destroy(conch_pool *pool) {
  if (!pool) return;
  conch_pool_rest(pool);
  pthread_cond_destroy(&pool->helper_done);
  pthread_cond_destroy(&pool->task_queued);
  pthread_mutex_destroy(&pool->mutex);
  conch_free(pool);
}

size_t conch_pool_size(const conch_pool *pool) {
  return pool->size;
}

bool conch_pool_has_backlog(conch_pool *pool) {
  return atomic_load_explicit(&pool->backlog, memory_order_relaxed) > 0;
}

static void dequeue(conch_pool *pool, conch_task *task) {
  conch_list_remove(&pool->tasks, &task->link);
  task->queued = false;
  atomic_store_explicit(&pool->backlog, pool->tasks.count, memory_order_relaxed);
}

// Called and left with the mutex held. One thread spins at a time, and none on a single core.
static void spin_for_a_task(conch_pool *pool) {
  if (pool->spinning || pool->size == 1) return;
  pool->spinning = true;
  pthread_mutex_unlock(&pool->mutex);
  int64_t end = conch_now() + SPIN_TIME;
  while (!conch_pool_has_backlog(pool) && conch_now() < end) conch_cpu_relax();
  pthread_mutex_lock(&pool->mutex);
  pool->spinning = false;
}

static void *work(void *context) {
  conch_pool *pool = context;
  pthread_mutex_lock(&pool->mutex);
  for (;;) {
    if (!pool->tasks.count) spin_for_a_task(pool);
    while (!pool->tasks.count && !pool->stopping) {
      pool->sleeping++;
      pthread_cond_wait(&pool->task_queued, &pool->mutex);
      pool->sleeping--;
    }
    if (!pool->tasks.first) break;
    conch_task *task = CONCH_CONTAINER_OF(pool->tasks.first, conch_task, link);
    dequeue(pool, task);
    pthread_mutex_unlock(&pool->mutex);
    task->run(task);
    pthread_mutex_lock(&pool->mutex);
  }
  pthread_mutex_unlock(&pool->mutex);
  return NULL;
}

// With the mutex held. Fails if no thread exists to run the task.
static bool enqueue(conch_pool *pool, conch_task *task) {
  size_t idle = pool->sleeping + pool->spinning;
  if (pool->tasks.count >= idle && pool->started < pool->size && !pool->stopping) {
    conch_status status =
        conch_thread_start("conch-worker", work, pool, &pool->threads[pool->started]);
    if (!status) pool->started++;
    conch_status_free(status);
  }
  if (!pool->started) return false;
  task->queued = true;
  conch_list_append(&pool->tasks, &task->link);
  atomic_store_explicit(&pool->backlog, pool->tasks.count, memory_order_relaxed);
  if (pool->sleeping && pool->tasks.count > pool->spinning) pthread_cond_signal(&pool->task_queued);
  return true;
}

bool conch_pool_offer(conch_pool *pool, conch_task *task) {
  pthread_mutex_lock(&pool->mutex);
  bool queued = enqueue(pool, task);
  pthread_mutex_unlock(&pool->mutex);
  return queued;
}

void conch_pool_submit(conch_pool *pool, conch_task *task) {
  if (!conch_pool_offer(pool, task)) task->run(task);
}

bool conch_pool_withdraw(conch_pool *pool, conch_task *task) {
  pthread_mutex_lock(&pool->mutex);
  bool queued = task->queued;
  if (queued) dequeue(pool, task);
  pthread_mutex_unlock(&pool->mutex);
  return queued;
}

enum { MOST_HELPERS = 255 };

typedef struct shared_loop {
  conch_pool *pool;
  void (*body)(void *context, size_t index, size_t worker);
  void *context;
  size_t count;
  atomic_size_t next_index;
  size_t helpers_out;  // guarded by the pool's mutex
} shared_loop;

typedef struct loop_helper {
  conch_task task;
  shared_loop *loop;
  size_t worker;
} loop_helper;

static void take_indices(shared_loop *loop, size_t worker) {
  for (size_t index; (index = atomic_fetch_add(&loop->next_index, 1)) < loop->count;) {
    loop->body(loop->context, index, worker);
  }
}

static void help(conch_task *task) {
  loop_helper *helper = CONCH_CONTAINER_OF(task, loop_helper, task);
  conch_pool *pool = helper->loop->pool;
  take_indices(helper->loop, helper->worker);
  pthread_mutex_lock(&pool->mutex);
  if (--helper->loop->helpers_out == 0) pthread_cond_broadcast(&pool->helper_done);
  pthread_mutex_unlock(&pool->mutex);
}

void conch_pool_for(conch_pool *pool, size_t count, size_t most_threads,
                    void (*body)(void *context, size_t index, size_t worker), void *context) {
  shared_loop loop = {.pool = pool, .body = body, .context = context, .count = count};
  size_t threads = CONCH_MIN(count, most_threads);
  if (threads > 1) threads = CONCH_MIN(threads, CONCH_MIN(pool->size, (size_t)MOST_HELPERS + 1));
  if (threads <= 1) {
    take_indices(&loop, 0);
    return;
  }

  loop_helper helpers[MOST_HELPERS];
  pthread_mutex_lock(&pool->mutex);
  for (size_t i = 0; i < threads - 1; i++) {
    helpers[i] = (loop_helper){.task.run = help, .loop = &loop, .worker = i + 1};
    loop.helpers_out += enqueue(pool, &helpers[i].task);
  }
  pthread_mutex_unlock(&pool->mutex);

  take_indices(&loop, 0);

  pthread_mutex_lock(&pool->mutex);
  for (size_t i = 0; i < threads - 1; i++) {
    if (!helpers[i].task.queued) continue;
    dequeue(pool, &helpers[i].task);
    loop.helpers_out--;
  }
  while (loop.helpers_out) pthread_cond_wait(&pool->helper_done, &pool->mutex);
  pthread_mutex_unlock(&pool->mutex);
}
