// Survives SIGBUS inside a mapping whose file someone else may shrink. The faulting thread is not
// unwound, which no back end could survive: the mapping turns into private zeros, the work runs to
// its end, and its owner then learns that the result is worthless. Thread-safe.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

typedef struct conch_fault_guard conch_fault_guard;

enum { CONCH_MOST_FAULT_GUARDS = 16384 };

// Puts conch's handler in front of whichever is installed now, unless it is there already.
conch_status conch_fault_guard_create(void *mapping, size_t size, conch_fault_guard **out_guard);
// Before the mapping is removed. `guard` may be NULL.
void conch_fault_guard_release(conch_fault_guard *guard);
bool conch_fault_guard_tripped(const conch_fault_guard *guard);
