// A progress bar on standard error, if that is a terminal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct conch_progress {
  bool enabled, drawn;
  int64_t start;
} conch_progress;

conch_progress conch_progress_start(bool wanted);
// `share` is from 0 to 1, or negative if the total is unknown.
void conch_progress_draw(conch_progress *progress, double share, int64_t entries);
// Safe in a signal handler.
void conch_progress_erase(const conch_progress *progress);
