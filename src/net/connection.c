// libuv only says when the socket is ready. The reads and writes are made here: that needs no
// request per write, and MSG_NOSIGNAL spares the host program a SIGPIPE.
#include "net/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

#define DELIVERY_CHECK_INTERVAL (10 * CONCH_MILLISECOND)
#define LINGER_AFTER_ALERT CONCH_SECOND

// Writes that one connection may make in a turn, while the socket takes all it is given.
enum { WRITES_PER_TURN = 4 };

static void on_ready(uv_poll_t *poll, int error, int events);

static void watch(conch_connection *connection) {
  if (connection->state == CONCH_CONNECTION_CLOSING) return;
  bool held_back = conch_connection_is_open(connection) &&
                   (connection->paused || conch_connection_is_congested(connection));
  int wanted = (held_back || connection->input_ended ? 0 : UV_READABLE) |
               (connection->blocked ? UV_WRITABLE : 0);
  // libuv reports errors only with some event asked for, and no peer of ours sends urgent data.
  if (!wanted) wanted = UV_PRIORITIZED;
  if (wanted != connection->watched) uv_poll_start(&connection->poll, wanted, on_ready);
  connection->watched = wanted;
}

// The output that the system holds and the peer has not acknowledged. The end mark counts as a
// byte.
static int count_undelivered(const conch_connection *connection) {
  int size = 0;
  return ioctl(connection->socket, SIOCOUTQ, &size) == 0 ? size : 0;
}

static void give_up_after(conch_connection *connection, int64_t wait) {
  connection->give_up_at = conch_time_after(conch_now(), 1, wait);
  conch_connection_wake_by(connection, connection->give_up_at);
}

static void start_waiting_for_peer(conch_connection *connection) {
  connection->undelivered = count_undelivered(connection);
  give_up_after(connection, connection->patience);
}

// A socket is not writable until much of its buffer is free, so a slow reader shows only here.
static void give_up_unless_delivering(conch_connection *connection) {
  int undelivered = count_undelivered(connection);
  bool lingering = connection->state == CONCH_CONNECTION_LINGERING;
  if (lingering && undelivered > 1 && connection->patience > 0) {
    connection->patience -= DELIVERY_CHECK_INTERVAL;
    give_up_after(connection, DELIVERY_CHECK_INTERVAL);
  } else if (!lingering && undelivered < connection->undelivered) {
    start_waiting_for_peer(connection);
  } else {
    conch_connection_close(connection);
  }
}

static void give_tls_time(conch_connection *connection) {
  connection->tls_due = conch_time_after(conch_now(), 1, connection->patience);
  conch_connection_wake_by(connection, connection->tls_due);
}

// Takes `status`. The peer still gets TLS's own word of what went wrong.
static void fail_tls(conch_connection *connection, conch_status status) {
  conch_bytes_clear(&connection->output);
  conch_connection_finish(connection, CONCH_MIN(LINGER_AFTER_ALERT, connection->patience));
  connection->events->tls_failed(connection, status);
  conch_status_free(status);
}

static void check_tls_time(conch_connection *connection) {
  if (!conch_connection_is_open(connection)) return;
  if (conch_now() < connection->tls_due) {
    conch_connection_wake_by(connection, connection->tls_due);
  } else if (connection->watched & UV_READABLE) {
    fail_tls(connection, conch_fail(CONCH_DEADLINE_EXCEEDED, "TLS stalled"));
  } else {
    give_tls_time(connection);  // it is we who are not reading
  }
}

static void on_timer(uv_timer_t *timer) {
  conch_connection *connection = timer->data;
  connection->alarm_at = CONCH_NEVER;
  if (conch_now() >= connection->give_up_at) give_up_unless_delivering(connection);
  if (connection->tls) check_tls_time(connection);
  if (conch_connection_is_open(connection)) connection->events->alarm(connection);
  conch_connection_wake_by(connection, connection->give_up_at);
}

