// Time, in nanoseconds.
#pragma once

#include <stdint.h>
#include <time.h>

#define CONCH_NEVER INT64_MAX
#define CONCH_MICROSECOND INT64_C(1000)
#define CONCH_MILLISECOND INT64_C(1000000)
#define CONCH_SECOND INT64_C(1000000000)

static inline int64_t conch_read_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * CONCH_SECOND + time.tv_nsec;
}

// Monotonic: every deadline in conch is on this clock.
static inline int64_t conch_now(void) {
  return conch_read_clock(CLOCK_MONOTONIC);
}

static inline int64_t conch_unix_time(void) {
  return conch_read_clock(CLOCK_REALTIME);
}

// `start` plus `count` units, or CONCH_NEVER if that is beyond the clock.
static inline int64_t conch_time_after(int64_t start, uint64_t count, int64_t unit) {
  int64_t time;
  if (__builtin_mul_overflow(count, unit, &time) || __builtin_add_overflow(start, time, &time)) {
    return CONCH_NEVER;
  }
  return time;
}
