// On whose behalf a thread is inside ONNX Runtime. Its log and its allocator belong to the whole
// process and are told nothing of their caller, so they look here.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/log.h"
#include "base/text.h"
#include "ort/api.h"

typedef struct conch_ort_scope {
  const conch_logger *logger;
  conch_text model;
  bool running;         // rather than loading
  bool recycles;        // tensors lie in recycled blocks
  bool helps;           // it serves many runs, so the limit is on each tensor
  size_t memory_limit;  // on what this thread holds; 0 for none

  size_t memory_held;
  size_t memory_refused;  // the size of the last allocation that failed
  bool crowded_out;       // by other runs, and not by the limit
} conch_ort_scope;

// Scopes do not nest. `scope` must last until it is left.
void conch_ort_scope_enter(conch_ort_scope *scope);
void conch_ort_scope_leave(void);
// NULL outside any.
conch_ort_scope *conch_ort_scope_current(void);

// Passes a message to the current scope's logger.
OrtLog conch_ort_log;

// For ONNX Runtime's helper threads, each of which lives in a copy of the scope `context`.
OrtStartThread conch_ort_thread_start;
OrtJoinThread conch_ort_thread_join;
