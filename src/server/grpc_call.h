// One gRPC call, which is one HTTP/2 stream: its messages in, its replies out and its status.
//
// Each message becomes an exchange. On ModelStreamInfer, ordinary models' replies keep the order of
// the requests, and decoupled models' take turns, unless the model keeps an order of its own:
//
//   incoming -> in_order ----------> ready -> DATA frames ... trailers
//                  +---> unordered <--^
#pragma once

#include <nghttp2/nghttp2.h>

#include "protocol/http2_frames.h"
#include "server/exchange.h"
#include "server/inbox.h"
#include "server/session.h"

typedef struct conch_grpc_connection {
  conch_session base;
  nghttp2_session *http2;
  conch_http2_allocator allocator;
  conch_list calls;
  int64_t now;     // when the bytes being read arrived
  int64_t linger;  // for the end
  size_t unread;   // bytes of responses that wait for the client
  conch_keepalive keepalive;
  conch_http2_frames frames;
  int64_t stalls_at;  // while a frame is half there
  bool expelled;      // it ends once it has been told
} conch_grpc_connection;

typedef struct conch_grpc_call {
  conch_grpc_connection *connection;
  conch_link link;
  int32_t id;
  conch_budget *budget;
  size_t held;

  // From the headers.
  conch_method method;
  conch_compression encoding;
  int64_t deadline;
  bool is_post, is_grpc, errors_end_call;
  size_t head_size;
  const conch_key *key;  // that the method needs, until it has been shown

  // Input.
  conch_inbox inbox;
  conch_exchange *incoming;  // whose message is arriving
  size_t incoming_left;
  conch_exchange *decoding;  // on the pool; later messages wait, to be submitted in order
  size_t unacknowledged;     // bytes that have not been added back to the stream's window
  bool client_done;
  conch_chore resume;
  int64_t stalls_at;

  // Output.
  conch_list in_order, unordered, ready;
  size_t request_bytes;  // of those three
  int64_t unread_until;  // for a stream whose connection has too much unread
  bool closing;          // no more messages are taken, and `verdict` follows the last reply
  conch_status verdict;
  bool responding, deferred, ended;
} conch_grpc_call;

// NULL without memory.
conch_grpc_call *conch_grpc_call_create(conch_grpc_connection *connection, int32_t id);
void conch_grpc_call_destroy(conch_grpc_call *call);

// What the client sends, in this order.
void conch_grpc_call_take_header(conch_grpc_call *call, conch_text name, conch_text value);
void conch_grpc_call_end_headers(conch_grpc_call *call);
void conch_grpc_call_take_data(conch_grpc_call *call, conch_text data);
void conch_grpc_call_end_input(conch_grpc_call *call);

// Acts on a passed deadline, a stall or the connection's retirement, and sets the next alarm. The
// connection also calls it each second while it has responses unread.
void conch_grpc_call_review(conch_grpc_call *call, int64_t now);

// Appends the `size` bytes that the call promised for a DATA frame.
void conch_grpc_call_write_data(conch_grpc_call *call, size_t size, conch_bytes *out_bytes);
