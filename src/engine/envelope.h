// A response on its way: filled by a back end, then held until its fence and its copies are done.
#pragma once

#include "base/fence.h"
#include "base/list.h"
#include "device/device.h"
#include "engine/ticket.h"

typedef struct conch_envelope {
  // Until it is sealed, `outputs` has a place for each of the model's, at the ticket's positions.
  conch_response response;
  conch_link link;
  conch_fence *fence;    // what it waits for now
  conch_buffer *source;  // of the copy in flight
  conch_status verdict;  // the back end's error; outputs are kept until the fence all the same
  bool sealed, kept;
  // For conch_envelope_deliver.
  conch_fence_waiter waiter;
  void (*delivered)(struct conch_envelope *envelope);
} conch_envelope;

static inline conch_envelope *conch_envelope_of(conch_response *response) {
  return CONCH_CONTAINER_OF(response, conch_envelope, response);
}

// NULL without memory.
conch_envelope *conch_envelope_create(conch_ticket *ticket);

// These keep what a back end passed to conch_work_output, named and typed, and set its `data` and
// `size`: for one response, or for a whole batch, in counted memory that its responses will share.
// `writer` is the device of conch_work_device_output, or NULL.
conch_status conch_envelope_add(conch_envelope *envelope, size_t output, conch_column *column,
                                const conch_device *writer);
conch_status conch_output_share(conch_column *column, conch_arena *arena, conch_column *out_kept);
// Copies a column's shape and offsets into `arena`. False without memory.
CONCH_MUST_USE bool conch_output_copy_layout(conch_column *column, conch_arena *arena);

// Leaves just the wanted outputs, taking those it lacks from the item's share of `batch_outputs`,
// which may be NULL. The values must be ready.
conch_status conch_envelope_seal(conch_envelope *envelope, const conch_column *batch_outputs,
                                 const conch_work_item *item);

// Brings the outputs to the host, or to their destinations. If one has to be waited for, this sets
// `fence`, and is called again afterwards.
conch_status conch_envelope_fetch_next(conch_envelope *envelope);
// Once `fence` has passed.
void conch_envelope_end_wait(conch_envelope *envelope);
// All of that, for a sealed response that no back end made. True if it is done; if not, `delivered`
// is called when it is, from any thread. An error is left in the response.
bool conch_envelope_deliver(conch_envelope *envelope, void (*delivered)(conch_envelope *envelope));

// Takes `status`. The first error stands, and replaces the outputs.
void conch_envelope_fail(conch_envelope *envelope, conch_status status);
