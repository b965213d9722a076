#include "cli/interruption.h"

#include <signal.h>
#include <unistd.h>

#include "cli/options.h"

// All that the signal handler needs.
static conch_progress progress;
static _Atomic(const char *) partial_output, partial_report;

static void die_of(int signal_number) {
  const char *output = atomic_load(&partial_output), *report = atomic_load(&partial_report);
  if (output) unlink(output);
  if (report) unlink(report);
  conch_progress_erase(&progress);
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

void conch_interruption_handle(void) {
  static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};
  for (size_t i = 0; i < CONCH_COUNT_OF(fatal); i++) {
    struct sigaction action;
    sigaction(fatal[i], NULL, &action);
    if (action.sa_handler == SIG_IGN) continue;  // as under nohup
    sigaction(fatal[i], &(struct sigaction){.sa_handler = die_of}, NULL);
  }
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
}

conch_progress *conch_interruption_watch(const conch_writer *writer, bool show_progress) {
  atomic_store(&partial_output, writer ? conch_writer_partial_path(writer) : NULL);
  conch_progress_erase(&progress);
  progress = conch_progress_start(show_progress);
  return &progress;
}

void conch_interruption_watch_report(const conch_sink *report) {
  atomic_store(&partial_report, report ? conch_sink_partial_path(report) : NULL);
}

int conch_interruption_report(conch_status status) {
  if (conch_sink_pipe_closed(status)) die_of(SIGPIPE);
  return conch_cli_report(status);
}
