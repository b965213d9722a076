// Input that has arrived but cannot be used yet: half a head, or requests that wait their turn.
// Zeroed, it is empty, and while empty it holds no memory.
#pragma once

#include "base/bytes.h"
#include "base/status.h"
#include "server/state.h"

typedef struct conch_inbox {
  conch_bytes bytes;
  size_t taken;  // from the start of `bytes`
  size_t held;   // of the server's budget
} conch_inbox;

static inline size_t conch_inbox_size(const conch_inbox *inbox) {
  return inbox->bytes.size - inbox->taken;
}

// Shows `take` what waits, followed by `fresh`, and keeps whatever it leaves; if nothing waits it
// reads `fresh` in place. `take` must not touch the inbox. On failure all input is lost.
conch_status conch_inbox_feed(conch_inbox *inbox, conch_server *server, conch_text fresh,
                              void (*take)(void *context, conch_text *input), void *context);

void conch_inbox_clear(conch_inbox *inbox, conch_server *server);

static inline conch_text conch_input_take(conch_text *input, size_t most) {
  conch_text taken = {input->data, CONCH_MIN(most, input->size)};
  if (taken.size) *input = (conch_text){input->data + taken.size, input->size - taken.size};
  return taken;
}
