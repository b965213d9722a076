// What Linux says of the machine's processors and memory, and of this process. Thread-safe.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

// Zeroed, it is ready, and its first reading covers the time since the machine started.
typedef struct conch_host_meter {
  atomic_uint_least64_t busy, total;  // ticks, when `utilization` was last worked out
  _Atomic double utilization;
} conch_host_meter;

// What cannot be read is 0.
typedef struct conch_host_reading {
  double utilization;  // from 0 to 1, of all cores, since the reading before
  uint64_t total_bytes, used_bytes;
  double process_seconds;
  uint64_t process_bytes;  // resident
} conch_host_reading;

conch_host_reading conch_host_meter_read(conch_host_meter *meter);
