#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"

#define BAR_FULL "=============================="
#define ERASE_REST "\033[K"

conch_progress conch_progress_start(bool wanted) {
  const char *terminal = getenv("TERM");
  bool capable = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
  return (conch_progress){.enabled = wanted && capable, .start = conch_now()};
}

// A line that wraps could not be drawn over.
static int usable_columns(void) {
  struct winsize size;
  return !ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col - 1 : 79;
}

void conch_progress_draw(conch_progress *progress, double share, int64_t entries) {
  if (!progress->enabled) return;
  double seconds = (double)(conch_now() - progress->start) / CONCH_SECOND;
  char bar[64] = "", left[48] = "", line[200];
  if (share >= 0) {
    int width = (int)strlen(BAR_FULL);
    snprintf(bar, sizeof(bar), "[%-*.*s] %3d%%  ", width, (int)(share * width), BAR_FULL,
             (int)(share * 100));
  }
  if (share > 0) {
    int64_t due = (int64_t)(seconds / share - seconds + 0.5);
    snprintf(left, sizeof(left), ", %" PRId64 ":%02d left", due / 60, (int)(due % 60));
  }
  snprintf(line, sizeof(line), "%s%" PRId64 " entries, %.0f/s%s", bar, entries,
           (double)entries / seconds, left);
  progress->drawn = true;
  fprintf(stderr, "\r%.*s" ERASE_REST, usable_columns(), line);
}

void conch_progress_erase(const conch_progress *progress) {
  if (progress->drawn && write(STDERR_FILENO, "\r" ERASE_REST, strlen("\r" ERASE_REST)) < 0) return;
}
