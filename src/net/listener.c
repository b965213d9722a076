#include "net/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

#include "base/memory.h"
#include "base/text.h"

enum {
  BACKLOG = 65535,  // the system lowers it to its own maximum
  ACCEPTS_PER_TURN = 64,
  REST_MS = 50,
  KEEPALIVE_IDLE_SECONDS = 300,
};

struct conch_listener {
  int socket;
  int spare;  // a descriptor to give up when there is no other, so as to turn a connection away
  int port;
  char name[INET6_ADDRSTRLEN + 32];
  conch_accept *accept;  // NULL until started
  void *context;
  uv_poll_t poll;
  uv_timer_t rest;
};

static bool set_option(int socket, int level, int option, int value) {
  return setsockopt(socket, level, option, &value, sizeof(value)) == 0;
}

static bool is_loopback(int socket, bool of_peer) {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
  } end = {.v6 = {0}};
  socklen_t size = sizeof(end);
  if ((of_peer ? getpeername : getsockname)(socket, &end.any, &size) != 0) return false;
  if (end.any.sa_family == AF_INET) return ntohl(end.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  const struct in6_addr *v6 = &end.v6.sin6_addr;
  return end.any.sa_family == AF_INET6 &&
         (IN6_IS_ADDR_LOOPBACK(v6) ||
          (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET));
}

bool conch_socket_peer_is_loopback(int socket) {
  return is_loopback(socket, true);
}

// Accepted sockets inherit the options. Returns the socket, or -1 and errno.
static int listen_at(const struct addrinfo *address, bool shared) {
  int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return -1;
  if (address->ai_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
      (!shared || set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1)) &&
      set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) && set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
      set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS) &&
      bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, BACKLOG) == 0) {
    return fd;
  }
  int error = errno;
  close(fd);
  errno = error;
  return -1;
}

static conch_status resolve(const conch_endpoint *endpoint, struct addrinfo **out_addresses) {
  conch_text address = conch_text_of(endpoint->address);
  if (conch_text_starts_with(address, "[") && conch_text_ends_with(address, "]")) {
    address = (conch_text){address.data + 1, address.size - 2};
  }
  char host[NI_MAXHOST], port[16];
  snprintf(host, sizeof(host), "%.*s", CONCH_SHOW(address));
  snprintf(port, sizeof(port), "%d", endpoint->port);
  if (endpoint->port < 0 || endpoint->port > UINT16_MAX) {
    return conch_invalid("cannot listen on port %s: it is not from 0 to 65535", port);
  }
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
  int error = getaddrinfo(host, port, &hints, out_addresses);
  return error ? conch_invalid("cannot listen on '%s': %s", host, gai_strerror(error)) : CONCH_OK;
}

static conch_status bind_socket(conch_listener *listener, const conch_endpoint *endpoint) {
  struct addrinfo *addresses = NULL;
  CONCH_TRY(resolve(endpoint, &addresses));
  // Where a name has both kinds, as "localhost" may, IPv4 is the one that every client tries.
  const struct addrinfo *chosen = addresses;
  while (chosen && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (!chosen) chosen = addresses;
  listener->socket = chosen ? listen_at(chosen, endpoint->shared) : -1;
  int error = errno;
  freeaddrinfo(addresses);
  if (listener->socket >= 0) return CONCH_OK;
  return conch_fail_errno(error, "cannot listen on %s:%d", endpoint->address, endpoint->port);
}

static conch_status learn_name(conch_listener *listener) {
  struct sockaddr_storage address = {0};
  socklen_t size = sizeof(address);
  char host[INET6_ADDRSTRLEN + 16], port[8];
  if (getsockname(listener->socket, (struct sockaddr *)&address, &size) != 0 ||
      getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return conch_fail_errno(errno, "cannot read a listening socket's address");
  }
  bool v6 = address.ss_family == AF_INET6;
  snprintf(listener->name, sizeof(listener->name), "%s%s%s:%s", v6 ? "[" : "", host, v6 ? "]" : "",
           port);
  listener->port = (int)strtol(port, NULL, 10);
  return CONCH_OK;
}

conch_status conch_listener_create(const conch_endpoint *endpoint, conch_listener **out_listener) {
  conch_listener *listener = conch_calloc(1, sizeof(*listener));
  if (!listener) return conch_out_of_memory();
  listener->socket = listener->spare = -1;
  conch_status status = bind_socket(listener, endpoint);
  if (!status) status = learn_name(listener);
  if (status) {
    conch_listener_destroy(listener);
    return status;
  }
  *out_listener = listener;
  return CONCH_OK;
}

const char *conch_listener_name(const conch_listener *listener) {
  return listener->name;
}

int conch_listener_port(const conch_listener *listener) {
  return listener->port;
}

bool conch_listener_is_loopback(const conch_listener *listener) {
  return is_loopback(listener->socket, false);
}

static void keep_a_spare(conch_listener *listener) {
  if (listener->spare < 0) listener->spare = eventfd(0, EFD_CLOEXEC);
}

// Returns 0, or why no connection could be turned away.
static int turn_one_away(conch_listener *listener) {
  if (listener->spare < 0) return EMFILE;
  close(listener->spare);
  listener->spare = -1;
  int socket = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC);
  int error = socket < 0 ? errno : 0;
  if (socket >= 0) close(socket);
  keep_a_spare(listener);
  return error;
}

static void on_ready(uv_poll_t *poll, int poll_error, int events);

static void resume(uv_timer_t *timer) {
  conch_listener *listener = timer->data;
  keep_a_spare(listener);
  uv_poll_start(&listener->poll, UV_READABLE, on_ready);
}

static void on_ready(uv_poll_t *poll, int poll_error, int events) {
  (void)events;
  conch_listener *listener = poll->data;
  int error = -poll_error;
  for (int i = 0; i < ACCEPTS_PER_TURN && (!error || error == ECONNABORTED); i++) {
    int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    error = socket < 0 ? errno : 0;
    if (!error) listener->accept(listener->context, socket);
    if (error == EMFILE || error == ENFILE) error = turn_one_away(listener);
  }
  if (error && error != EAGAIN && error != ECONNABORTED) {
    // The port stays ready, so watching it now would spin.
    uv_poll_stop(poll);
    uv_timer_start(&listener->rest, resume, REST_MS, 0);
  }
}

conch_status conch_listener_start(conch_listener *listener, conch_loop *loop, conch_accept *accept,
                                  void *context) {
  int error = -uv_poll_init(conch_loop_uv(loop), &listener->poll, listener->socket);
  if (error) return conch_fail_errno(error, "cannot watch %s", listener->name);
  uv_timer_init(conch_loop_uv(loop), &listener->rest);
  listener->poll.data = listener->rest.data = listener;
  listener->accept = accept;
  listener->context = context;
  resume(&listener->rest);
  return CONCH_OK;
}

static void on_rest_closed(uv_handle_t *timer) {
  conch_free(timer->data);
}

static void on_poll_closed(uv_handle_t *poll) {
  conch_listener *listener = poll->data;
  uv_close((uv_handle_t *)&listener->rest, on_rest_closed);
}

void conch_listener_destroy(conch_listener *listener) {
  if (!listener) return;
  if (listener->accept) {
    uv_timer_stop(&listener->rest);
    uv_close((uv_handle_t *)&listener->poll, on_poll_closed);
  }
  if (listener->socket >= 0) close(listener->socket);
  if (listener->spare >= 0) close(listener->spare);
  if (!listener->accept) conch_free(listener);
}
