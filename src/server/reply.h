// An encoded answer, which its session reads out at the pace of the client.
#pragma once

#include "base/status.h"
#include "protocol/http.h"
#include "protocol/outgoing.h"

typedef struct conch_reply {
  conch_outgoing message;  // an HTTP body, or a gRPC frame
  conch_status error;      // the message tells of it too, except in a unary gRPC call
  conch_http_reply head;   // for HTTP: all but what concerns the connection
  bool continues;          // for HTTP: the next reply is more of this one's body
  size_t left;             // bytes of the message that have not been read out
  size_t piece, offset;    // where those begin
} conch_reply;

// Appends the next `size` bytes, of those that are left.
void conch_reply_read(conch_reply *reply, size_t size, conch_bytes *out_bytes);

// Leaves it zeroed.
void conch_reply_clear(conch_reply *reply);
