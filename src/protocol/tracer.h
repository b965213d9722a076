// Decides which requests are traced, and writes their traces to files as Triton does. Thread-safe.
// The files are written by a thread of its own, started on first need.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

typedef struct conch_tracer conch_tracer;

enum { CONCH_TRACE_TIMESTAMPS = 1, CONCH_TRACE_TENSORS = 2 };

typedef enum conch_trace_key {
  CONCH_TRACE_LEVEL,          // a set of the two above; none by default
  CONCH_TRACE_RATE,           // one request in so many; 1,000
  CONCH_TRACE_COUNT,          // how many more; -1, which is no limit
  CONCH_TRACE_LOG_FREQUENCY,  // how many make a numbered file; 0, which puts all in one
  CONCH_TRACE_KEY_COUNT,
} conch_trace_key;

typedef struct conch_trace_values {
  int64_t of[CONCH_TRACE_KEY_COUNT];
  bool given[CONCH_TRACE_KEY_COUNT];
} conch_trace_values;

// Zeroed, nothing is traced.
typedef struct conch_trace_options {
  const char *file;
  conch_trace_values values;
  bool open_telemetry;  // was asked for, and only draws a warning
} conch_trace_options;

// The options' file and the logger must outlive the tracer.
conch_status conch_tracer_create(const conch_trace_options *options, const conch_logger *logger,
                                 conch_tracer **out_tracer);
// Writes what it still holds. It may be NULL.
void conch_tracer_destroy(conch_tracer *tracer);

// These are about one model, or with an empty name about all that have no values of their own.

// Takes the values that are given. Those `cleared` go back to the server's, or to the options'.
conch_status conch_tracer_change(conch_tracer *tracer, conch_text model,
                                 const conch_trace_values *values,
                                 const bool cleared[CONCH_TRACE_KEY_COUNT]);
// What is in force, all of it given.
conch_trace_options conch_tracer_describe(conch_tracer *tracer, conch_text model);

// Raised while any request could be traced, and cheap enough to ask for every one.
const atomic_bool *conch_tracer_activity(const conch_tracer *tracer);

typedef struct conch_trace_sample {
  int64_t level;  // 0 if the request is not to be traced
  struct conch_trace_scope *scope;
} conch_trace_sample;

// Counts a request. If it is to be traced, conch_tracer_record must follow.
conch_trace_sample conch_tracer_sample(conch_tracer *tracer, conch_text model);
// The first of `count` ids that no other trace has.
uint64_t conch_tracer_take_ids(conch_tracer *tracer, size_t count);
// `records` are JSON objects with commas between, or nothing if the trace was lost.
void conch_tracer_record(conch_tracer *tracer, conch_trace_sample sample, conch_text records);
