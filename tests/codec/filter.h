// The main loop of a tool that a Python test feeds many cases at once (tests/support/filter.py).
// Each case and each answer is a 4-byte length and that many bytes. An answer starts with '+' and
// the output, or with '-' and the error.
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"

typedef conch_status filter_function(conch_text input, conch_arena *arena, conch_bytes *out);

// Returns the exit status.
int run_filter(filter_function *function);
