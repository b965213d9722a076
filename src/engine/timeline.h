// When a request passed each stage, for its trace and for the statistics of responses.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "engine/tally.h"
#include "model/request.h"

// A ticket's, guarded by its scheduler's mutex.
typedef struct conch_timeline {
  conch_batch_times times;
  int64_t concluded;  // 0 unless it has run to its end
  size_t responses;   // of a decoupled model, so far
  int64_t last_response;
} conch_timeline;

// A decoupled model, which began the request at `started`, made this response by `ready`.
void conch_timeline_count_response(const conch_response *response, int64_t started, int64_t ready);

// A request, or one that a model made in order to answer it.
typedef struct conch_passage {
  const conch_request *request;
  size_t parent;  // its place in the list; the first has none
  conch_origin origin;
  int64_t arrived;
  conch_timeline timeline;
} conch_passage;

// For a request that has had its final response, and which keeps alive what the list points to.
// The list is empty if it was never submitted.
conch_status conch_timeline_collect(const conch_request *request, conch_arena *arena,
                                    conch_passage **out_passages, size_t *out_count);
