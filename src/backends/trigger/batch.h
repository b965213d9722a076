// A batch of events in a trigger. It goes in rounds: the paths advance until they wait for
// producers, all of those that can run do so together, each on the events that want it, and so on.
#pragma once

#include <stdatomic.h>

#include "backends/trigger/event.h"
#include "detector/event_layout.h"

// The outputs, before the products'.
enum { CONCH_OUTPUT_RESULTS, CONCH_OUTPUT_PLACES, CONCH_OUTPUT_SECONDS, CONCH_OWN_OUTPUTS };

// Not for a label.
static inline size_t conch_output_of(const conch_product *product) {
  return CONCH_OWN_OUTPUTS + product->index - CONCH_EVENT_LABELS;
}

typedef struct conch_trigger {
  conch_menu menu;
  const conch_event_layout *layout;
  const conch_logger *logger;
  atomic_size_t failures;  // of a producer for an event
} conch_trigger;

typedef struct conch_trigger_batch {
  conch_trigger *trigger;
  const conch_events *given;
  conch_event *events;
  bool *asked;                          // by product: a request takes it
  conch_producer_set for_asked;         // what those need
  struct conch_producer_call *calls;    // newest first; their responses hold the products
  struct conch_producer_call *settled;  // the newest of the earlier rounds
} conch_trigger_batch;

// Takes the work, and finishes it.
void conch_trigger_start(conch_trigger *trigger, conch_work *work);

// In paths.c. Takes each path as far as the producers that are done allow, and adds to the
// event's `wanted`. True if all have ended.
bool conch_event_advance(conch_event *event, const conch_menu *menu);

// In results.c. The outputs of a batch whose rounds are over.
conch_status conch_trigger_answer(const conch_trigger_batch *batch);
