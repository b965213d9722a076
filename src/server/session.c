#include "server/session.h"

#include <unistd.h>

#include "base/memory.h"

#define GUEST_TIME CONCH_SECOND

static conch_session *session_of(conch_connection *connection) {
  return CONCH_CONTAINER_OF(connection, conch_session, connection);
}

void conch_session_retire(conch_session *session) {
  if (session->retiring || !conch_connection_is_open(&session->connection)) return;
  session->retiring = true;
  session->kind->retire(session);
}

conch_status conch_session_admit_inference(const conch_session *session) {
  if (CONCH_LIKELY(!session->guest && !session->retiring)) return CONCH_OK;
  conch_server *server = session->thread->server;
  return atomic_load(&server->draining) ? conch_server_shutting_down()
                                        : conch_server_overloaded(server, "connections");
}

void conch_session_note_idle(conch_session *session) {
  if (session->idle_until == CONCH_NEVER) {
    int64_t timeout = session->thread->server->options.idle_timeout;
    session->idle_until = conch_time_after(conch_now(), 1, timeout);
  }
  conch_connection_wake_by(&session->connection, session->idle_until);
}

int64_t conch_session_extend_stall(conch_session *session, int64_t previous, size_t progress,
                                   int64_t now) {
  int64_t earned = conch_time_after(previous, progress, CONCH_MILLISECOND);
  int64_t time = CONCH_MIN(earned, now + session->patience);
  conch_connection_wake_by(&session->connection, time);
  return time;
}

static void on_alarm(conch_connection *connection) {
  conch_session *session = session_of(connection);
  int64_t now = conch_now();
  if (now >= session->retire_at) {
    conch_session_retire(session);
  } else {
    conch_connection_wake_by(connection, session->retire_at);
  }
  if (conch_connection_is_open(connection)) session->kind->alarm(session, now);
}

static void on_backlog_changed(conch_connection *connection, size_t size) {
  conch_session *session = session_of(connection);
  conch_budget_set(&session->thread->server->budget, &session->held, size);
}

static void on_tls_failed(conch_connection *connection, conch_status status) {
  CONCH_LOG(session_of(connection)->thread->server->logger, VERBOSE, "closing a connection: %s",
            conch_status_message(status));
}

static void depart(conch_session *session) {
  conch_io_thread *thread = session->thread;
  conch_list_remove(&thread->sessions, &session->link);
  atomic_fetch_sub(&thread->load[session->port], 1);
  atomic_fetch_sub(session->guest ? &thread->server->guests : &thread->server->regulars, 1);
  conch_tls_destroy(session->tls);
  conch_free(session);
  conch_io_thread_note_departure(thread);
}

static void on_closed(conch_connection *connection) {
  conch_session *session = session_of(connection);
  session->kind->release(session);
  depart(session);
}

static void arrive(conch_letter *letter) {
  conch_session *session = CONCH_CONTAINER_OF(letter, conch_session, arrival);
  conch_io_thread *thread = session->thread;
  const conch_session_kind *kind = session->kind;
  session->events =
      (conch_connection_events){kind->received, kind->input_ended, kind->gather, on_backlog_changed,
                                on_alarm,       on_tls_failed,     on_closed};
  conch_list_append(&thread->sessions, &session->link);
  conch_status status = conch_connection_open(&session->connection, thread->loop, session->socket,
                                              session->patience, &session->events);
  if (status) {
    CONCH_LOG(thread->server->logger, WARNING, "%s", conch_status_message(status));
    conch_status_free(status);
    depart(session);
    return;
  }
  if (session->tls) conch_connection_secure(&session->connection, session->tls);
  session->tls = NULL;
  conch_session_note_idle(session);
  kind->begin(session);
  conch_connection_wake_by(&session->connection, session->retire_at);
  // The drain may have passed this thread while the session was on its way.
  if (!session->guest && atomic_load(&thread->server->draining)) conch_session_retire(session);
}

static conch_io_thread *least_loaded_thread(conch_server *server, conch_port port) {
  conch_io_thread *best = server->threads;
  for (size_t i = 1; i < server->options.threads; i++) {
    conch_io_thread *thread = &server->threads[i];
    if (atomic_load(&thread->load[port]) < atomic_load(&best->load[port])) best = thread;
  }
  return best;
}

static bool may_share_memory(conch_sharing sharing, int socket) {
  return sharing == CONCH_SHARE_WITH_ALL ||
         (sharing == CONCH_SHARE_WITH_LOOPBACK && conch_socket_peer_is_loopback(socket));
}

// Certificates are replaced while a server runs, so the next connection after that reads them.
static conch_tls *accept_tls(const conch_entrance *entrance) {
  const conch_logger *logger = entrance->server->logger;
  bool renewed;
  conch_status status = conch_tls_context_refresh(entrance->tls, &renewed);
  if (status) CONCH_LOG(logger, WARNING, "TLS stays as it was: %s", conch_status_message(status));
  if (renewed) {
    CONCH_LOG(logger, INFO, "Renewed the TLS files of %s", conch_listener_name(entrance->listener));
  }
  conch_status_free(status);
  return conch_tls_accept(entrance->tls);
}

void conch_session_accept(void *context, int socket) {
  const conch_entrance *entrance = context;
  conch_server *server = entrance->server;
  const conch_session_kind *kind =
      entrance->port == CONCH_PORT_GRPC ? &conch_grpc_session : &conch_http_session;
  bool guest = atomic_load(&server->draining) ||
               atomic_load(&server->regulars) >= server->options.max_connections;
  bool room = !guest || atomic_load(&server->guests) < CONCH_MOST_GUESTS;
  conch_session *session = room ? conch_calloc(1, kind->size) : NULL;
  conch_tls *tls = session && entrance->tls ? accept_tls(entrance) : NULL;
  if (!session || (entrance->tls && !tls)) {
    conch_free(session);
    atomic_fetch_add(&server->refusals, 1);
    close(socket);
    return;
  }
  *session = (conch_session){.kind = kind,
                             .thread = least_loaded_thread(server, entrance->port),
                             .port = entrance->port,
                             .guest = guest,
                             .patience = guest ? GUEST_TIME : server->options.stall_timeout,
                             .idle_until = CONCH_NEVER,
                             .socket = socket,
                             .tls = tls,
                             .retire_at = guest ? conch_now() + GUEST_TIME : CONCH_NEVER,
                             .arrival.deliver = arrive};
  if (may_share_memory(server->options.sharing, socket)) session->regions = server->regions;
  atomic_fetch_add(guest ? &server->guests : &server->regulars, 1);
  atomic_fetch_add(&session->thread->load[entrance->port], 1);
  conch_loop_post(session->thread->loop, &session->arrival);
}
