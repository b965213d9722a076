// An accepted connection: what HTTP/1.1 and gRPC have in common.
//
// A session is a regular, or a guest if it came when the server was full or draining. A guest is
// told why it cannot have inference, gets its health check answered, and must leave soon.
#pragma once

#include "base/clock.h"
#include "net/connection.h"
#include "server/state.h"

enum { CONCH_MOST_GUESTS = 256 };

typedef struct conch_session conch_session;

typedef struct conch_session_kind {
  size_t size;  // of a struct that starts with a conch_session, and is zeroed
  // The events of its connection, and the session's own. `release` is always called in the end.
  void (*received)(conch_connection *connection, conch_text bytes);
  void (*input_ended)(conch_connection *connection);
  void (*gather)(conch_connection *connection);
  void (*alarm)(conch_session *session, int64_t now);
  void (*begin)(conch_session *session);
  void (*retire)(conch_session *session);  // answer what has begun, then close
  void (*release)(conch_session *session);
} conch_session_kind;

extern const conch_session_kind conch_http_session, conch_grpc_session;

struct conch_session {
  conch_connection connection;
  const conch_session_kind *kind;
  conch_io_thread *thread;
  conch_port port;
  bool guest, retiring;
  conch_regions *regions;  // NULL if this client may not use shared memory
  int64_t patience;        // with a peer that stalls
  int64_t idle_until;      // the protocol sets CONCH_NEVER when a request begins

  // The rest is not the protocol's.
  int socket;
  conch_tls *tls;  // until the connection has it
  int64_t retire_at;
  size_t held;  // of the budget, for output that the peer has not taken
  conch_letter arrival;
  conch_link link;
  conch_connection_events events;
};

// A conch_accept whose context is a conch_entrance. The session goes to the least loaded thread.
void conch_session_accept(void *context, int socket);
void conch_session_retire(conch_session *session);

// There is no request now. Unless that was so already, the idle timeout starts, with an alarm.
void conch_session_note_idle(conch_session *session);

// Why the request may not be made, if it may not.
static inline conch_status conch_session_check_http(const conch_session *session,
                                                    conch_method method,
                                                    const conch_http_head *head) {
  const conch_server *server = session->thread->server;
  return conch_access_check_http(&server->options.guards[session->port].access,
                                 server->entrances[session->port].local_name, method, head);
}

// Why inference cannot start on this session, if it cannot.
conch_status conch_session_admit_inference(const conch_session *session);

// When a message that is under way counts as stalled, now that `progress` more bytes of it have
// moved; it also sets the alarm. `previous` is CONCH_NEVER for a new message. Each byte buys only
// a millisecond, so a trickle cannot hold memory for ever.
int64_t conch_session_extend_stall(conch_session *session, int64_t previous, size_t progress,
                                   int64_t now);
