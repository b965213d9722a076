// A template's source as tokens, with white space around tags trimmed as `trim_blocks` and
// `lstrip_blocks` ask. The first error sticks: from then on every token is the end.
#pragma once

#include "text/jinja/syntax.h"

typedef enum jinja_token_kind {
  JINJA_TOKEN_END,
  JINJA_TOKEN_TEXT,
  JINJA_TOKEN_LITERAL,  // a string or a number
  JINJA_TOKEN_NAME,
  JINJA_TOKEN_SYMBOL,
  JINJA_TOKEN_PRINT,      // {{
  JINJA_TOKEN_STATEMENT,  // {%
  JINJA_TOKEN_CLOSE,      // }} or %}
} jinja_token_kind;

typedef struct jinja_token {
  jinja_token_kind kind;
  conch_text text;
  conch_value value;  // of a literal
} jinja_token;

typedef struct jinja_scanner {
  conch_text source, rest;
  conch_arena *arena;
  conch_status status;
  jinja_token token;    // the current one
  const char *closing;  // of the tag that it is in; NULL outside any
  size_t open_brackets;
} jinja_scanner;

void conch_jinja_advance(jinja_scanner *self);
// Takes `status`, and places it at the current token.
void conch_jinja_stop_scanning(jinja_scanner *self, conch_status status);
