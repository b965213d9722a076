#include "device/accelerator/completer.h"

#include "base/clock.h"
#include "base/cpu.h"
#include "base/thread.h"

static void *run_tasks(void *context) {
  conch_completer *completer = context;
  bool spins = conch_cpu_count() >= CONCH_CORES_FOR_SPINNING;
  pthread_mutex_lock(&completer->mutex);
  for (;;) {
    conch_link *link = conch_list_pop(&completer->tasks);
    completer->busy = link != NULL;
    if (!link) {
      pthread_cond_broadcast(&completer->became_idle);
      completer->posted = false;
      if (spins) conch_spin_for(&completer->posted, &completer->mutex);
      while (!completer->posted) pthread_cond_wait(&completer->work_came, &completer->mutex);
      continue;
    }
    conch_task *task = CONCH_CONTAINER_OF(link, conch_task, link);
    task->queued = false;
    pthread_mutex_unlock(&completer->mutex);
    task->run(task);
    pthread_mutex_lock(&completer->mutex);
  }
  return NULL;
}

conch_status conch_completer_start(conch_completer *completer) {
  *completer = (conch_completer){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
  conch_condition_init(&completer->became_idle);
  pthread_t thread;
  CONCH_TRY(conch_thread_start("conch-device", run_tasks, completer, &thread));
  pthread_detach(thread);
  return CONCH_OK;
}

void conch_completer_post(conch_completer *completer, conch_task *task) {
  pthread_mutex_lock(&completer->mutex);
  if (!task->queued) conch_list_append(&completer->tasks, &task->link);
  task->queued = true;
  completer->posted = true;
  pthread_mutex_unlock(&completer->mutex);
  pthread_cond_signal(&completer->work_came);
}

void conch_completer_drain(conch_completer *completer, int64_t deadline) {
  pthread_mutex_lock(&completer->mutex);
  while ((completer->busy || completer->tasks.count) && conch_now() < deadline)
    conch_condition_wait_until(&completer->became_idle, &completer->mutex, deadline);
  pthread_mutex_unlock(&completer->mutex);
}
