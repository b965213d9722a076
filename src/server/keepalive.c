#include "server/keepalive.h"

#include "base/clock.h"
#include "base/macros.h"

#define TWO_HOURS (7200 * CONCH_SECOND)

static int64_t after(int64_t time, int64_t wait) {
  return conch_time_after(time, 1, wait);
}

conch_keepalive_options conch_keepalive_with_defaults(conch_keepalive_options options) {
  if (!options.ping_after) options.ping_after = TWO_HOURS;
  if (!options.ping_timeout) options.ping_timeout = 20 * CONCH_SECOND;
  if (!options.age) options.age = CONCH_NEVER;
  if (!options.grace) options.grace = CONCH_NEVER;
  return options;
}

// Clients that came together should not all come back together.
static int64_t spread(int64_t age, int64_t now) {
  if (age == CONCH_NEVER) return age;
  uint64_t noise = (uint64_t)now * 0x9e3779b97f4a7c15u >> 54;  // below 1024
  return age - age / 10 + age / 5 / 1024 * (int64_t)noise;
}

void conch_keepalive_start(conch_keepalive *self, const conch_keepalive_options *options,
                           int64_t now) {
  *self = (conch_keepalive){.options = options,
                            .heard_at = now,
                            .warns_at = after(now, spread(options->age, now)),
                            .dismisses_at = CONCH_NEVER,
                            .closes_at = CONCH_NEVER};
}

conch_keepalive_step conch_keepalive_next(conch_keepalive *self, int64_t now, bool has_calls,
                                          int64_t idle_until, int64_t *out_next) {
  const conch_keepalive_options *options = self->options;
  if (self->heard_at >= self->ping_sent_at) self->ping_sent_at = 0;
  int64_t lost_at = CONCH_NEVER, pings_at = CONCH_NEVER, warns_at = CONCH_NEVER;
  if (self->ping_sent_at) {
    lost_at = after(self->ping_sent_at, options->ping_timeout);
  } else if (has_calls || options->without_calls) {
    pings_at = after(self->heard_at, options->ping_after);
  }
  if (!self->warned) warns_at = has_calls ? self->warns_at : CONCH_MIN(self->warns_at, idle_until);

  int64_t closes_at = CONCH_MIN(lost_at, self->closes_at);
  *out_next = CONCH_MIN(CONCH_MIN(closes_at, self->dismisses_at), CONCH_MIN(warns_at, pings_at));
  if (now >= closes_at) return CONCH_KEEPALIVE_CLOSE;
  if (now >= self->dismisses_at) {
    self->dismisses_at = CONCH_NEVER;
    return CONCH_KEEPALIVE_DISMISS;
  }
  if (now >= warns_at) {
    self->warned = true;
    self->dismisses_at = after(now, options->ping_timeout);
    if (now >= self->warns_at) self->closes_at = after(now, options->grace);
    return CONCH_KEEPALIVE_WARN;
  }
  if (now < pings_at) return CONCH_KEEPALIVE_WAIT;
  self->ping_sent_at = now;
  return CONCH_KEEPALIVE_PING;
}

void conch_keepalive_note_warning_read(conch_keepalive *self, int64_t now) {
  if (self->dismisses_at != CONCH_NEVER) self->dismisses_at = now;
}

bool conch_keepalive_admit_ping(conch_keepalive *self, int64_t now, bool has_calls) {
  const conch_keepalive_options *options = self->options;
  int64_t interval = has_calls || options->without_calls ? options->least_ping_interval : TWO_HOURS;
  if (self->pinged_at && now < after(self->pinged_at, interval)) self->strikes++;
  self->pinged_at = now;
  return !options->most_strikes || self->strikes <= options->most_strikes;
}
