#include "codec/json_writer.h"
#include "codec/number.h"
#include "protocol/http.h"

int conch_http_status_of(conch_code code) {
  switch (code) {
  case CONCH_CODE_OK: return 200;
  case CONCH_PERMISSION_DENIED: return 403;
  case CONCH_NOT_FOUND: return 404;
  case CONCH_INTERNAL: return 500;
  case CONCH_UNSUPPORTED: return 501;
  case CONCH_RESOURCE_EXHAUSTED:
  case CONCH_UNAVAILABLE: return 503;
  case CONCH_DEADLINE_EXCEEDED: return 504;
  default: return 400;
  }
}

static const char *reason_of(int status) {
  switch (status) {
  case 400: return "Bad Request";
  case 401: return "Unauthorized";
  case 403: return "Forbidden";
  case 404: return "Not Found";
  case 405: return "Method Not Allowed";
  case 408: return "Request Timeout";
  case 417: return "Expectation Failed";
  case 431: return "Request Header Fields Too Large";
  case 500: return "Internal Server Error";
  case 501: return "Not Implemented";
  case 503: return "Service Unavailable";
  case 504: return "Gateway Timeout";
  case 505: return "HTTP Version Not Supported";
  default: return "";
  }
}

// Each line starts with the end of the one before it.
static inline void write_field(const char *start, const char *value, conch_bytes *out_bytes) {
  if (!value) return;
  conch_bytes_append_string(out_bytes, start);
  conch_bytes_append_string(out_bytes, value);
}

void conch_http_write_head(const conch_http_reply *reply, conch_bytes *out_bytes) {
  if (CONCH_LIKELY(reply->status == 200)) {
    conch_bytes_append_string(out_bytes, "HTTP/1.1 200 OK");
  } else {
    conch_bytes_printf(out_bytes, "HTTP/1.1 %d %s", reply->status, reason_of(reply->status));
    if (reply->status == 401) conch_bytes_append_string(out_bytes, "\r\nWWW-Authenticate: Bearer");
  }
  write_field("\r\nContent-Type: ", reply->content_type, out_bytes);
  write_field("\r\nAllow: ", reply->allow, out_bytes);
  if (reply->content_encoding != CONCH_COMPRESSION_NONE) {
    write_field("\r\nContent-Encoding: ", conch_compression_name(reply->content_encoding),
                out_bytes);
  }
  if (!reply->keep_alive || reply->to_http_1_0) {
    write_field("\r\nConnection: ", reply->keep_alive ? "keep-alive" : "close", out_bytes);
  }
  if (reply->json_size) {
    conch_bytes_append_string(out_bytes, "\r\nInference-Header-Content-Length: ");
    conch_append_uint64(out_bytes, reply->json_size);
  }
  if (CONCH_LIKELY(!reply->streamed)) {
    conch_bytes_append_string(out_bytes, "\r\nContent-Length: ");
    conch_append_uint64(out_bytes, reply->content_length);
  } else {
    // The second keeps nginx from holding events back.
    conch_bytes_append_string(out_bytes, "\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no");
    write_field("\r\nTransfer-Encoding: ", reply->to_http_1_0 ? NULL : "chunked", out_bytes);
  }
  conch_bytes_append_string(out_bytes, "\r\n\r\n");
}

void conch_http_write_error(conch_status status, conch_bytes *out_bytes) {
  conch_json_writer json = {.out = out_bytes};
  conch_json_begin_object(&json);
  conch_json_put_string(&json, "error", conch_status_message(status));
  conch_json_end_object(&json);
}
