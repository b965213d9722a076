#include "ort/scope.h"

#include "base/memory.h"
#include "base/thread.h"

static _Thread_local conch_ort_scope *current;

void conch_ort_scope_enter(conch_ort_scope *scope) {
  current = scope;
}

void conch_ort_scope_leave(void) {
  current = NULL;
}

conch_ort_scope *conch_ort_scope_current(void) {
  return current;
}

void conch_ort_log(void *context, int severity, const char *category, const char *id,
                   const char *location, const char *message) {
  (void)context, (void)category, (void)id, (void)location;
  if (!current) return;
  // Errors are also returned, and what a run says would be repeated for every request.
  bool notable = severity == ORT_LOG_WARNING && !current->running;
  conch_log_at(current->logger, notable ? CONCH_LOG_WARNING : CONCH_LOG_VERBOSE, __FILE__, __LINE__,
               "model '%.*s': ONNX Runtime: %s", CONCH_SHOW(current->model), message);
}

typedef struct helper {
  pthread_t thread;
  conch_ort_scope scope;
  void (*run)(void *);
  void *argument;
} helper;

static void *run_helper(void *context) {
  helper *self = context;
  conch_ort_scope_enter(&self->scope);
  self->run(self->argument);
  conch_ort_scope_leave();
  return NULL;
}

void *conch_ort_thread_start(void *context, void (*run)(void *), void *argument) {
  helper *self = conch_malloc(sizeof(*self));
  if (!self) return NULL;
  *self = (helper){.scope = *(const conch_ort_scope *)context, .run = run, .argument = argument};
  conch_status status = conch_thread_start("conch-onnx", run_helper, self, &self->thread);
  if (!status) return self;
  conch_status_free(status);
  conch_free(self);
  return NULL;
}

void conch_ort_thread_join(void *thread) {
  helper *self = thread;
  pthread_join(self->thread, NULL);
  conch_free(self);
}
