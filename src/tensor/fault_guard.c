#include "tensor/fault_guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

#include "base/signals.h"

// A handler can take no lock, so the guards are a fixed table. `start` is set last, cleared first.
struct conch_fault_guard {
  _Atomic(char *) start;
  atomic_size_t size;
  atomic_bool tripped;
};

static conch_fault_guard guards[CONCH_MOST_FAULT_GUARDS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction previous;

static bool absorb(const void *address) {
  for (size_t i = 0; i < CONCH_MOST_FAULT_GUARDS; i++) {
    conch_fault_guard *guard = &guards[i];
    char *start = atomic_load(&guard->start);
    size_t size = atomic_load(&guard->size);
    if (!start || (uintptr_t)address - (uintptr_t)start >= size) continue;
    if (atomic_load(&guard->start) != start) continue;  // the size is its successor's
    atomic_store(&guard->tripped, true);
    return mmap(start, size, PROT_READ | PROT_WRITE,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
  return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
  int saved_errno = errno;
  bool absorbed = info->si_code > 0 && absorb(info->si_addr);  // from the kernel, not from kill()
  errno = saved_errno;
  if (absorbed) return;
  if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);
  } else if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) {
    previous.sa_handler(number);
  } else {
    sigaction(SIGBUS, &previous, NULL);
    raise(SIGBUS);
  }
}

static void install_handler(void) {
  struct sigaction current;
  sigaction(SIGBUS, NULL, &current);
  if ((current.sa_flags & SA_SIGINFO) && current.sa_sigaction == on_bus_error) return;
  // A driver's handler gives way to the one that it displaced: chained to it, ours would loop.
  static bool installed;
  if (installed && conch_is_driver_handler(&current)) return;
  installed = true;
  previous = current;
  struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  sigaction(SIGBUS, &ours, NULL);
}

conch_status conch_fault_guard_create(void *mapping, size_t size, conch_fault_guard **out_guard) {
  *out_guard = NULL;
  pthread_mutex_lock(&mutex);
  install_handler();
  for (size_t i = 0; i < CONCH_MOST_FAULT_GUARDS && !*out_guard; i++) {
    if (atomic_load(&guards[i].start)) continue;
    *out_guard = &guards[i];
    atomic_store(&guards[i].tripped, false);
    atomic_store(&guards[i].size, size);
    atomic_store(&guards[i].start, mapping);
  }
  pthread_mutex_unlock(&mutex);
  if (*out_guard) return CONCH_OK;
  return conch_fail(CONCH_RESOURCE_EXHAUSTED, "the limit of %d shared memory regions is reached",
                    CONCH_MOST_FAULT_GUARDS);
}

void conch_fault_guard_release(conch_fault_guard *guard) {
  if (guard) atomic_store(&guard->start, NULL);
}

bool conch_fault_guard_tripped(const conch_fault_guard *guard) {
  return atomic_load(&guard->tripped);
}
