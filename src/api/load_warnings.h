// What a load survives, kept for the caller, since the library never prints.
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"
#include "base/log.h"

typedef struct conch_load_warnings {
  conch_bytes lines;  // with a NUL after them, once they are closed
  atomic_bool closed;
} conch_load_warnings;

conch_logger conch_load_warnings_logger(conch_load_warnings *warnings);
// Later warnings are dropped.
conch_status conch_load_warnings_close(conch_load_warnings *warnings);