void conch_connection_wake_by(conch_connection *connection, int64_t time) {
  if (time >= connection->alarm_at || connection->state == CONCH_CONNECTION_CLOSING) return;
  connection->alarm_at = time;
  int64_t wait = CONCH_MAX(time - conch_now(), 0);
  uv_timer_start(&connection->timer, on_timer, (uint64_t)(wait / CONCH_MILLISECOND) + 1, 0);
}

static void report_backlog(conch_connection *connection) {
  size_t size = connection->output.capacity + connection->sealed.capacity;
  if (size == connection->reported_backlog || !connection->events->backlog_changed) return;
  connection->reported_backlog = size;
  connection->events->backlog_changed(connection, size);
}

// What was written before the handshake ended waits for it.
static void seal_output(conch_connection *connection) {
  if (!conch_tls_is_established(connection->tls)) return;
  conch_status status =
      conch_tls_seal(connection->tls, conch_bytes_text(&connection->output), &connection->sealed);
  conch_bytes_clear(&connection->output);
  if (connection->state == CONCH_CONNECTION_FINISHING) {
    conch_tls_seal_end(connection->tls, &connection->sealed);
  }
  if (status || connection->sealed.failed) conch_connection_close(connection);
  conch_status_free(status);
}

// Returns whether the socket took everything.
static bool send_output(conch_connection *connection) {
  conch_bytes *output = connection->tls ? &connection->sealed : &connection->output;
  size_t left = output->size - connection->sent;
  ssize_t count =
      left ? send(connection->socket, output->data + connection->sent, left, MSG_NOSIGNAL) : 0;
  if (count < 0 && errno != EAGAIN && errno != EINTR) {
    conch_connection_close(connection);
    return false;
  }
  if (count > 0 || !left) connection->give_up_at = CONCH_NEVER;
  if (count == (ssize_t)left) {
    conch_bytes_clear(output);
    connection->sent = 0;
    return true;
  }
  if (count > 0) connection->sent += (size_t)count;
  if (connection->sent >= output->size / 2 && !conch_connection_is_congested(connection)) {
    conch_bytes_consume(output, connection->sent);
    connection->sent = 0;
  }
  return false;
}

static void start_lingering(conch_connection *connection) {
  if (connection->input_ended || shutdown(connection->socket, SHUT_WR) != 0) {
    conch_connection_close(connection);
    return;
  }
  connection->state = CONCH_CONNECTION_LINGERING;
  give_up_after(connection, connection->linger);
}

static void write_out(conch_chore *chore) {
  conch_connection *connection = CONCH_CONTAINER_OF(chore, conch_connection, write);
  bool more = true;
  for (int writes = 0; more && writes < WRITES_PER_TURN; writes++) {
    if (conch_connection_is_open(connection)) connection->events->gather(connection);
    if (connection->state > CONCH_CONNECTION_FINISHING) return;
    conch_loop_forget(connection->loop, chore);
    more = conch_connection_is_congested(connection);  // so the owner may have held some back
    if (connection->output.failed) conch_connection_close(connection);
    if (connection->tls) seal_output(connection);
    if (!connection->blocked) connection->blocked = !send_output(connection);
    more &= !connection->blocked;
  }
  if (connection->state == CONCH_CONNECTION_CLOSING) return;
  connection->blocked |= more;  // the rest waits for the next turn
  if (connection->blocked) {
    if (connection->give_up_at == CONCH_NEVER) start_waiting_for_peer(connection);
  } else if (connection->state == CONCH_CONNECTION_FINISHING) {
    start_lingering(connection);
  }
  report_backlog(connection);
  watch(connection);
}

static void end_input(conch_connection *connection) {
  connection->input_ended = true;
  connection->tls_due = CONCH_NEVER;
  if (conch_connection_is_open(connection)) connection->events->input_ended(connection);
  watch(connection);
}

