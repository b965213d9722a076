#include "backends/llm/stateful/team.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"

// Longer than sampling takes, so that helpers stay from one token to the next.
#define HELPER_PATIENCE (300 * CONCH_MICROSECOND)
#define LEADER_PATIENCE (200 * CONCH_MICROSECOND)
// A helper stays this long before it makes way, so two teams do not swap at every loop.
#define SHORTEST_STAY CONCH_MILLISECOND
enum { SPINS_PER_LOOK_AT_CLOCK = 32 };

typedef struct helper {
  conch_task task;
  conch_team *team;
  size_t worker;
  atomic_bool out;  // queued in the pool, or running
} helper;

struct conch_team {
  // The current loop. The rest of it is safe to read once an item has been claimed.
  _Alignas(CONCH_ALIGNMENT) atomic_long unclaimed;  // may fall below 0
  void (*body)(const void *context, size_t index, size_t worker);
  const void *context;
  size_t count;

  _Alignas(CONCH_ALIGNMENT) atomic_size_t unfinished;
  atomic_bool leader_sleeps;

  _Alignas(CONCH_ALIGNMENT) atomic_size_t threads;  // that may take part
  atomic_bool resting;
  conch_pool *pool;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  size_t helper_count;
  helper helpers[];
};

// Runs items while there are any, and says whether there was one.
static bool take_items(conch_team *team, size_t worker) {
  size_t done = 0;
  while (atomic_load_explicit(&team->unclaimed, memory_order_relaxed) > 0) {
    long left = atomic_fetch_sub(&team->unclaimed, 1);
    if (left <= 0) break;
    team->body(team->context, team->count - (size_t)left, worker);
    done++;
  }
  if (done && atomic_fetch_sub(&team->unfinished, done) == done && team->leader_sleeps) {
    pthread_mutex_lock(&team->mutex);
    pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->mutex);
  }
  return done;
}

static void help(conch_task *task) {
  helper *self = CONCH_CONTAINER_OF(task, helper, task);
  conch_team *team = self->team;
  int64_t arrival = conch_now();
  for (int64_t now = arrival, last_work = arrival;
       now - last_work < HELPER_PATIENCE && self->worker < team->threads;) {
    bool worked = false;
    for (int spin = 0; spin < SPINS_PER_LOOK_AT_CLOCK && !worked; spin++) {
      worked = take_items(team, self->worker);
      if (!worked) conch_cpu_relax();
    }
    now = conch_now();
    if (worked) last_work = now;
    bool may_leave = now - arrival > SHORTEST_STAY || team->resting;
    if (may_leave && conch_pool_has_backlog(team->pool)) break;
  }
  pthread_mutex_lock(&team->mutex);
  self->out = false;
  pthread_cond_broadcast(&team->changed);
  pthread_mutex_unlock(&team->mutex);
}

conch_status conch_team_create(conch_pool *pool, size_t size, conch_team **out_team) {
  conch_team *team = conch_calloc_aligned(1, sizeof(*team) + (size - 1) * sizeof(helper));
  if (!team) return conch_out_of_memory();
  team->pool = pool;
  team->helper_count = size - 1;
  pthread_mutex_init(&team->mutex, NULL);
  pthread_cond_init(&team->changed, NULL);
  for (size_t i = 0; i < team->helper_count; i++) {
    team->helpers[i] = (helper){.task.run = help, .team = team, .worker = i + 1};
  }
  *out_team = team;
  return CONCH_OK;
}

void conch_team_destroy(conch_team *team) {
  if (!team) return;
  team->threads = 0;
  pthread_mutex_lock(&team->mutex);
  for (size_t i = 0; i < team->helper_count; i++) {
    while (team->helpers[i].out) pthread_cond_wait(&team->changed, &team->mutex);
  }
  pthread_mutex_unlock(&team->mutex);
  pthread_cond_destroy(&team->changed);
  pthread_mutex_destroy(&team->mutex);
  conch_free(team);
}

void conch_team_begin(conch_team *team, size_t threads) {
  team->threads = CONCH_MIN(threads, team->helper_count + 1);
  team->resting = false;
}

void conch_team_end(conch_team *team) {
  team->resting = true;
  for (size_t i = 0; i < team->helper_count; i++) {
    helper *member = &team->helpers[i];
    if (member->out && conch_pool_withdraw(team->pool, &member->task)) member->out = false;
  }
}

static void call_helpers(conch_team *team, size_t count) {
  for (size_t i = 0; i < count; i++) {
    helper *member = &team->helpers[i];
    if (member->out) continue;
    member->out = true;
    if (conch_pool_offer(team->pool, &member->task)) continue;
    member->out = false;
    team->threads = 1;  // the system refuses threads
    return;
  }
}

static void wait_for_items(conch_team *team) {
  for (int64_t deadline = 0; team->unfinished;) {
    for (int spin = 0; spin < SPINS_PER_LOOK_AT_CLOCK; spin++) {
      if (!team->unfinished) return;
      conch_cpu_relax();
    }
    int64_t now = conch_now();
    if (!deadline) deadline = now + LEADER_PATIENCE;
    if (now < deadline) continue;
    pthread_mutex_lock(&team->mutex);
    team->leader_sleeps = true;
    while (team->unfinished) pthread_cond_wait(&team->changed, &team->mutex);
    team->leader_sleeps = false;
    pthread_mutex_unlock(&team->mutex);
  }
}

void conch_team_for(conch_team *team, size_t count,
                    void (*body)(const void *context, size_t index, size_t worker),
                    const void *context) {
  size_t threads = team->threads;
  if (count <= 1 || threads <= 1) {
    for (size_t index = 0; index < count; index++) body(context, index, 0);
    return;
  }
  team->body = body;
  team->context = context;
  team->count = count;
  // The leader keeps the first item.
  atomic_store_explicit(&team->unfinished, count - 1, memory_order_relaxed);
  atomic_store_explicit(&team->unclaimed, (long)count - 1, memory_order_release);
  call_helpers(team, CONCH_MIN(count, threads) - 1);
  body(context, 0, 0);
  take_items(team, 0);
  wait_for_items(team);
}
