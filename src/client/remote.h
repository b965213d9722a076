// One server, and what is known of it. One thread at a time. Errors do not name the server.
#pragma once

#include "client/settings.h"
#include "client/transport.h"
#include "protocol/client_control.h"

typedef struct conch_remote {
  const conch_settings *settings;
  const conch_address *address;
  const conch_transport *transport;
  void *connection;
  int64_t last_used;

  // Not 0 while the server is known to have the model. What answers after a connection was lost may
  // be another process, so each acquaintance has a new number.
  uint64_t acquaintance;
  bool tells_origin;
  // By kind: names, each with its NUL, to unregister at the next meeting.
  conch_bytes stale_regions[2];
  size_t unshareable_size;  // regions this large have failed; 0 if all do

  // After a failure it is passed over until then, while there is somewhere else to go.
  int64_t rests_until;
  unsigned failures;
  bool passed_over;  // in the call that is under way
} conch_remote;

conch_status conch_remote_init(conch_remote *self, const conch_settings *settings,
                               const conch_address *address, conch_arena *arena);
void conch_remote_clear(conch_remote *self);
// Ends the acquaintance too.
void conch_remote_disconnect(conch_remote *self);
// Disconnects if the server has closed an idle connection, so that no request is lost on it.
void conch_remote_check_idle(conch_remote *self);

// Every trip gets a reply or a status.
void conch_remote_exchange(conch_remote *self, const conch_list *trips, int64_t deadline);

// One call of protocol/client_control.h. The answer lies in `arena`.
conch_status conch_remote_ask(conch_remote *self, conch_call call, conch_arena *arena,
                              conch_control_answer *out_answer);

conch_status conch_remote_register(conch_remote *self, const conch_region_facts *region);
// Now, or if the server is lost, when it is next met: it may only have been slow.
void conch_remote_unregister(conch_remote *self, conch_region_kind kind, const char *region);

// Asks what the server can do, and for the config of the model, which lies in `arena`.
conch_status conch_remote_meet(conch_remote *self, conch_text model, conch_arena *arena,
                               const conch_model_config **out_config);
