// A chunked body, of which only the data is passed on:
//
//   SIZE [;extension] CRLF data CRLF ... 0 [;extension] CRLF [name:value CRLF]... CRLF
//
// The rest is read a byte at a time, so nothing is kept between calls but the state.
#include "codec/number.h"
#include "protocol/http.h"
#include "protocol/http_grammar.h"

typedef enum chunk_state {
  SIZE_START,
  SIZE,
  EXTENSION,
  SIZE_LF,
  DATA,
  DATA_CR,
  DATA_LF,
  TRAILER_START,
  TRAILER_NAME,
  TRAILER_VALUE,
  TRAILER_LF,
  LAST_LF,
  DONE,
  MALFORMED,
} chunk_state;

static chunk_state only(bool allowed, chunk_state next) {
  return allowed ? next : MALFORMED;
}

// `size` is the chunk's, as far as it has been read.
static chunk_state state_after(chunk_state state, char c, size_t size) {
  switch (state) {
  case SIZE_START: return only(conch_hex_digit(c) >= 0, SIZE);
  case SIZE:
    return c == '\r' ? SIZE_LF : c == ';' ? EXTENSION : only(conch_hex_digit(c) >= 0, SIZE);
  case EXTENSION: return c == '\r' ? SIZE_LF : only(conch_http_is_text(c), EXTENSION);
  case SIZE_LF: return only(c == '\n', size ? DATA : TRAILER_START);
  case DATA_CR: return only(c == '\r', DATA_LF);
  case DATA_LF: return only(c == '\n', SIZE_START);
  case TRAILER_START: return c == '\r' ? LAST_LF : only(conch_http_is_token(c), TRAILER_NAME);
  case TRAILER_NAME: return c == ':' ? TRAILER_VALUE : only(conch_http_is_token(c), TRAILER_NAME);
  case TRAILER_VALUE: return c == '\r' ? TRAILER_LF : only(conch_http_is_text(c), TRAILER_VALUE);
  case TRAILER_LF: return only(c == '\n', TRAILER_START);
  case LAST_LF: return only(c == '\n', DONE);
  default: return MALFORMED;
  }
}

static conch_status read_framing(conch_http_parser *parser, char c) {
  chunk_state state = state_after((chunk_state)parser->state, c, parser->left);
  parser->state = (int)state;
  if (state == MALFORMED) return conch_http_refuse(parser, 400, "the chunked body is malformed");
  if (state == SIZE) {
    if (parser->left > SIZE_MAX >> 4) return conch_http_refuse_size(parser);
    parser->left = parser->left << 4 | (size_t)conch_hex_digit(c);
    if (parser->left > conch_http_body_limit(parser) - parser->body_size) {
      return conch_http_refuse_size(parser);
    }
  }
  // Leading zeros, extensions and trailers could go on for ever without adding to the body.
  bool idle = (state == SIZE && !parser->left) || state == EXTENSION || state >= TRAILER_START;
  if (idle && ++parser->overhead > conch_http_head_limit(parser) + parser->body_size) {
    return conch_http_refuse(parser, 431, "the chunks' extensions and trailers are too long");
  }
  return CONCH_OK;
}

conch_status conch_http_read_chunks(conch_http_parser *parser, conch_text *input,
                                    conch_text *out_run, bool *out_done) {
  *out_run = CONCH_TEXT("");
  *out_done = false;
  for (; input->size && parser->state != DATA && parser->state != DONE; input->size--) {
    CONCH_TRY(read_framing(parser, *input->data++));
  }
  if (parser->state == DATA && input->size) {
    *out_run = (conch_text){input->data, CONCH_MIN(input->size, parser->left)};
    *input = (conch_text){input->data + out_run->size, input->size - out_run->size};
    parser->body_size += out_run->size;
    parser->left -= out_run->size;
    if (!parser->left) parser->state = DATA_CR;
  }
  *out_done = parser->state == DONE;
  return CONCH_OK;
}
