// Flags that only tune Triton, or that set up what conch does not have. Scripts pass them, so they
// are accepted, and the log says that they have no effect.
#pragma once

#include "base/log.h"
#include "cli/flags.h"

enum { CONCH_MOST_TRITON_FLAGS = 40 };

typedef struct conch_triton_flags {
  conch_flag flags[CONCH_MOST_TRITON_FLAGS + 1];  // a table; it points into this struct
  bool given[CONCH_MOST_TRITON_FLAGS], switched_on[CONCH_MOST_TRITON_FLAGS];
} conch_triton_flags;

void conch_triton_flags_init(conch_triton_flags *self);
// After the parse: fails for one that asks for a service which would then be missing.
conch_status conch_triton_flags_check(const conch_triton_flags *self);
// Names those that were given, but not their values.
void conch_triton_flags_note(const conch_triton_flags *self, const conch_logger *logger);
