// HTTP/1.1 as a client sees it: the heads of requests, and replies split anywhere.
#pragma once

#include "base/bytes.h"
#include "protocol/call.h"
#include "protocol/http.h"

// The request line of a call in client_control.h, or of an inference, with its CRLF.
void conch_http_write_request_line(const conch_call *call, conch_bytes *out_bytes);

typedef struct conch_http_reply_head {
  int status;
  bool keep_alive, chunked;
  int64_t content_length;  // CONCH_HTTP_ABSENT: unless chunked, the body ends with the connection
  int64_t json_size;       // Inference-Header-Content-Length, or CONCH_HTTP_ABSENT
  conch_compression content_encoding;
} conch_http_reply_head;

// Reads the head at the start of `input`, and gives its size, or 0 if it is not all there.
conch_status conch_http_read_reply_head(conch_text input, conch_http_reply_head *out_head,
                                        size_t *out_size);

// The error that a reply other than 200 stands for, in the server's words if it has any.
CONCH_FAILURE conch_status conch_http_read_error(int status, conch_text body);
