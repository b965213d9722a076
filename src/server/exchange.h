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
typedef struct conch_generation conch_generation;
typedef struct conch_trace conch_trace;

enum { CONCH_EXCHANGE_COST = 4096 };  // a request, the engine's records and a small response

typedef enum conch_wire { CONCH_WIRE_HTTP, CONCH_WIRE_GRPC, CONCH_WIRE_METRICS } conch_wire;

// A response on its way to the I/O thread, and then waiting there.
typedef struct conch_parcel {
  conch_letter letter;
  conch_link link;
  conch_response *response;
  size_t weight;
} conch_parcel;

// A further request to the same model, for a call that asks for several choices.
typedef struct conch_sibling {
  conch_request *request;
  conch_parcel last;
} conch_sibling;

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
  size_t *unread;     // optional: the session's count of bytes in responses that wait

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
  conch_generation *generation;
  conch_sibling *siblings;
  size_t sibling_count;
  size_t unanswered;  // requests that the engine has
  bool away, submitting;
  atomic_bool released;  // the pool looks, to spare itself the work
  conch_task task;
  conch_letter homecoming;

  conch_list parcels;
  conch_parcel *current;  // what the reply is made from
  conch_parcel last;      // for the final response, which so needs no memory
  atomic_size_t backlog;  // the weight of a decoupled model's parcels, those in the mail included
  size_t held_by_parcels;
  atomic_bool lost_response;

  int64_t began, received_at;  // 0 unless the server was tracing
  conch_trace *trace;
};

// NULL without memory.
conch_exchange *conch_exchange_create(conch_io_thread *thread, conch_wire wire);

static inline bool conch_exchange_is_inference(const conch_exchange *exchange) {
  return exchange->wire != CONCH_WIRE_METRICS && conch_method_is_inference(exchange->call.method);
}

// The exchange's own request has place 0, and its siblings follow.
static inline conch_request *conch_exchange_request(const conch_exchange *exchange, size_t place) {
  return place ? exchange->siblings[place - 1].request : exchange->request;
}

static inline size_t conch_exchange_place_of(const conch_exchange *exchange,
                                             const conch_request *request) {
  size_t place = 0;
  while (conch_exchange_request(exchange, place) != request) place++;
  return place;
}

// Whether it has a reply, or is about to, that no later response of its model may overtake.
static inline bool conch_exchange_keeps_turn(const conch_exchange *exchange) {
  return (exchange->has_reply || exchange->away) && conch_model_keeps_order(exchange->model);
}

static inline conch_status conch_exchange_find_model(conch_exchange *exchange) {
  return conch_engine_find(exchange->thread->server->engine, exchange->call.name,
                           exchange->call.version, &exchange->model);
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
