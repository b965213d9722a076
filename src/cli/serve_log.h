// The server's log, in Triton's format. Lines go to a bounded buffer that a thread of its own
// writes out, so a reader that stops reading costs lines, and never time. Thread-safe.
#pragma once

#include <stdbool.h>

#include "base/log.h"
#include "base/status.h"

typedef struct conch_serve_log conch_serve_log;

// The log starts from a copy of `settings`, and appends to their file.
conch_status conch_serve_log_open(const conch_log_settings *settings, conch_serve_log **out_log);
// Its `write` may also be given a message of several lines.
conch_logger conch_serve_log_logger(conch_serve_log *log);

// Both wait a second at most for what is buffered to be written.
void conch_serve_log_flush(conch_serve_log *log);
void conch_serve_log_close(conch_serve_log *log);
