// A response on its way: filled by a back end, then held until its fence and its copies are done.
#pragma once

#include "base/fence.h"
#include "base/list.h"
#include "engine/ticket.h"

typedef struct conch_envelope {
  // Until it is sealed, `outputs` has a place for each of the model's, at the ticket's positions.
  conch_response response;
  conch_link link;
  conch_fence *fence;    // what it waits for now
  conch_buffer *source;  // of the copy in flight
  conch_status verdict;  // the back end's error; outputs are kept until the fence all the same
  bool sealed;
} conch_envelope;

// NULL without memory.
conch_envelope *conch_envelope_create(conch_ticket *ticket);

// Makes `out_kept` a copy in `arena` of what a back end passed to conch_work_output, with a
// reference to its buffer. If it has none, memory is found: counted if `shared`, else in `arena`.
conch_status conch_output_keep(const conch_config_output *declared, conch_column *column,
                               bool shared, conch_arena *arena, conch_column *out_kept);

// Leaves just the wanted outputs, taking those it lacks from the item's share of `batch_outputs`,
// which may be NULL. The values must be ready.
conch_status conch_envelope_seal(conch_envelope *envelope, const conch_column *batch_outputs,
                                 const conch_work_item *item);

// Starts bringing one output to the host and sets `fence`, unless all are where they should be.
conch_status conch_envelope_fetch_next(conch_envelope *envelope);
// Once `fence` has passed.
void conch_envelope_end_wait(conch_envelope *envelope);

// Takes `status`. The first error stands, and replaces the outputs.
void conch_envelope_fail(conch_envelope *envelope, conch_status status);
