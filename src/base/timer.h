// Calls that fall due at a time. They have a thread of their own, started on first need, so that a
// busy pool cannot make them late. Thread-safe.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"
#include "base/status.h"

typedef struct conch_timers conch_timers;

// Lives in its owner's memory. Zeroed, it is not set.
typedef struct conch_timer {
  void (*fire)(struct conch_timer *timer);  // must be short
  int64_t due;
  bool set;
  conch_link link;
} conch_timer;

conch_status conch_timers_create(conch_timers **out_timers);
// No timer may be set.
void conch_timers_destroy(conch_timers *timers);
// Ends the thread. Timers that are set wait until the next is, which starts it again.
void conch_timers_rest(conch_timers *timers);

// Sets or moves a timer. It fails only if the thread cannot be started.
conch_status conch_timer_set(conch_timers *timers, conch_timer *timer, int64_t due);
// On return the timer is neither set nor firing. Not from its own `fire`.
void conch_timer_cancel(conch_timers *timers, conch_timer *timer);
