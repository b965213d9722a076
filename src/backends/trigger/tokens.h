// A menu's text as words, numbers, quoted strings and symbols, without its comments.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

typedef enum conch_token_kind {
  CONCH_TOKEN_END,
  CONCH_TOKEN_WORD,
  CONCH_TOKEN_NUMBER,  // anything that starts like one
  CONCH_TOKEN_STRING,  // with its quotes
  CONCH_TOKEN_SYMBOL,
} conch_token_kind;

typedef struct conch_token {
  conch_token_kind kind;
  conch_text text;
  int line;
  bool starts_line, spaced;
} conch_token;

// Consecutive tokens, which a parser takes from the front. There is always a token after `end` and
// one before `at`.
typedef struct conch_phrase {
  const conch_token *at, *end;
} conch_phrase;

// The tokens point into `text`, which is UTF-8.
conch_status conch_tokenise(conch_text text, conch_arena *arena, conch_phrase *out_phrase);

// "line 7: ..."
CONCH_FAILURE CONCH_PRINTF(2, 3) conch_status conch_fail_at(int line, const char *format, ...);

static inline bool conch_phrase_ended(const conch_phrase *phrase) {
  return phrase->at == phrase->end;
}

static inline int conch_phrase_line(const conch_phrase *phrase) {
  return (conch_phrase_ended(phrase) ? phrase->at - 1 : phrase->at)->line;
}

static inline bool conch_phrase_has(const conch_phrase *phrase, const char *text) {
  return !conch_phrase_ended(phrase) && conch_text_is(phrase->at->text, text);
}

static inline bool conch_phrase_take(conch_phrase *phrase, const char *text) {
  bool found = conch_phrase_has(phrase, text);
  phrase->at += found;
  return found;
}

// "line 7: expected WHAT, found 'x'"
CONCH_FAILURE conch_status conch_phrase_refuse(const conch_phrase *phrase, const char *what);
conch_status conch_phrase_expect(conch_phrase *phrase, const char *text);
conch_status conch_phrase_expect_end(const conch_phrase *phrase);
conch_status conch_phrase_name(conch_phrase *phrase, conch_text *out_name);
conch_status conch_phrase_number(conch_phrase *phrase, double *out_number);
conch_status conch_phrase_count(conch_phrase *phrase, uint64_t *out_count);
// NAME or COLLECTION.FIELD, as a tensor's name, ending in NUL.
conch_status conch_phrase_tensor(conch_phrase *phrase, conch_arena *arena, const char **out_name);
// All that is left, as it was written; a lone string loses its quotes. It ends in NUL.
conch_status conch_phrase_rest(conch_phrase *phrase, conch_arena *arena, conch_text *out_text);

bool conch_phrase_equal(conch_phrase a, conch_phrase b);
