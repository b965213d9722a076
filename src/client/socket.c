#include "client/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

#define LONGEST_SPIN (60 * CONCH_MICROSECOND)
#define LONGEST_CONNECT (3 * CONCH_SECOND)

enum { PIECES_PER_SEND = 64, LARGEST_PENALTY = 255 };

static conch_status failure(int error_number, const char *doing) {
  char scratch[128];
  return conch_fail(CONCH_UNAVAILABLE, "cannot %s: %s", doing,
                    strerror_r(error_number, scratch, sizeof(scratch)));
}

conch_status conch_socket_ended(void) {
  return conch_fail(CONCH_UNAVAILABLE, "the server closed the connection");
}

static bool spin(struct pollfd *sockets, size_t count, conch_spin_record *record) {
  if (record->skips) {
    record->skips--;
    return false;
  }
  for (int64_t end = conch_now() + LONGEST_SPIN; conch_now() < end;) {
    if (poll(sockets, count, 0) <= 0) continue;
    record->penalty -= (record->penalty + 15) / 16;
    return true;
  }
  record->skips = record->penalty = CONCH_MIN(2 * record->penalty + 1, (unsigned)LARGEST_PENALTY);
  return false;
}

conch_status conch_socket_wait(struct pollfd *sockets, size_t count, int64_t deadline,
                               conch_spin_record *record) {
  int64_t left = deadline - conch_now();
  if (left > 0 && record && spin(sockets, count, record)) return CONCH_OK;
  for (; left > 0; left = deadline - conch_now()) {
    struct timespec patience = {left / CONCH_SECOND, left % CONCH_SECOND};
    int ready = ppoll(sockets, count, deadline == CONCH_NEVER ? NULL : &patience, NULL);
    if (ready > 0) return CONCH_OK;
    if (ready < 0 && errno != EINTR) return failure(errno, "wait for the server");
  }
  return conch_fail(CONCH_DEADLINE_EXCEEDED, "no answer before the deadline");
}

bool conch_socket_skips_wait(const conch_socket *self, int64_t deadline,
                             conch_spin_record *record) {
  if (!record->skips || deadline != CONCH_NEVER || conch_socket_has_output(self)) return false;
  record->skips--;
  return true;
}

// A peer that vanishes without a word is noticed within about half a minute.
static void set_options(int descriptor) {
  static const int options[][3] = {
      {IPPROTO_TCP, TCP_NODELAY, 1},   {SOL_SOCKET, SO_KEEPALIVE, 1},
      {IPPROTO_TCP, TCP_KEEPIDLE, 15}, {IPPROTO_TCP, TCP_KEEPINTVL, 5},
      {IPPROTO_TCP, TCP_KEEPCNT, 3},   {IPPROTO_TCP, TCP_USER_TIMEOUT, 30000},
  };
  for (size_t i = 0; i < CONCH_COUNT_OF(options); i++) {
    setsockopt(descriptor, options[i][0], options[i][1], &options[i][2], sizeof(int));
  }
}

static conch_status reach(int descriptor, const struct addrinfo *peer, int64_t deadline) {
  if (connect(descriptor, peer->ai_addr, peer->ai_addrlen) == 0) return CONCH_OK;
  if (errno != EINPROGRESS && errno != EINTR) return failure(errno, "connect");
  deadline = CONCH_MIN(deadline, conch_now() + LONGEST_CONNECT);
  conch_status status = conch_socket_wait(&(struct pollfd){descriptor, POLLOUT}, 1, deadline, NULL);
  if (status) return conch_status_wrap(status, "cannot connect");
  int error_number = 0;
  getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error_number, &(socklen_t){sizeof(int)});
  return error_number ? failure(error_number, "connect") : CONCH_OK;
}

conch_status conch_socket_connect(conch_socket *self, const conch_address *address,
                                  int64_t deadline) {
  struct addrinfo *peers, wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  int refusal = getaddrinfo(address->host, address->port, &wanted, &peers);
  if (refusal) {
    return conch_fail(CONCH_UNAVAILABLE, "cannot find the host: %s", gai_strerror(refusal));
  }
  conch_status status = CONCH_OK;
  for (const struct addrinfo *peer = peers; peer && !self->open; peer = peer->ai_next) {
    conch_status_free(status);
    int descriptor = socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    status = descriptor < 0 ? failure(errno, "make a socket") : reach(descriptor, peer, deadline);
    if (!status) {
      set_options(descriptor);
      fcntl(descriptor, F_SETFL, 0);  // from here on, each call says whether it may sleep
      *self = (conch_socket){.open = true, .descriptor = descriptor};
    } else if (descriptor >= 0) {
      close(descriptor);
    }
  }
  freeaddrinfo(peers);
  return status;
}

void conch_socket_close(conch_socket *self) {
  if (self->open) close(self->descriptor);
  conch_outgoing_clear(&self->output);
  *self = (conch_socket){0};
}

static void advance(conch_socket *self, size_t sent, size_t count) {
  for (self->piece_sent += sent; self->piece < count; self->piece++) {
    size_t size = conch_outgoing_piece(&self->output, self->piece).size;
    if (self->piece_sent < size) break;
    self->piece_sent -= size;
  }
}

conch_status conch_socket_send(conch_socket *self) {
  CONCH_TRY(conch_outgoing_status(&self->output));
  if (!conch_socket_has_output(self)) return CONCH_OK;
  for (size_t count = conch_outgoing_piece_count(&self->output); self->piece < count;) {
    struct iovec pieces[PIECES_PER_SEND];
    struct msghdr message = {.msg_iov = pieces};
    for (size_t i = self->piece; i < count && message.msg_iovlen < PIECES_PER_SEND; i++) {
      conch_text piece = conch_outgoing_piece(&self->output, i);
      size_t skipped = i == self->piece ? self->piece_sent : 0;
      pieces[message.msg_iovlen++] =
          (struct iovec){(char *)piece.data + skipped, piece.size - skipped};
    }
    ssize_t sent = sendmsg(self->descriptor, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0) return errno == EAGAIN || errno == EINTR ? CONCH_OK : failure(errno, "send");
    advance(self, (size_t)sent, count);
  }
  conch_outgoing_clear(&self->output);
  self->piece = 0;
  return CONCH_OK;
}

conch_status conch_socket_receive(conch_socket *self, bool sleeps, char *room, size_t size,
                                  size_t *out_size, bool *out_ended) {
  ssize_t received = recv(self->descriptor, room, size, sleeps ? 0 : MSG_DONTWAIT);
  *out_size = received > 0 ? (size_t)received : 0;
  *out_ended = received == 0;
  return received >= 0 || errno == EAGAIN || errno == EINTR ? CONCH_OK : failure(errno, "receive");
}
