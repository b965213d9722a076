// The clocks of a gRPC connection: its age, its idleness, and pings each way. This only says what
// is due. Times are in nanoseconds, on conch_now()'s clock.
//
// A connection that is old or idle is ended in two steps, so that no call on its way is lost:
//
//   warning and ping -> its answer, or the ping's timeout -> last call named -> grace -> closed
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// As gRPC's own servers have them. Zero means the default.
typedef struct conch_keepalive_options {
  int64_t ping_after;    // so much silence: 2 hours
  int64_t ping_timeout;  // 20 s
  bool without_calls;    // pings are sent, and welcome, while there is no call too
  int64_t least_ping_interval;
  size_t most_strikes;  // pings that came sooner than that with no reply in between: any number
  int64_t age;          // give or take a tenth: never
  int64_t grace;        // for the calls of a connection that has reached it: for ever
} conch_keepalive_options;

typedef enum conch_keepalive_step {
  CONCH_KEEPALIVE_WAIT,
  CONCH_KEEPALIVE_PING,
  CONCH_KEEPALIVE_WARN,
  CONCH_KEEPALIVE_DISMISS,
  CONCH_KEEPALIVE_CLOSE,
} conch_keepalive_step;

typedef struct conch_keepalive {
  const conch_keepalive_options *options;  // with the defaults filled in
  int64_t heard_at;                        // the owner sets it when bytes arrive
  size_t strikes;  // the owner clears it, and `pinged_at`, when it sends a reply
  int64_t pinged_at;

  int64_t ping_sent_at;  // 0 while none is unanswered
  int64_t warns_at, dismisses_at, closes_at;
  bool warned;
} conch_keepalive;

conch_keepalive_options conch_keepalive_with_defaults(conch_keepalive_options options);
void conch_keepalive_start(conch_keepalive *self, const conch_keepalive_options *options,
                           int64_t now);

// Call it again no later than `out_next`, which is at once after a step. `idle_until` is when a
// connection that has no calls has had none for too long.
conch_keepalive_step conch_keepalive_next(conch_keepalive *self, int64_t now, bool has_calls,
                                          int64_t idle_until, int64_t *out_next);
// The client has answered the ping that followed the warning.
void conch_keepalive_note_warning_read(conch_keepalive *self, int64_t now);
// The client has pinged. False if that was once too often.
bool conch_keepalive_admit_ping(conch_keepalive *self, int64_t now, bool has_calls);
