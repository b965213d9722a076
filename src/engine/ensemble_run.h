// One request in an ensemble. Only for ensemble.c, which hands it its events one thread at a time,
// and ensemble_steps.c, which follows the graph.
#pragma once

#include "engine/ensemble_plan.h"
#include "engine/envelope.h"
#include "engine/gate.h"

// What its requests share, guarded by the scheduler's mutex.
typedef struct conch_ensemble {
  conch_ensemble_plan plan;
  conch_gate *gates;  // by step, for `max_inflight_requests`
  size_t runs, bytes;
} conch_ensemble;

// A run, or one call of a step, that may have to wait at a gate.
typedef struct conch_ensemble_party {
  conch_gate_party at_gate;
  struct conch_ensemble_run *run;
} conch_ensemble_party;

// It lives in the request's arena.
typedef struct conch_ensemble_run {
  conch_ticket *ticket;
  conch_ensemble *ensemble;

  // Events, for whichever thread has the run.
  pthread_mutex_t mutex;
  conch_list responses, admitted;
  bool stirred, driven;
  conch_task task;

  // The rest is that thread's.
  conch_lending lending;
  conch_ensemble_party party;
  conch_table_key sequence;  // empty unless a step takes sequences
  conch_lane_place place;
  bool waits, delivering, finished;
  conch_status status;  // the first error
  int64_t started, busy;
  const char *device;

  conch_model **models;      // by step; NULL for one that no wanted output needs
  size_t *readers;           // by tensor: the calls that take it, and the response
  conch_list frames;         // the tensors and calls of one scope, once
  conch_list answers;        // the frames of the outputs' scope, oldest first
  conch_list ready, active;  // calls
  bool paused, flooded;
} conch_ensemble_run;

// ensemble.c: what a step's request responds to, and what a party's task runs.
void conch_ensemble_post_response(conch_ensemble_run *run, conch_response *response);
conch_ensemble_party conch_ensemble_party_of(conch_ensemble_run *run);

// ensemble_steps.c. Errors go to conch_steps_fail.

// Finds the models, and makes the steps that need only the request's inputs ready.
void conch_steps_begin(conch_ensemble_run *run);
void conch_steps_take_response(conch_ensemble_run *run, conch_response *response);
void conch_steps_admit(conch_ensemble_party *party);
// Submits the calls that are ready, and pauses or resumes streams.
void conch_steps_advance(conch_ensemble_run *run);
// Takes `status`, which may be success. The first error stands, and cancels the calls.
void conch_steps_fail(conch_ensemble_run *run, conch_status status);

bool conch_steps_has_answer(const conch_ensemble_run *run);
// Moves the oldest answer into the envelope, and seals it.
conch_status conch_steps_take_answer(conch_ensemble_run *run, conch_envelope *envelope);
// Once no call is active: frees what is left.
void conch_steps_end(conch_ensemble_run *run);
