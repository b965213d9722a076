// `preserve_ordering`: holds back responses until those of earlier requests have left.
#pragma once

#include <stdatomic.h>

#include "base/list.h"
#include "engine/ticket.h"

// A request's place in the order. It lives in the request's arena.
typedef struct conch_turn {
  conch_link link;
  conch_list parked;  // envelopes
  bool taken;
  atomic_bool held_back;  // a stream whose turn has not come is paused, so little is parked
} conch_turn;

// Guarded by the scheduler's mutex.
typedef struct conch_order {
  conch_list turns;
  conch_list due;  // envelopes that may leave
  bool sending;
} conch_order;

// With that mutex held. Does nothing for a ticket that has no `turn`, or has entered already.
void conch_order_enter(conch_ticket *ticket);
// Without it. A request that was refused before it ran does not wait for its turn.
void conch_order_respond(conch_response *response);

// The one way from the engine to a request's consumer.
static inline void conch_respond(conch_response *response) {
  if (CONCH_UNLIKELY(response->request->ticket->turn)) {
    conch_order_respond(response);
  } else {
    response->request->respond(response);
  }
}
