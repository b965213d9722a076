// A stream of bytes each way, for either end. Its owner never sees the socket: bytes arrive through
// `received` and leave through `output`, so TLS can sit in between. It lives in its
// owner's memory, and belongs to its loop's thread. No event is raised within a call made here.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

#include "base/bytes.h"
#include "base/text.h"
#include "net/loop.h"
#include "net/tls.h"

typedef struct conch_connection conch_connection;

typedef struct conch_connection_events {
  // `bytes` last only for the call.
  void (*received)(conch_connection *connection, conch_text bytes);
  // The peer will send no more. It may still be reading.
  void (*input_ended)(conch_connection *connection);
  // A write is about to be made: the moment to add to `output` whatever was held back. After a
  // connection was congested, this comes again once it no longer is.
  void (*gather)(conch_connection *connection);
  // Optional. The output that the socket has not taken now holds this much memory.
  void (*backlog_changed)(conch_connection *connection, size_t size);
  // May come early; the owner checks what is due and sets the next.
  void (*alarm)(conch_connection *connection);
  // Needed with TLS: why it has failed. The status is borrowed, and the connection is finishing.
  void (*tls_failed)(conch_connection *connection, conch_status status);
  // The last event, however the connection ended. The owner may free it.
  void (*closed)(conch_connection *connection);
} conch_connection_events;

typedef enum conch_connection_state {
  CONCH_CONNECTION_OPEN,
  CONCH_CONNECTION_FINISHING,  // sending the last of the output
  CONCH_CONNECTION_LINGERING,  // discarding input until the peer closes too
  CONCH_CONNECTION_CLOSING,
} conch_connection_state;

struct conch_connection {
  // The owner appends, and then calls conch_connection_flush. A failure to grow closes.
  conch_bytes output;

  // The rest is not the owner's.
  const conch_connection_events *events;
  conch_loop *loop;
  conch_connection_state state;
  int socket, watched;
  int undelivered;  // when the wait for the peer began
  bool paused, input_ended, blocked;
  conch_tls *tls;
  conch_bytes sealed;  // with TLS, what `output` becomes before it is sent
  int64_t tls_due;     // when the peer must have finished its handshake, or its record
  size_t sent;         // the part of those bytes that has left
  size_t reported_backlog;
  int64_t patience, linger, give_up_at, alarm_at;
  conch_chore write;
  uv_poll_t poll;
  uv_timer_t timer;
};

// Takes `socket`, even on failure, after which no event follows. A peer that takes no output for
// `patience` nanoseconds is dropped.
conch_status conch_connection_open(conch_connection *connection, conch_loop *loop, int socket,
                                   int64_t patience, const conch_connection_events *events);

// Takes `tls`, straight after the opening. The handshake gets `patience`, and so does each record.
void conch_connection_secure(conch_connection *connection, conch_tls *tls);

// Asks for `gather` and then one write, before the loop sleeps.
void conch_connection_flush(conch_connection *connection);

// How much more the owner should add to the output for now. A little more does no harm.
static inline size_t conch_connection_room(const conch_connection *connection) {
  size_t waiting = connection->output.size + connection->sealed.size - connection->sent;
  size_t most = 224 << 10;
  return waiting < most ? most - waiting : 0;
}

// Nothing is read meanwhile.
static inline bool conch_connection_is_congested(const conch_connection *connection) {
  return conch_connection_room(connection) == 0;
}

// Only `backlog_changed`, `tls_failed` and `closed` reach the owner of a connection that is not
// open.
static inline bool conch_connection_is_open(const conch_connection *connection) {
  return connection->state == CONCH_CONNECTION_OPEN;
}

// Stops reading, or goes on. A reset is noticed either way.
void conch_connection_set_paused(conch_connection *connection, bool paused);
// Asks for `alarm` no later than `time`, on conch_now()'s clock. Cheap if one is due before then.
void conch_connection_wake_by(conch_connection *connection, int64_t time);

// Closes once the peer has all of the output. Input that meets a closed socket provokes a reset,
// which can overtake our last reply; so for `linger` nanoseconds more, or until the peer closes
// too, input is discarded instead.
void conch_connection_finish(conch_connection *connection, int64_t linger);
// Closes at once. Either may be called repeatedly.
void conch_connection_close(conch_connection *connection);
