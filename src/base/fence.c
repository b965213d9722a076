#include "base/fence.h"

#include <semaphore.h>
#include <stdatomic.h>

#include "base/blocks.h"

struct conch_fence {
  atomic_int references;
  _Atomic(conch_fence_waiter *) waiters;  // newest first, or &signalled
  conch_status status;
};

static conch_fence_waiter signalled;

conch_fence *conch_fence_create(void) {
  conch_fence *fence = conch_block_acquire(sizeof(*fence), NULL);
  if (fence) *fence = (conch_fence){.references = 1};
  return fence;
}

conch_fence *conch_fence_retain(conch_fence *fence) {
  if (fence) atomic_fetch_add_explicit(&fence->references, 1, memory_order_relaxed);
  return fence;
}

void conch_fence_release(conch_fence *fence) {
  if (!fence || atomic_fetch_sub(&fence->references, 1) != 1) return;
  conch_status_free(fence->status);
  conch_block_release(fence, sizeof(*fence));
}

void conch_fence_signal(conch_fence *fence, conch_status status) {
  fence->status = status;
  conch_fence_waiter *oldest = NULL;
  for (conch_fence_waiter *waiter = atomic_exchange(&fence->waiters, &signalled); waiter;) {
    conch_fence_waiter *older = waiter->next;
    waiter->next = oldest;
    oldest = waiter;
    waiter = older;
  }
  while (oldest) {
    conch_fence_waiter *waiter = oldest;
    oldest = waiter->next;
    waiter->reached(waiter, conch_status_copy(status));
  }
}

bool conch_fence_passed(conch_fence *fence, conch_fence_waiter *waiter, conch_status *out_status) {
  *out_status = CONCH_OK;
  if (!fence) return true;
  waiter->next = atomic_load(&fence->waiters);
  while (waiter->next != &signalled) {
    if (atomic_compare_exchange_weak(&fence->waiters, &waiter->next, waiter)) return false;
  }
  *out_status = conch_status_copy(fence->status);
  return true;
}

typedef struct sleeper {
  conch_fence_waiter waiter;
  conch_status status;
  sem_t woken;
} sleeper;

static void wake(conch_fence_waiter *waiter, conch_status status) {
  sleeper *self = CONCH_CONTAINER_OF(waiter, sleeper, waiter);
  self->status = status;
  sem_post(&self->woken);
}

conch_status conch_fence_wait(conch_fence *fence) {
  sleeper asleep = {{wake}};
  sem_init(&asleep.woken, 0, 0);
  conch_status status;
  if (!conch_fence_passed(fence, &asleep.waiter, &status)) {
    while (sem_wait(&asleep.woken) != 0) continue;
    status = asleep.status;
  }
  sem_destroy(&asleep.woken);
  return status;
}
