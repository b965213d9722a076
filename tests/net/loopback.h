// A blocking client socket, for tests that talk to a listener of their own.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/text.h"
#include "support/test.h"

static inline int loopback_connect(int port) {
  int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  require(client >= 0);
  struct timeval patience = {.tv_sec = 20};
  setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  require(connect(client, (struct sockaddr *)&address, sizeof(address)) == 0);
  return client;
}

static inline void loopback_send(int client, conch_text bytes) {
  require(send(client, bytes.data, bytes.size, MSG_NOSIGNAL) == (ssize_t)bytes.size);
}
