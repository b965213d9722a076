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
#define LONGEST_HANDSHAKE (10 * CONCH_SECOND)

enum { PIECES_PER_SEND = 64, LARGEST_PENALTY = 255, SEALED_PER_CALL = 256 << 10 };

static conch_status failure(int error_number, const char *doing) {
  char scratch[128];
  return conch_fail(CONCH_UNAVAILABLE, "cannot %s: %s", doing,
                    strerror_r(error_number, scratch, sizeof(scratch)));
}

// After a call that set errno.
static conch_status unless_not_ready(const char *doing) {
  return errno == EAGAIN || errno == EINTR ? CONCH_OK : failure(errno, doing);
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

static conch_status open_socket(conch_socket *self, const conch_address *address,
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

static conch_status shake_hands(conch_socket *self, conch_bytes *input, int64_t deadline) {
  CONCH_TRY(conch_tls_unseal(self->tls, (conch_text){0}, input, &self->sealed));
  for (bool ended = false; !ended;) {
    CONCH_TRY(conch_socket_send(self));
    if (conch_tls_is_established(self->tls)) return CONCH_OK;
    struct pollfd interest = conch_socket_interest(self);
    CONCH_TRY(conch_status_wrap(conch_socket_wait(&interest, 1, deadline, NULL), "TLS failed"));
    CONCH_TRY(conch_socket_receive(self, false, 0, input, &ended));
  }
  return conch_socket_ended();
}

conch_status conch_socket_connect(conch_socket *self, const conch_settings *settings,
                                  const conch_address *address, int64_t deadline,
                                  conch_bytes *input) {
  CONCH_TRY(open_socket(self, address, deadline));
  if (!address->secure) return CONCH_OK;
  self->tls = conch_tls_connect(settings->tls, address->host, address->grpc);
  deadline = CONCH_MIN(deadline, conch_now() + LONGEST_HANDSHAKE);
  conch_status status = self->tls ? shake_hands(self, input, deadline) : conch_out_of_memory();
  if (status) conch_socket_close(self);
  return status;
}

// Sends what the socket takes of it.
static conch_status send_sealed(conch_socket *self) {
  conch_bytes *sealed = &self->sealed;
  if (!sealed->size) return CONCH_OK;
  ssize_t sent = send(self->descriptor, sealed->data + self->sealed_sent,
                      sealed->size - self->sealed_sent, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent < 0) return unless_not_ready("send");
  self->sealed_sent += (size_t)sent;
  if (self->sealed_sent == sealed->size) self->sealed_sent = sealed->size = 0;
  return CONCH_OK;
}

void conch_socket_close(conch_socket *self) {
  if (self->tls) {
    conch_tls_seal_end(self->tls, &self->sealed);
    conch_status_free(send_sealed(self));
    conch_tls_destroy(self->tls);
    conch_bytes_clear(&self->sealed);
  }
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

// A little at a time, so that a large request is never held twice.
static conch_status seal_and_send(conch_socket *self) {
  size_t count = conch_outgoing_piece_count(&self->output);
  for (;;) {
    while (conch_outgoing_size(&self->output) && self->sealed.size < SEALED_PER_CALL) {
      conch_text piece = conch_outgoing_piece(&self->output, self->piece);
      size_t size = CONCH_MIN(piece.size - self->piece_sent, (size_t)SEALED_PER_CALL);
      CONCH_TRY(conch_tls_seal(self->tls, (conch_text){piece.data + self->piece_sent, size},
                               &self->sealed));
      advance(self, size, count);
      if (self->piece < count) continue;
      conch_outgoing_clear(&self->output);
      self->piece = 0;
    }
    CONCH_TRY(send_sealed(self));
    if (self->sealed.size || !conch_outgoing_size(&self->output)) return CONCH_OK;
  }
}

conch_status conch_socket_send(conch_socket *self) {
  CONCH_TRY(conch_outgoing_status(&self->output));
  if (!conch_socket_has_output(self)) return CONCH_OK;
  if (self->tls) return seal_and_send(self);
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
    if (sent < 0) return unless_not_ready("send");
    advance(self, (size_t)sent, count);
  }
  conch_outgoing_clear(&self->output);
  self->piece = 0;
  return CONCH_OK;
}

static conch_status receive(conch_socket *self, int flags, size_t wanted, conch_bytes *input,
                            bool *out_ended) {
  char *room = conch_bytes_reserve(input, wanted);
  if (!room) return conch_out_of_memory();
  ssize_t received = recv(self->descriptor, room, input->capacity - input->size, flags);
  if (received < 0) return unless_not_ready("receive");
  input->size += (size_t)received;
  *out_ended = received == 0;
  return CONCH_OK;
}

conch_status conch_socket_receive(conch_socket *self, bool sleeps, size_t wanted,
                                  conch_bytes *input, bool *out_ended) {
  *out_ended = false;
  int flags = sleeps ? 0 : MSG_DONTWAIT;
  if (!self->tls) return receive(self, flags, wanted, input, out_ended);
  if (!conch_bytes_reserve(input, wanted)) return conch_out_of_memory();
  conch_bytes arrived = {0};
  conch_status status = receive(self, flags, SEALED_PER_CALL, &arrived, out_ended);
  if (arrived.size)
    status = conch_tls_unseal(self->tls, conch_bytes_text(&arrived), input, &self->sealed);
  conch_bytes_clear(&arrived);
  if (conch_tls_has_ended(self->tls)) {
    shutdown(self->descriptor, SHUT_RD);  // so that the next call does not wait, and tells of it
  } else if (*out_ended) {
    return conch_socket_ended();  // anyone on the way could have cut the reply short
  }
  return status;
}
