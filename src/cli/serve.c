// conch serve
//
// The main thread loads, serves and drains. Another waits for signals, so that the process ends in
// time even if the main thread is held up by a model that does not return. Meanwhile it trims
// the memory that is kept for reuse.
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/blocks.h"
#include "base/clock.h"
#include "base/thread.h"
#include "cli/cli.h"
#include "cli/serve_flags.h"

// Supervisors often signal a process and then its group: that is not a user's impatience.
#define ECHO_TIME CONCH_SECOND
// For models to notice that they were cancelled.
#define GRACE_TIME (3 * CONCH_SECOND)
// What a burst took goes back to the system once it has lain unused for so long.
#define TRIM_TIME (5 * CONCH_SECOND)

enum { EXIT_FAILED = 1, SIGNAL_DISMISS = SIGURG };

typedef struct serving {
  conch_serve_options options;
  conch_serve_log *log;
  conch_logger logger;
  sigset_t signals;
  sem_t stop;
  atomic_bool finished;
} serving;

// Returns SIGINT or SIGTERM, or 0 at the deadline or once the main thread has finished.
static int wait_for_signal(serving *run, int64_t deadline) {
  for (int64_t left; !atomic_load(&run->finished) && (left = deadline - conch_now()) > 0;) {
    struct timespec wait = {left / CONCH_SECOND, left % CONCH_SECOND};
    int number = sigtimedwait(&run->signals, NULL, &wait);
    if (number == SIGINT || number == SIGTERM) return number;
  }
  return 0;
}

static void *watch_signals(void *context) {
  serving *run = context;
  int number;
  while (!(number = wait_for_signal(run, conch_now() + TRIM_TIME))) {
    if (atomic_load(&run->finished)) return NULL;
    conch_blocks_trim(TRIM_TIME);
  }
  CONCH_LOG(&run->logger, INFO, "Signal (%d) received", number);
  int64_t start = conch_now();
  sem_post(&run->stop);
  do {
    number = wait_for_signal(run, start + run->options.exit_timeout + GRACE_TIME);
  } while (number && conch_now() < start + ECHO_TIME);
  if (atomic_load(&run->finished)) return NULL;
  CONCH_LOG(&run->logger, WARNING, "Exiting now: %s",
            number ? "a second signal was received" : "a model did not stop when asked");
  conch_serve_log_flush(run->log);
  _exit(number ? EXIT_FAILED : 0);
}

static conch_status show_configs(conch_engine *engine) {
  conch_arena arena = {0};
  conch_index_entry *entries;
  size_t count;
  conch_status status = conch_engine_index(engine, (conch_text){0}, &arena, &entries, &count);
  for (size_t i = 0; !status && i < count; i++) {
    conch_model *model = NULL;
    if (entries[i].state == CONCH_MODEL_READY)
      status = conch_engine_find(engine, entries[i].name, entries[i].version, &model);
    if (model) status = conch_cli_show_config(conch_model_get_config(model));
    conch_model_release(model);
  }
  conch_arena_clear(&arena);
  return status;
}

static void announce(serving *run, const conch_server *server) {
  static const char *const services[CONCH_PORT_COUNT] = {[CONCH_PORT_GRPC] = "GRPCInferenceService",
                                                         [CONCH_PORT_HTTP] = "HTTPService",
                                                         [CONCH_PORT_METRICS] = "Metrics Service"};
  for (conch_port port = 0; port < CONCH_PORT_COUNT; port++) {
    const conch_listener *listener = conch_server_listener(server, port);
    if (!listener) continue;
    CONCH_LOG(&run->logger, INFO, "Started %s at %s", services[port],
              conch_listener_name(listener));
  }
}

static conch_status serve_until_signalled(serving *run, conch_engine *engine) {
  if (sem_trywait(&run->stop) == 0) return CONCH_OK;  // while the models were loading
  conch_server *server;
  CONCH_TRY(conch_server_start(&run->options.server, engine, &server));
  announce(run, server);
  while (sem_wait(&run->stop) != 0) continue;
  CONCH_LOG(&run->logger, INFO, "Waiting for in-flight requests to complete");
  if (!conch_server_drain(server, conch_now() + run->options.exit_timeout)) {
    CONCH_LOG(&run->logger, WARNING, "Exit timeout expired: cancelling what is still in flight");
  }
  conch_server_destroy(server);
  return CONCH_OK;
}

static conch_status run_engine(serving *run) {
  const char *id = run->options.id;
  CONCH_LOG(&run->logger, INFO, "conch " CONCH_VERSION "%s%s", id ? ", server id " : "",
            id ? id : "");
  conch_triton_flags_note(&run->options.triton, &run->logger);
  conch_engine_options options = run->options.common.engine;
  options.logger = run->logger;
  conch_engine *engine;
  CONCH_TRY(conch_engine_create(&options, &engine));
  conch_status status = conch_serve_models_load(&run->options.models, engine);
  if (!status)
    status =
        run->options.common.show_config ? show_configs(engine) : serve_until_signalled(run, engine);
  conch_engine_destroy(engine);
  return status;
}

// The signals stay blocked afterwards, so that a late one does not change the exit status.
static conch_status run_with_signal_watcher(serving *run) {
  sigemptyset(&run->signals);
  sigaddset(&run->signals, SIGINT);
  sigaddset(&run->signals, SIGTERM);
  sigaddset(&run->signals, SIGNAL_DISMISS);
  pthread_sigmask(SIG_BLOCK, &run->signals, NULL);
  sem_init(&run->stop, 0, 0);
  pthread_t watcher;
  conch_status status = conch_thread_start("conch-signals", watch_signals, run, &watcher);
  if (!status) {
    status = run_engine(run);
    atomic_store(&run->finished, true);
    pthread_kill(watcher, SIGNAL_DISMISS);
    pthread_join(watcher, NULL);
  }
  sem_destroy(&run->stop);
  return status;
}

// The usual soft limit of 1,024 is there for programs that use select().
static void raise_descriptor_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

static int serve(serving *run) {
  raise_descriptor_limit();
  run->logger = conch_serve_log_logger(run->log);
  conch_status status = run_with_signal_watcher(run);
  if (status) CONCH_LOG(&run->logger, ERROR, "%s", conch_status_message(status));
  conch_serve_log_close(run->log);
  if (!status) return 0;
  // Whoever started the server must learn why it failed, wherever the log goes.
  if (run->options.log.file || run->options.log.hidden[CONCH_LOG_ERROR]) {
    conch_cli_report(status);
  } else {
    conch_status_free(status);
  }
  return EXIT_FAILED;
}

int conch_cli_serve(int argc, char **argv, const conch_backend *const *backends) {
  conch_arena arena = {0};
  serving run = {0};
  conch_status status = conch_serve_parse_flags(argc, argv, backends, &arena, &run.options);
  if (!status && !run.options.help_shown) status = conch_serve_log_open(&run.options.log, &run.log);
  int exit_status = run.log ? serve(&run) : conch_cli_report(status) ? EXIT_FAILED : 0;
  conch_arena_clear(&arena);
  return exit_status;
}
