// Runs a session, on one thread at a time.
#pragma once

#include "ort/session.h"

typedef struct conch_ort_runner {
  const conch_ort_session *session;
  OrtRunOptions *options;
} conch_ort_runner;

conch_status conch_ort_runner_init(conch_ort_runner *runner, const conch_ort_session *session);
void conch_ort_runner_destroy(conch_ort_runner *runner);
// From any thread. While it is set, runs fail before their next node.
void conch_ort_runner_set_interrupted(conch_ort_runner *runner, bool interrupted);

typedef struct conch_ort_values {
  const char **names;
  OrtValue **values;
  size_t count;
} conch_ort_values;

// An output whose value is given is written there, and must then have that shape; one that is NULL
// is made, to be released. Only a failure in the graph is CONCH_INTERNAL, not one of memory.
conch_status conch_ort_run(conch_ort_runner *runner, conch_ort_values inputs,
                           conch_ort_values outputs);
