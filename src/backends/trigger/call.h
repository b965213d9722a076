// One run of a producer for some events of a batch.
#pragma once

#include "backends/trigger/batch.h"
#include "device/queue.h"

// A request, and what becomes of it.
typedef struct conch_errand {
  conch_request *request;
  conch_response *response;
  conch_fence *answered;  // until then
} conch_errand;

typedef struct conch_producer_call {
  struct conch_producer_call *older;
  const conch_definition *definition;
  conch_event **events;
  size_t event_count;
  conch_errand *errands;  // one, or for a table as many as its rows need
  size_t errand_count;
} conch_producer_call;

// In inputs.c. The entries that an event gives the producer.
size_t conch_producer_rows(const conch_producer *producer, conch_event *event);

// In inputs.c. Makes the errands' requests. Copies on a device go to `*queue`, which is begun on
// first need; the requests are ready once they are done.
conch_status conch_call_prepare(conch_producer_call *call, const conch_trigger_batch *batch,
                                conch_device_queue **queue);

// In outputs.c. Gives the events their products, from responses that all succeeded. An output of
// the wrong length is CONCH_INVALID_ARGUMENT.
conch_status conch_call_deal_out(const conch_producer_call *call, conch_arena *arena);
