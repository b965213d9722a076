// HTTP/1.1 as bytes: a strict parser that takes input split anywhere, and the heads of replies.
//
// Whatever two parsers could frame differently is refused: bare line feeds, folded lines, space
// before a colon, two lengths, a length beside chunking. After any error from the two readers the
// connection is out of step: send `refusal` and close it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "codec/compress.h"

enum { CONCH_HTTP_HEAD_LIMIT = 64 << 10, CONCH_HTTP_BODY_LIMIT = 64 << 20 };
#define CONCH_HTTP_ABSENT INT64_C(-1)
#define CONCH_HTTP_CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

typedef enum conch_http_verb {
  CONCH_HTTP_OTHER,
  CONCH_HTTP_GET,
  CONCH_HTTP_HEAD,
  CONCH_HTTP_POST,
} conch_http_verb;

// The texts point into the input, and are stale once that has moved.
typedef struct conch_http_head {
  conch_http_verb verb;
  conch_text path;    // still percent-encoded; without the scheme, host and query
  conch_text fields;  // all header lines, for conch_http_field
  bool is_http_1_0;
  bool keep_alive;
  bool expects_continue;  // send CONCH_HTTP_CONTINUE before waiting for the body
  bool chunked;           // otherwise the body is the next `content_length` bytes
  size_t content_length;  // within the limit; 0 if chunked
  int64_t json_size;      // Inference-Header-Content-Length, or CONCH_HTTP_ABSENT
  bool unknown_encoding;  // Content-Encoding is none of ours
  conch_compression content_encoding;
  conch_compression accepted_encoding;  // the client's favourite of ours
} conch_http_head;

// One per connection. Zeroed, it is ready, with the limits above.
typedef struct conch_http_parser {
  size_t head_limit, body_limit;
  int refusal;  // after an error, the status to answer with

  // The rest is not the caller's.
  size_t searched, body_size, left, overhead;
  int state;
} conch_http_parser;

// Reads the head at the start of `input`, and gives its size, or 0 if it is not all there: then
// call again with the same bytes and more. Work is linear in the head's size however it is split.
conch_status conch_http_read_head(conch_http_parser *parser, conch_text input,
                                  conch_http_head *out_head, size_t *out_size);

// After a head that is `chunked`: consumes input up to the end of the next run of the body, which
// it gives and which may be empty. Call it until `out_done` is set or the input is used up.
conch_status conch_http_read_chunks(conch_http_parser *parser, conch_text *input,
                                    conch_text *out_run, bool *out_done);

// The value of the first field of that lower-case name; its `data` is NULL if there is none.
conch_text conch_http_field(const conch_http_head *head, const char *name);

// The choice in an Accept-Encoding value: the highest q, the first on a tie.
conch_compression conch_http_choose_encoding(conch_text accepted);

// Overload (CONCH_RESOURCE_EXHAUSTED) is 503, and a passed deadline 504.
int conch_http_status_of(conch_code code);

#define CONCH_HTTP_JSON "application/json"
#define CONCH_HTTP_BINARY "application/octet-stream"
#define CONCH_HTTP_EVENTS "text/event-stream; charset=utf-8"

typedef struct conch_http_reply {
  int status;
  const char *content_type;  // optional
  size_t content_length;
  bool streamed;  // so of unknown length: in chunks, or to HTTP/1.0 until the connection closes
  conch_compression content_encoding;
  size_t json_size;   // Inference-Header-Content-Length, left out if 0
  const char *allow;  // for status 405
  bool keep_alive;
  bool to_http_1_0;  // such a client must be told that the connection stays open
} conch_http_reply;

void conch_http_write_head(const conch_http_reply *reply, conch_bytes *out_bytes);
// The body of an error: {"error":"MESSAGE"}. The status is borrowed.
void conch_http_write_error(conch_status status, conch_bytes *out_bytes);
