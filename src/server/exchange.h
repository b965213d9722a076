// One request and its replies, whatever the protocol.
//
//   create -> admit -> add body... -> start: decode -> submit ~~> response -> encode -> reply -+
//                                                                     ^------------- advance --+
//
// Decoding and encoding happen in place when they are brief, and on the engine's pool otherwise.
// Responses wait unencoded until the reply before them has left, and a model whose responses pile
// up is paused. An exchange lives in its request's arena, and belongs to one I/O thread.
#pragma once

#include "base/pool.h"
#include "protocol/call.h"
#include "protocol/infer.h"
#include "server/reply.h"
#include "server/state.h"

typedef struct conch_exchange conch_exchange;

typedef enum conch_wire { CONCH_WIRE_HTTP, CONCH_WIRE_GRPC, CONCH_WIRE_METRICS } conch_wire;

// A response on its way to the I/O thread, and then waiting there.
typedef struct conch_parcel {
  conch_letter letter;
  conch_link link;
  conch_response *response;
  size_t weight;
} conch_parcel;

struct conch_exchange {
  // The session fills these in, and the request's deadline, before it asks for admission.
  conch_request *request;
  conch_wire wire;
  bool alone;  // on its connection, so as a small call it cannot be crowded out
  conch_call call;
  conch_regions *regions;  // as in conch_session
  conch_compression body_encoding, reply_encoding;
  int64_t json_size;  // as in conch_http_head
  // The body has been decoded, or a reply is ready, or none will follow. It is never called within
  // the functions below, so the session looks for itself after those.
  void (*changed)(conch_exchange *exchange);
  void *owner;
  conch_link link;    // the session's
  conch_list *queue;  // the session's

  // The session may read these.
  bool decoded;    // and submitted, if it is an inference that can be
  bool decoupled;  // known once decoded
  bool has_reply;
  bool done;  // no reply is ready, and none will be
  size_t received;
  conch_reply reply;

  // The rest is not the session's. While `away` is set, only the pool touches the request, the
  // reply, the body and `held`.
  conch_io_thread *thread;
  conch_budget *budget;
  size_t held;
  conch_bytes body;  // starts with `padding` bytes
  size_t padding, expected;
  conch_status refusal;
  conch_infer_form form;
  bool strings_due;  // too many lie in shared memory to have been copied while decoding
  conch_model *model;
  bool away, submitting, submitted;
  atomic_bool released;  // the pool looks, to spare itself the work
  conch_task task;
  conch_letter homecoming;

  conch_list parcels;
  conch_parcel *current;  // what the reply is made from
  conch_parcel last;      // for the final response, which so needs no memory
  atomic_size_t backlog;  // the weight of a decoupled model's parcels, those in the mail included
  size_t held_by_parcels;
  atomic_bool lost_response;
};

// NULL without memory.
conch_exchange *conch_exchange_create(conch_io_thread *thread, conch_wire wire);

static inline bool conch_exchange_is_inference(const conch_exchange *exchange) {
  return exchange->wire != CONCH_WIRE_METRICS &&
         (exchange->call.method == CONCH_MODEL_INFER ||
          exchange->call.method == CONCH_MODEL_STREAM_INFER);
}

// Asks whether there is room for a body of `size` bytes, or 0 if that is not known, and allocates
// nothing for it. The body's byte at `aligned` will be aligned for any tensor.
conch_status conch_exchange_admit(conch_exchange *exchange, size_t size, size_t aligned);
conch_status conch_exchange_add_body(conch_exchange *exchange, conch_text bytes);

// Takes `status`, which becomes the one reply once the exchange is started. Any body is dropped.
void conch_exchange_refuse(conch_exchange *exchange, conch_status status);

// The body is complete. Most small requests have their reply when this returns.
void conch_exchange_start(conch_exchange *exchange);
// The reply has been read out.
void conch_exchange_advance(conch_exchange *exchange);
// Cancels the request if it is unfinished. `changed` is not called again. It may be NULL.
void conch_exchange_release(conch_exchange *exchange);
