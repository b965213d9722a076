// A reply's text, as its tokens' bytes arrive. It is always UTF-8, and ends at a stop string.
//
//   | settled: may be shown | could begin a stop string | an unfinished character |
//
// However the bytes are cut into tokens, the text comes out the same.
#pragma once

#include <stdbool.h>

#include "backends/llm/generation_config.h"
#include "base/text.h"

typedef struct conch_llm_reply_text {
  char *data;
  size_t settled, size;
  conch_llm_stop_strings stops;
  bool keeps_stop, stopped;
  char unfinished[4];
  size_t unfinished_size;
} conch_llm_reply_text;

// The size that `data` needs for that many bytes of tokens.
static inline size_t conch_llm_reply_text_room(size_t bytes) {
  return 3 * bytes + 1;
}

conch_llm_reply_text conch_llm_reply_text_start(char *data, const conch_llm_config *config);
// Not once it has `stopped`.
void conch_llm_reply_text_add(conch_llm_reply_text *text, conch_text bytes);
// Settles all that is left, and puts a NUL after it.
void conch_llm_reply_text_end(conch_llm_reply_text *text);
