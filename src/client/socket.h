// A TCP connection, with or without TLS, that its owner drives on its own thread.
// Every failure is CONCH_UNAVAILABLE or CONCH_DEADLINE_EXCEEDED, and none raises SIGPIPE.
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "client/settings.h"
#include "protocol/outgoing.h"

// Zeroed, it is closed.
typedef struct conch_socket {
  conch_outgoing output;  // the owner appends while none of it has left

  bool open;
  int descriptor;
  size_t piece, piece_sent;  // how far the output has left
  conch_tls *tls;
  conch_bytes sealed;  // with TLS, the part that is on its way
  size_t sealed_sent;
} conch_socket;

// What the server says straight after the handshake may come with it, and is appended to `input`.
conch_status conch_socket_connect(conch_socket *self, const conch_settings *settings,
                                  const conch_address *address, int64_t deadline,
                                  conch_bytes *input);
void conch_socket_close(conch_socket *self);

static inline bool conch_socket_has_output(const conch_socket *self) {
  return conch_outgoing_size(&self->output) > 0 || self->sealed.size > 0;
}

// Sends what the socket takes at once, and empties the output once all has left.
conch_status conch_socket_send(conch_socket *self);
// Appends to `input`, after making room for `wanted` bytes. Only if it `sleeps` does it wait for
// them. Either way it may give none, and does when the input has ended.
conch_status conch_socket_receive(conch_socket *self, bool sleeps, size_t wanted,
                                  conch_bytes *input, bool *out_ended);

// What to wait for.
static inline struct pollfd conch_socket_interest(const conch_socket *self) {
  return (struct pollfd){self->descriptor, POLLIN | (conch_socket_has_output(self) ? POLLOUT : 0)};
}

// Waking from sleep takes as long as a small call, so a wait starts by polling for some
// microseconds. With a slow model or no core to spare that is in vain, and it is then tried less
// and less often.
typedef struct conch_spin_record {
  unsigned penalty;  // in waits, for the next spin that is in vain
  unsigned skips;    // left of the last penalty
} conch_spin_record;

// Waits until one of the sockets is ready. `record` is optional.
conch_status conch_socket_wait(struct pollfd *sockets, size_t count, int64_t deadline,
                               conch_spin_record *record);

// Whether a receive that sleeps can take the place of this wait, and so save a system call.
bool conch_socket_skips_wait(const conch_socket *self, int64_t deadline, conch_spin_record *record);

CONCH_FAILURE conch_status conch_socket_ended(void);
