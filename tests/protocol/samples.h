// What the protocol's tests share: hostile copies of good input, and failing allocations.
#pragma once

#include "base/bytes.h"
#include "base/text.h"
#include "protocol/outgoing.h"
#include "support/test.h"

#define assert_text(text, expected)                                                            \
  do {                                                                                         \
    conch_text seen_ = (text);                                                                 \
    if (!conch_text_equal(seen_, CONCH_TEXT(expected))) {                                      \
      fail_msg("'%.*s' is not '%s'", (int)seen_.size, seen_.data ? seen_.data : "", expected); \
    }                                                                                          \
  } while (0)

// A heap copy with nothing after it, so that ASan sees any read past the end.
conch_text exact_copy(conch_text text);
void free_copy(conch_text copy);

// Calls `check` with every truncation of `sample`, and with `rounds` seeded mutations of it.
void for_each_damaged(conch_text sample, int rounds, void (*check)(conch_text damaged));

// Runs `attempt` with its first allocation failing, then its second, until it meets no failure. It
// must report each failure as a lack of memory, and succeed in the end.
void sweep_allocations(conch_status (*attempt)(void *context), void *context);

// The whole message. It flattens `outgoing`.
conch_text whole(conch_outgoing *outgoing);
