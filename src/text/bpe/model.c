#include "text/bpe/model.h"

#include <math.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/memory.h"
#include "codec/number.h"
#include "codec/utf8.h"
#include "text/unicode.h"

conch_status conch_bpe_reserve(conch_bpe_model *model, size_t id_limit, size_t merge_count) {
  if (id_limit > CONCH_BPE_MAX_TOKENS || merge_count > 4 * CONCH_BPE_MAX_TOKENS) {
    return conch_invalid("there may be at most %d tokens and %d merges", CONCH_BPE_MAX_TOKENS,
                         4 * CONCH_BPE_MAX_TOKENS);
  }
  model->unknown = CONCH_NO_TOKEN;
  model->token_capacity = id_limit;
  model->id_slot_count = 2 * id_limit + 1;
  model->merge_slot_count = 2 * merge_count + 1;
  model->tokens = conch_calloc(id_limit, sizeof(*model->tokens));
  model->id_slots = conch_calloc(model->id_slot_count, sizeof(*model->id_slots));
  model->merge_slots = conch_calloc(model->merge_slot_count, sizeof(*model->merge_slots));
  return model->tokens && model->id_slots && model->merge_slots ? CONCH_OK : conch_out_of_memory();
}

void conch_bpe_destroy(conch_bpe_model *model) {
  conch_free(model->tokens);
  conch_free(model->id_slots);
  conch_free(model->merge_slots);
  conch_free(model->union_ranks);
}

static size_t first_slot(uint64_t hash, size_t slot_count) {
  return (hash >> 32) * slot_count >> 32;
}

static uint32_t *find_id_slot(const conch_bpe_model *model, conch_text spelling) {
  size_t i = first_slot(XXH3_64bits(spelling.data, spelling.size), model->id_slot_count);
  while (model->id_slots[i] &&
         !conch_text_equal(conch_bpe_spelling(model, (int32_t)model->id_slots[i] - 1), spelling)) {
    if (++i == model->id_slot_count) i = 0;
  }
  return &model->id_slots[i];
}

int32_t conch_bpe_find(const conch_bpe_model *model, conch_text spelling) {
  return (int32_t)*find_id_slot(model, spelling) - 1;
}

int32_t conch_bpe_find_in_vocabulary(const conch_bpe_model *model, conch_text spelling) {
  int32_t id = conch_bpe_find(model, spelling);
  return id != CONCH_NO_TOKEN && model->tokens[id].in_vocabulary ? id : CONCH_NO_TOKEN;
}

conch_bpe_merge *conch_bpe_find_merge(const conch_bpe_model *model, int32_t left, int32_t right) {
  uint64_t pair = (uint64_t)(uint32_t)left << 32 | (uint32_t)right;
  pair *= 0x9e3779b97f4a7c15u;
  pair = (pair ^ pair >> 32) * 0xbf58476d1ce4e5b9u;
  conch_bpe_merge *slot = model->merge_slots + first_slot(pair, model->merge_slot_count);
  while (slot->rank && (slot->left != left || slot->right != right)) {
    if (++slot == model->merge_slots + model->merge_slot_count) slot = model->merge_slots;
  }
  return slot;
}

conch_status conch_bpe_add_token(conch_bpe_model *model, int64_t id, conch_text spelling,
                                 bool in_vocabulary) {
  if (id < 0 || (uint64_t)id >= model->token_capacity) {
    return conch_invalid("token '%.*s' has the id %lld, which is outside the vocabulary",
                         CONCH_SHOW(spelling), (long long)id);
  }
  if (spelling.size > CONCH_BPE_MAX_TOKEN_SIZE) {
    return conch_invalid("token %lld has %zu bytes, and the limit is %d", (long long)id,
                         spelling.size, CONCH_BPE_MAX_TOKEN_SIZE);
  }
  conch_bpe_token *token = &model->tokens[id];
  if (token->spelling) {
    conch_text earlier = conch_bpe_spelling(model, (int32_t)id);
    if (conch_text_equal(earlier, spelling)) return CONCH_OK;
    return conch_invalid("tokens '%.*s' and '%.*s' both have the id %lld", CONCH_SHOW(earlier),
                         CONCH_SHOW(spelling), (long long)id);
  }
  token->spelling = conch_arena_copy(model->arena, spelling.data, spelling.size);
  if (!token->spelling) return conch_out_of_memory();
  token->spelling_size = (uint16_t)spelling.size;
  token->in_vocabulary = in_vocabulary;
  *find_id_slot(model, spelling) = (uint32_t)id + 1;
  model->token_count = CONCH_MAX(model->token_count, (size_t)id + 1);
  return CONCH_OK;
}

conch_status conch_bpe_add_merge(conch_bpe_model *model, conch_text left, conch_text right) {
  conch_bpe_merge merge = {conch_bpe_find(model, left), conch_bpe_find(model, right),
                           CONCH_NO_TOKEN, (uint32_t)++model->merge_count};
  if (merge.left != CONCH_NO_TOKEN && merge.right != CONCH_NO_TOKEN && left.size && right.size) {
    char joined[2 * CONCH_BPE_MAX_TOKEN_SIZE];
    memcpy(joined, left.data, left.size);
    memcpy(joined + left.size, right.data, right.size);
    merge.result = conch_bpe_find(model, (conch_text){joined, left.size + right.size});
  }
  if (merge.result == CONCH_NO_TOKEN) {
    return conch_invalid("merge %zu, of '%.*s' and '%.*s', needs a token that the vocabulary lacks",
                         model->merge_count, CONCH_SHOW(left), CONCH_SHOW(right));
  }
  *conch_bpe_find_merge(model, merge.left, merge.right) = merge;
  return CONCH_OK;
}

