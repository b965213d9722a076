// HTTP's classes of characters, and the limits and refusals that its two readers share.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/http.h"

// The characters of methods and field names: RFC 9110's tchar, as a bit for each ASCII code.
static inline bool conch_http_is_token(char c) {
  static const uint64_t bits[4] = {0x03ff6cfa00000000, 0x57ffffffc7fffffe};
  return bits[(unsigned char)c >> 6] >> (c & 63) & 1;
}

// The characters of field values.
static inline bool conch_http_is_text(char c) {
  return ((unsigned char)c >= ' ' && c != 0x7f) || c == '\t';
}

static inline size_t conch_http_head_limit(const conch_http_parser *parser) {
  return parser->head_limit ? parser->head_limit : CONCH_HTTP_HEAD_LIMIT;
}

static inline size_t conch_http_body_limit(const conch_http_parser *parser) {
  return parser->body_limit ? parser->body_limit : CONCH_HTTP_BODY_LIMIT;
}

CONCH_FAILURE static inline conch_status conch_http_refuse(conch_http_parser *parser, int refusal,
                                                           const char *reason) {
  parser->refusal = refusal;
  return conch_invalid("%s", reason);
}

CONCH_FAILURE static inline conch_status conch_http_refuse_size(conch_http_parser *parser) {
  parser->refusal = 400;  // as Triton answers
  return conch_invalid("the request's body is above the limit of %zu bytes",
                       conch_http_body_limit(parser));
}
