// Writes traces on a thread of its own, so a slow disk costs traces and never a request's time.
// Every file is one JSON array. Thread-safe.
#pragma once

#include <stdbool.h>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

enum { CONCH_TRACE_BACKLOG = 64 << 20 };  // bytes that may wait; more are dropped, with a warning

typedef struct conch_trace_files conch_trace_files;

// Nothing is written until there are records. `path` and the logger must outlive the files.
conch_status conch_trace_files_create(const char *path, const conch_logger *logger,
                                      conch_trace_files **out_files);
// Writes what waits first. It may be NULL.
void conch_trace_files_destroy(conch_trace_files *files);

// Copies `records`, which are JSON objects with commas between. They make the next of PATH.0,
// PATH.1 and so on if `numbered`, and otherwise are added to PATH.
void conch_trace_files_add(conch_trace_files *files, conch_text records, bool numbered);
