// A TCP port that accepts connections.
#pragma once

#include <stdbool.h>

#include "base/status.h"
#include "net/loop.h"

typedef struct conch_listener conch_listener;

typedef struct conch_endpoint {
  const char *address;  // a host name, or an IPv4 or IPv6 address, with or without brackets
  int port;             // 0 takes a free one
  bool shared;          // other sockets may listen there too (SO_REUSEPORT)
} conch_endpoint;

// Takes `socket`, which is ready for conch_connection_open on any loop.
typedef void conch_accept(void *context, int socket);

// Whether a socket's peer has a loopback address. The far end of a tunnel has one too.
bool conch_socket_peer_is_loopback(int socket);

// Binds and listens, so that connections queue up. The error ends in the system's words, such as
// "Address already in use".
conch_status conch_listener_create(const conch_endpoint *endpoint, conch_listener **out_listener);
// "127.0.0.1:8000" or "[::1]:8000", with the port that was really taken.
const char *conch_listener_name(const conch_listener *listener);
int conch_listener_port(const conch_listener *listener);
bool conch_listener_is_loopback(const conch_listener *listener);

// On the loop's thread, where `accept` is then called. While the process has no descriptor to
// spare, new connections are closed rather than left waiting.
conch_status conch_listener_start(conch_listener *listener, conch_loop *loop, conch_accept *accept,
                                  void *context);
// On the loop's thread, once started. `listener` may be NULL.
void conch_listener_destroy(conch_listener *listener);
