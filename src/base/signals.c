#include "base/signals.h"

#include <dlfcn.h>
#include <string.h>

#include "base/file.h"
#include "base/thread.h"

enum { STANDARD_SIGNALS = 32 };

// By its library, so that a handler which another thread installs meanwhile is left alone.
bool conch_is_driver_handler(const struct sigaction *action) {
  Dl_info place;
  if (!dladdr((void *)action->sa_handler, &place) || !place.dli_fname) return false;
  conch_text name = conch_path_name(place.dli_fname);
  return conch_text_starts_with(name, "libLLVM") || conch_text_starts_with(name, "libpocl");
}

typedef struct call {
  conch_status (*body)(void *context);
  void *context;
} call;

static void *run_call(void *context) {
  const call *self = context;
  struct sigaction before[STANDARD_SIGNALS] = {0}, after;
  for (int number = 1; number < STANDARD_SIGNALS; number++)
    sigaction(number, NULL, &before[number]);
  stack_t stack;  // a sanitizer unmaps it as the thread ends, so it must not be LLVM's
  sigaltstack(NULL, &stack);
  conch_status status = self->body(self->context);
  sigaltstack(&stack, NULL);
  for (int number = 1; number < STANDARD_SIGNALS; number++) {
    if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before[number].sa_handler &&
        conch_is_driver_handler(&after) && !conch_is_driver_handler(&before[number])) {
      sigaction(number, &before[number], NULL);
    }
  }
  return status;
}

conch_status conch_call_driver(conch_status (*body)(void *context), void *context) {
  pthread_t thread;
  call self = {body, context};
  CONCH_TRY(conch_thread_start("conch-driver", run_call, &self, &thread));
  void *status;
  pthread_join(thread, &status);
  return status;
}
