// A vocabulary and its merges: what turns one word into ids, and an id into bytes.
#pragma once

#include "base/bytes.h"
#include "text/tokenizer.h"

enum { CONCH_BPE_MAX_TOKENS = 1 << 21, CONCH_BPE_MAX_TOKEN_SIZE = 4096 };

typedef struct conch_bpe_token {
  const char *spelling;  // NULL for an id that is not used
  const char *bytes;     // what it decodes to; until the finish, its normalized spelling or NULL
  uint16_t spelling_size, byte_count;
  bool in_vocabulary;  // words may become it
  bool added;          // it is found whole in the text
  bool special;
} conch_bpe_token;

typedef struct conch_bpe_merge {
  int32_t left, right, result;
  uint32_t rank;  // from 1, which is best; 0 in an empty slot
} conch_bpe_merge;

typedef struct conch_bpe_model {
  conch_arena *arena;  // for spellings and bytes
  conch_bpe_token *tokens;
  size_t token_count, token_capacity;
  // Two hash tables with linear probing.
  uint32_t *id_slots;  // by spelling: an id plus 1
  conch_bpe_merge *merge_slots;
  size_t id_slot_count, merge_slot_count, merge_count;
  // In place of merges, any neighbours whose union is a token may join, by that token's rank.
  uint32_t *union_ranks;

  bool byte_level;     // words start as bytes, spelled in GPT-2's alphabet; else as characters
  bool takes_whole;    // a word that is a token skips the merges
  bool byte_fallback;  // a character that is no token becomes <0xNN> tokens
  bool fuses_unknown;
  int32_t unknown;
  int32_t byte_ids[256];
} conch_bpe_model;

// To build one: reserve, add tokens and then merges, set the fields above, and finish.
conch_status conch_bpe_reserve(conch_bpe_model *model, size_t id_limit, size_t merge_count);
// An id may be given again with the same spelling.
conch_status conch_bpe_add_token(conch_bpe_model *model, int64_t id, conch_text spelling,
                                 bool in_vocabulary);
conch_status conch_bpe_add_merge(conch_bpe_model *model, conch_text left, conch_text right);
// The same from "left right".
conch_status conch_bpe_add_merge_line(conch_bpe_model *model, conch_text line);
conch_status conch_bpe_rank_by_scores(conch_bpe_model *model, const float *scores);

typedef struct conch_bpe_decoding {
  bool byte_level;
  bool byte_tokens;  // <0xNN> is that byte
  conch_text space;  // what stands for a space; empty if nothing does
} conch_bpe_decoding;

conch_status conch_bpe_finish(conch_bpe_model *model, conch_bpe_decoding decoding);
void conch_bpe_destroy(conch_bpe_model *model);

int32_t conch_bpe_find(const conch_bpe_model *model, conch_text spelling);
// The same, without tokens that are only added.
int32_t conch_bpe_find_in_vocabulary(const conch_bpe_model *model, conch_text spelling);
// The slot of that pair; its rank is 0 if the two do not merge.
conch_bpe_merge *conch_bpe_find_merge(const conch_bpe_model *model, int32_t left, int32_t right);

// Writes the one or two bytes that spell `byte` in GPT-2's alphabet, and returns the end.
char *conch_bpe_spell_byte(char *room, uint8_t byte);

// Appends the ids of a word, which is not empty, as int32_t. `scratch` may be reused.
conch_status conch_bpe_encode_word(const conch_bpe_model *model, conch_text word,
                                   conch_bytes *scratch, conch_bytes *ids);

static inline conch_text conch_bpe_spelling(const conch_bpe_model *model, int32_t id) {
  if (id == CONCH_NO_TOKEN) return (conch_text){0};
  return (conch_text){model->tokens[id].spelling, model->tokens[id].spelling_size};
}
