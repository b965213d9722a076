// Keeps drivers from changing how the process takes signals. LLVM, which is inside PoCL and Mesa,
// puts handlers of its own on SIGINT, SIGTERM, SIGBUS and a dozen more.
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/status.h"

// Calls `body` on a thread from conch_thread_start, whose signal mask and floating-point mode the
// driver's threads inherit, and waits for it. Then it takes the driver's handlers off again.
conch_status conch_call_driver(conch_status (*body)(void *context), void *context);

bool conch_is_driver_handler(const struct sigaction *action);
