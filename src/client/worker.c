#include "client/worker.h"

#include "base/thread.h"

void conch_worker_init(conch_worker *worker) {
  *worker = (conch_worker){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static void *work(void *context) {
  conch_worker *worker = context;
  for (;;) {
    pthread_mutex_lock(&worker->mutex);
    while (!worker->tasks.first && !worker->finishing) {
      pthread_cond_wait(&worker->changed, &worker->mutex);
    }
    conch_link *link = conch_list_pop(&worker->tasks);
    pthread_mutex_unlock(&worker->mutex);
    if (!link) return NULL;
    conch_task *task = CONCH_CONTAINER_OF(link, conch_task, link);
    task->run(task);
  }
}

conch_status conch_worker_submit(conch_worker *worker, conch_task *task) {
  pthread_mutex_lock(&worker->mutex);
  conch_status status = worker->started
                            ? CONCH_OK
                            : conch_thread_start("conch-client", work, worker, &worker->thread);
  if (!status) {
    worker->started = true;
    conch_list_append(&worker->tasks, &task->link);
    pthread_cond_signal(&worker->changed);
  }
  pthread_mutex_unlock(&worker->mutex);
  return status;
}

void conch_worker_finish(conch_worker *worker) {
  pthread_mutex_lock(&worker->mutex);
  bool started = worker->started;
  worker->finishing = true;
  pthread_cond_signal(&worker->changed);
  pthread_mutex_unlock(&worker->mutex);
  if (started) pthread_join(worker->thread, NULL);
  pthread_cond_destroy(&worker->changed);
  pthread_mutex_destroy(&worker->mutex);
}
