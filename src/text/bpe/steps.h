// What happens to text before its words are merged. Added tokens, normalizers and pre-tokenizers
// are all steps: each takes a piece of text, and hands pieces on to the next.
#pragma once

#include "text/bpe/model.h"
#include "text/bpe/pattern.h"

#define CONCH_GPT2_PATTERN \
  "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define CONCH_SENTENCEPIECE_SPACE "\xe2\x96\x81"

enum { CONCH_BPE_MAX_STEPS = 24 };

typedef enum conch_bpe_step_kind {
  CONCH_BPE_ADDED_TOKENS,
  CONCH_BPE_SPLIT,
  // Those that rewrite a piece.
  CONCH_BPE_NORMALIZE,
  CONCH_BPE_REPLACE,
  CONCH_BPE_PREPEND,
} conch_bpe_step_kind;

// What a split does with its pattern's matches.
typedef enum conch_split_mode {
  CONCH_SPLIT_ISOLATED,
  CONCH_SPLIT_REMOVED,
  CONCH_SPLIT_MERGED_WITH_PREVIOUS,
  CONCH_SPLIT_MERGED_WITH_NEXT,
  CONCH_SPLIT_CONTIGUOUS,
} conch_split_mode;

typedef struct conch_added_token {
  conch_text content;
  int32_t id;
  bool strips_left, strips_right;  // white space beside it
} conch_added_token;

typedef struct conch_bpe_step {
  conch_bpe_step_kind kind;
  conch_added_token *added;  // sorted by content once the tokenizer is finished
  size_t added_count;
  pcre2_code *pattern;  // to split at or replace
  conch_split_mode mode;
  bool inverted;    // what lies between matches counts as the matches
  int form;         // utf8proc's options
  conch_text text;  // to put in or in front
  bool only_at_start, only_if_missing;
} conch_bpe_step;

typedef struct conch_bpe_steps {
  conch_bpe_step items[CONCH_BPE_MAX_STEPS];
  size_t count;
} conch_bpe_steps;

// Appends the ids of UTF-8 text, as int32_t.
conch_status conch_bpe_steps_encode(const conch_bpe_steps *steps, const conch_bpe_model *model,
                                    conch_text text, conch_arena *arena, conch_bytes *ids);
// Applies the first `count` steps, as far as they rewrite. The result lies in the arena.
conch_status conch_bpe_steps_rewrite(const conch_bpe_steps *steps, size_t count, conch_arena *arena,
                                     conch_text *text);

// Sorts the tokens of a CONCH_BPE_ADDED_TOKENS.
void conch_bpe_step_sort_added(conch_bpe_step *step);