static void unseal_input(conch_connection *connection, conch_text sealed) {
  conch_tls *tls = connection->tls;
  conch_bytes plain = {0};
  conch_status status = conch_tls_unseal(tls, sealed, &plain, &connection->sealed);
  if (!conch_tls_awaits_peer(tls)) {
    connection->tls_due = CONCH_NEVER;
  } else if (plain.size || connection->tls_due == CONCH_NEVER) {
    give_tls_time(connection);
  }
  if (connection->sealed.size || connection->output.size) conch_connection_flush(connection);
  if (status) {
    fail_tls(connection, status);
  } else {
    if (plain.size) connection->events->received(connection, conch_bytes_text(&plain));
    if (conch_tls_has_ended(tls)) end_input(connection);
  }
  conch_bytes_clear(&plain);
}

static void read_in(conch_connection *connection) {
  char *buffer = conch_loop_read_buffer(connection->loop);
  ssize_t count = recv(connection->socket, buffer, CONCH_READ_BUFFER_SIZE, 0);
  if (count > 0) {
    if (!conch_connection_is_open(connection)) return;
    (connection->tls ? unseal_input : connection->events->received)(
        connection, (conch_text){buffer, (size_t)count});
  } else if (count == 0 && connection->state != CONCH_CONNECTION_LINGERING) {
    end_input(connection);
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    conch_connection_close(connection);
  }
}

static void on_ready(uv_poll_t *poll, int error, int events) {
  conch_connection *connection = poll->data;
  if (error || !(events & (UV_READABLE | UV_WRITABLE))) {
    conch_connection_close(connection);
    return;
  }
  if (events & UV_WRITABLE) {
    connection->blocked = false;
    conch_connection_flush(connection);
  }
  if (events & UV_READABLE) read_in(connection);
}

conch_status conch_connection_open(conch_connection *connection, conch_loop *loop, int socket,
                                   int64_t patience, const conch_connection_events *events) {
  *connection = (conch_connection){.events = events,
                                   .loop = loop,
                                   .socket = socket,
                                   .patience = patience,
                                   .give_up_at = CONCH_NEVER,
                                   .alarm_at = CONCH_NEVER,
                                   .write.run = write_out};
  int error = -uv_poll_init(conch_loop_uv(loop), &connection->poll, socket);
  if (error) {
    close(socket);
    return conch_fail_errno(error, "cannot watch a socket");
  }
  uv_timer_init(conch_loop_uv(loop), &connection->timer);
  connection->poll.data = connection->timer.data = connection;
  watch(connection);
  return CONCH_OK;
}

void conch_connection_secure(conch_connection *connection, conch_tls *tls) {
  connection->tls = tls;
  give_tls_time(connection);
}

void conch_connection_flush(conch_connection *connection) {
  if (connection->state > CONCH_CONNECTION_FINISHING) return;
  conch_loop_defer(connection->loop, &connection->write);
}

void conch_connection_set_paused(conch_connection *connection, bool paused) {
  if (paused == connection->paused) return;
  connection->paused = paused;
  watch(connection);
}

void conch_connection_finish(conch_connection *connection, int64_t linger) {
  if (!conch_connection_is_open(connection)) return;
  connection->linger = linger;
  connection->state = CONCH_CONNECTION_FINISHING;
  conch_connection_flush(connection);
}

static void on_timer_closed(uv_handle_t *timer) {
  conch_connection *connection = timer->data;
  conch_bytes_clear(&connection->output);
  conch_bytes_clear(&connection->sealed);
  conch_tls_destroy(connection->tls);
  report_backlog(connection);
  connection->events->closed(connection);
}

static void on_poll_closed(uv_handle_t *poll) {
  conch_connection *connection = poll->data;
  uv_close((uv_handle_t *)&connection->timer, on_timer_closed);
}

void conch_connection_close(conch_connection *connection) {
  if (connection->state == CONCH_CONNECTION_CLOSING) return;
  connection->state = CONCH_CONNECTION_CLOSING;
  connection->blocked = true;
  conch_loop_forget(connection->loop, &connection->write);
  uv_timer_stop(&connection->timer);
  uv_close((uv_handle_t *)&connection->poll, on_poll_closed);
  close(connection->socket);
}
