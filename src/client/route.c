// Who gets a call: each server in turn, then the fallback.
//
// A server that cannot be reached is left at once while there is somewhere else to go; one that
// fails a request gets its attempts first. Either then rests for a time that doubles with each
// failure, so that a dead server costs a job little and a restarted one wins its clients back.
#include <errno.h>

#include "base/clock.h"
#include "client/client.h"

#define FIRST_PAUSE (10 * CONCH_MILLISECOND)
#define LONGEST_PAUSE (2 * CONCH_SECOND)
#define FIRST_REST CONCH_SECOND
#define LONGEST_REST (64 * CONCH_SECOND)

typedef struct route {
  conch_client *client;
  conch_outcome (*attempt)(void *context, conch_remote *remote);
  void *context;
  conch_status failures;  // of every place so far, in one message
} route;

bool conch_is_passing_failure(conch_status status) {
  switch (conch_status_code(status)) {
  case CONCH_CANCELLED:
  case CONCH_DEADLINE_EXCEEDED:
  case CONCH_NOT_FOUND:
  case CONCH_RESOURCE_EXHAUSTED:
  case CONCH_UNAVAILABLE: return true;
  default: return false;
  }
}

// `first`, doubled `doublings` times up to `longest`, less a random part of its half, so that a
// thousand jobs do not all come back together.
static int64_t back_off(conch_client *client, int64_t first, unsigned doublings, int64_t longest) {
  int64_t full = CONCH_MIN(first << CONCH_MIN(doublings, 16u), longest);
  client->jitter = client->jitter * 6364136223846793005u + 1442695040888963407u;
  return full - (int64_t)((client->jitter >> 24) % (uint64_t)(full / 2));
}

static void pause_for(int64_t time) {
  struct timespec left = {time / CONCH_SECOND, time % CONCH_SECOND};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

static void make_current(conch_client *client, conch_remote *remote) {
  client->current = remote;
  atomic_store(&client->acquaintance, remote ? remote->acquaintance : 0);
  atomic_store(&client->unshareable_size, remote ? remote->unshareable_size : 0);
}

static conch_outcome meet(conch_client *client, conch_remote *remote) {
  conch_remote_check_idle(remote);
  if (remote->acquaintance) return (conch_outcome){0};
  conch_arena arena = {0};
  const conch_model_config *config;
  conch_outcome outcome = {conch_remote_meet(remote, client->model, &arena, &config)};
  if (!outcome.failure) {
    if (client->settings->fallback) {
      outcome.failure = conch_fallback_compare_checksums(&client->fallback, config);
    }
    if (!outcome.failure) outcome.failure = conch_client_learn(client, config);
    outcome.final = outcome.failure != CONCH_OK;
  }
  conch_arena_clear(&arena);
  if (!outcome.failure) remote->acquaintance = ++client->acquaintances;
  return outcome;
}

static conch_outcome try_server(route *self, conch_remote *remote, bool last_resort) {
  conch_client *client = self->client;
  for (unsigned tried = 1;; tried++) {
    conch_outcome outcome = meet(client, remote);
    bool met = !outcome.failure;
    if (met) {
      make_current(client, remote);
      outcome = self->attempt(self->context, remote);
    }
    conch_code code = conch_status_code(outcome.failure);
    if (!conch_is_passing_failure(outcome.failure) || code == CONCH_NOT_FOUND || outcome.final ||
        tried >= client->settings->attempts || (!met && !last_resort)) {
      return outcome;
    }
    CONCH_LOG(&client->logger, WARNING, "%s: %s; trying again", remote->address->url,
              conch_status_message(outcome.failure));
    conch_status_free(outcome.failure);
    pause_for(back_off(client, FIRST_PAUSE, tried - 1, LONGEST_PAUSE));
  }
}

// Takes `failure`. The code is that of the last.
static void note_failure(route *self, const char *place, conch_status failure) {
  conch_status earlier = self->failures;
  self->failures = conch_status_wrap(failure, "%s%s%s", conch_status_message(earlier),
                                     earlier ? "; " : "", place);
  conch_status_free(earlier);
}

// Whether the call is over.
static bool visit(route *self, conch_remote *remote, bool last_resort) {
  conch_client *client = self->client;
  conch_outcome outcome = try_server(self, remote, last_resort);
  if (!outcome.failure) {
    remote->failures = 0;
    remote->rests_until = 0;
    conch_status_free(self->failures);
    self->failures = CONCH_OK;
    return true;
  }
  if (!outcome.final && !last_resort) {
    CONCH_LOG(&client->logger, WARNING, "%s: %s; going on without it", remote->address->url,
              conch_status_message(outcome.failure));
  }
  note_failure(self, remote->address->url, outcome.failure);
  conch_remote_disconnect(remote);
  make_current(client, NULL);
  if (outcome.final) return true;
  remote->rests_until =
      conch_now() + back_off(client, FIRST_REST, remote->failures++, LONGEST_REST);
  return false;
}

// Whether the call is over.
static bool visit_fallback(route *self) {
  conch_client *client = self->client;
  conch_status failure = conch_fallback_load(&client->fallback);
  if (!failure)
    failure = conch_client_learn(client, conch_model_get_config(client->fallback.model));
  make_current(client, NULL);
  if (!failure) failure = self->attempt(self->context, NULL).failure;
  if (failure) {
    note_failure(self, "fallback", failure);
    return false;
  }
  conch_status_free(self->failures);
  self->failures = CONCH_OK;
  return true;
}

conch_status conch_client_route(conch_client *client,
                                conch_outcome (*attempt)(void *context, conch_remote *remote),
                                void *context) {
  route self = {client, attempt, context};
  const conch_settings *settings = client->settings;
  size_t count = settings->server_count, left = count + (settings->fallback != NULL);
  int64_t now = count ? conch_now() : 0;
  for (size_t i = 0; i < count; i++) {
    conch_remote *remote = &client->remotes[i];
    remote->passed_over = remote->rests_until > now;
    if (!remote->passed_over && visit(&self, remote, --left == 0)) return self.failures;
  }
  if (settings->fallback) {
    left--;
    if (visit_fallback(&self)) return CONCH_OK;
  }
  for (size_t i = 0; i < count; i++) {
    conch_remote *remote = &client->remotes[i];
    if (remote->passed_over && visit(&self, remote, --left == 0)) break;
  }
  return self.failures;
}
