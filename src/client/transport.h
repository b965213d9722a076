// Carries messages to one server and brings its replies back, all in flight together, on the
// calling thread. It connects when it needs to. One thread at a time.
#pragma once

#include "base/list.h"
#include "client/settings.h"
#include "protocol/call.h"
#include "protocol/outgoing.h"

enum { CONCH_LARGEST_REPLY = INT32_MAX };

// One message and its reply. Zeroed, it is empty.
typedef struct conch_trip {
  conch_link link;
  conch_call call;
  conch_outgoing message;         // without gRPC's frame
  conch_compression compression;  // that the message has had
  size_t json_size;               // of an inference over HTTP, before compression

  conch_status status;
  conch_bytes storage;
  conch_text reply;  // in the storage; inflated, and without gRPC's frame
  int64_t reply_json_size;
  bool done;         // it has an outcome of its own, rather than that of a lost connection
  bool turned_away;  // it failed because the server would not start on it

  // The rest is the transport's.
  size_t sent, piece, piece_sent;
  int http_status, grpc_status;
  conch_compression reply_encoding;
  conch_bytes grpc_message;
} conch_trip;

static inline conch_trip *conch_trip_of(conch_link *link) {
  return link ? CONCH_CONTAINER_OF(link, conch_trip, link) : NULL;
}

// Leaves it empty and usable.
void conch_trip_clear(conch_trip *trip);
// Makes `packed`, which lies in the storage, the reply.
conch_status conch_trip_unpack(conch_trip *trip, conch_text packed, conch_compression encoding);

// Each function takes a zeroed state of `size` bytes.
typedef struct conch_transport {
  size_t size;
  // Fails if the server was lost or late: the trips that are not `done` then have no outcome, and
  // the caller must disconnect before it clears them.
  conch_status (*exchange)(void *state, const conch_settings *settings,
                           const conch_address *address, const conch_list *trips, int64_t deadline);
  // Whether it has a connection, and the server has not closed any since the last exchange.
  // Unless it `looks`, it makes no system call, and is false only if the server has said goodbye.
  bool (*is_connected)(void *state, bool looks);
  // Leaves the state usable.
  void (*disconnect)(void *state);
} conch_transport;

extern const conch_transport conch_grpc_transport, conch_http_transport;