conch_status conch_bpe_add_merge_line(conch_bpe_model *model, conch_text line) {
  const char *space = line.size > 1 ? memchr(line.data + 1, ' ', line.size - 1) : NULL;
  if (!space) {
    return conch_invalid("merge %zu should be two tokens with a space between, but is '%.*s'",
                         model->merge_count + 1, CONCH_SHOW(line));
  }
  return conch_bpe_add_merge(model, conch_text_between(line.data, space),
                             conch_text_between(space + 1, line.data + line.size));
}

conch_status conch_bpe_rank_by_scores(conch_bpe_model *model, const float *scores) {
  model->union_ranks = conch_calloc(model->token_count, sizeof(*model->union_ranks));
  if (!model->union_ranks) return conch_out_of_memory();
  for (size_t id = 0; id < model->token_count; id++) {
    if (isnan(scores[id])) return conch_invalid("the score of token %zu is NaN", id);
    // A float's bits, turned so that a higher score is a lower number and both zeros are one.
    uint32_t bits;
    memcpy(&bits, &scores[id], sizeof(bits));
    model->union_ranks[id] = bits >> 31 ? bits : 0x80000000u - bits;
  }
  return CONCH_OK;
}

// GPT-2's alphabet: printable bytes stand for themselves, and the 68 others are U+0100 onwards.
static uint32_t letter_of_byte(uint8_t byte) {
  if (byte <= 32) return 0x100 + byte;
  if (byte >= 127 && byte <= 160) return 0x121 + (byte - 127u);
  return byte == 173 ? 0x143 : byte;
}

// -1 for a character outside the alphabet.
static int byte_of_letter(uint32_t letter) {
  if (letter < 0x100) return letter_of_byte((uint8_t)letter) == letter ? (int)letter : -1;
  if (letter <= 0x120) return (int)letter - 0x100;
  if (letter <= 0x142) return (int)letter - 0x121 + 127;
  return letter == 0x143 ? 173 : -1;
}

char *conch_bpe_spell_byte(char *room, uint8_t byte) {
  return conch_utf8_put(room, letter_of_byte(byte));
}

// These write a token's bytes at `room`, which is as long as its spelling, and return them.
static conch_text read_alphabet(conch_text spelling, char *room) {
  if (!conch_utf8_is_valid(spelling)) return spelling;
  char *next = room;
  for (conch_text rest = spelling; rest.size;) {
    int byte = byte_of_letter(conch_take_first_character(&rest));
    if (byte < 0) return spelling;
    *next++ = (char)byte;
  }
  return conch_text_between(room, next);
}

static conch_text read_piece(conch_text spelling, conch_bpe_decoding decoding, char *room) {
  if (decoding.byte_tokens && spelling.size == 6 && conch_text_starts_with(spelling, "<0x") &&
      spelling.data[5] == '>') {
    int high = conch_hex_digit(spelling.data[3]), low = conch_hex_digit(spelling.data[4]);
    *room = (char)(high * 16 + low);
    if (high >= 0 && low >= 0) return (conch_text){room, 1};
  }
  char *next = room;
  conch_text space = decoding.space;
  for (size_t i = 0; i < spelling.size;) {
    bool is_space = space.size && space.size <= spelling.size - i &&
                    memcmp(spelling.data + i, space.data, space.size) == 0;
    *next++ = is_space ? ' ' : spelling.data[i];
    i += is_space ? space.size : 1;
  }
  return conch_text_between(room, next);
}

static void find_byte_ids(conch_bpe_model *model) {
  for (unsigned byte = 0; byte < 256; byte++) {
    char room[8];
    char *end = model->byte_level ? conch_bpe_spell_byte(room, (uint8_t)byte)
                                  : room + snprintf(room, sizeof(room), "<0x%02X>", byte);
    model->byte_ids[byte] = conch_bpe_find_in_vocabulary(model, conch_text_between(room, end));
  }
}

conch_status conch_bpe_finish(conch_bpe_model *model, conch_bpe_decoding decoding) {
  if (model->token_count == 0) return conch_invalid("the vocabulary is empty");
  find_byte_ids(model);
  for (size_t id = 0; id < model->token_count; id++) {
    conch_bpe_token *token = &model->tokens[id];
    if (!token->in_vocabulary && !token->added) continue;
    char room[CONCH_BPE_MAX_TOKEN_SIZE];
    conch_text spelling = token->bytes ? (conch_text){token->bytes, token->byte_count}
                                       : conch_bpe_spelling(model, (int32_t)id);
    conch_text bytes = spelling;
    if (!decoding.byte_level) bytes = read_piece(spelling, decoding, room);
    if (decoding.byte_level && !token->added) bytes = read_alphabet(spelling, room);
    token->bytes = conch_text_equal(bytes, spelling)
                       ? spelling.data
                       : conch_arena_copy(model->arena, bytes.data, bytes.size);
    if (!token->bytes) return conch_out_of_memory();
    token->byte_count = (uint16_t)bytes.size;
  }
  return CONCH_OK;
}
