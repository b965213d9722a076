// One word to ids. The word starts as a linked list of symbols, and a heap holds each pair of
// neighbours that can merge, best first and then leftmost. A merge makes the left symbol swallow
// the right, which outdates up to two pairs; those are dropped when they reach the top.
#include "text/bpe/model.h"
#include "text/unicode.h"

enum { SWALLOWED = -2 };

typedef struct symbol {
  int32_t id;
  uint32_t start;  // in the word
  uint32_t previous, next;
} symbol;

typedef struct pair {
  uint64_t order;  // the rank, then the left symbol
  uint32_t after;  // the symbol that follows the two
  int32_t result;
} pair;

typedef struct merger {
  const conch_bpe_model *model;
  conch_text word;
  symbol *symbols;  // `count`, and one that marks the end
  uint32_t count;
  pair *heap;
  size_t pair_count;
} merger;

static void push(merger *self, pair item) {
  size_t i = self->pair_count++;
  for (; i > 0 && self->heap[(i - 1) / 2].order > item.order; i = (i - 1) / 2) {
    self->heap[i] = self->heap[(i - 1) / 2];
  }
  self->heap[i] = item;
}

static pair pop(merger *self) {
  pair *heap = self->heap, best = heap[0], last = heap[--self->pair_count];
  size_t i = 0;
  for (size_t child; (child = 2 * i + 1) < self->pair_count; i = child) {
    child += child + 1 < self->pair_count && heap[child + 1].order < heap[child].order;
    if (last.order <= heap[child].order) break;
    heap[i] = heap[child];
  }
  heap[i] = last;
  return best;
}

static conch_text text_of(const merger *self, uint32_t first, uint32_t after) {
  return conch_text_between(self->word.data + self->symbols[first].start,
                            self->word.data + self->symbols[after].start);
}

static void offer_pair(merger *self, uint32_t left) {
  uint32_t right = self->symbols[left].next;
  if (right == self->count) return;
  uint32_t after = self->symbols[right].next;
  conch_bpe_merge merge = {0};
  if (self->model->union_ranks) {
    merge.result = conch_bpe_find_in_vocabulary(self->model, text_of(self, left, after));
    if (merge.result != CONCH_NO_TOKEN) merge.rank = self->model->union_ranks[merge.result];
  } else {
    merge = *conch_bpe_find_merge(self->model, self->symbols[left].id, self->symbols[right].id);
  }
  if (merge.rank) push(self, (pair){(uint64_t)merge.rank << 32 | left, after, merge.result});
}

static void merge_all(merger *self) {
  symbol *symbols = self->symbols;
  for (uint32_t i = 0; i < self->count; i++) offer_pair(self, i);
  while (self->pair_count) {
    pair best = pop(self);
    uint32_t left = (uint32_t)best.order, right = symbols[left].next;
    if (symbols[left].id == SWALLOWED || symbols[right].next != best.after) continue;
    symbols[left].id = best.result;
    symbols[left].next = best.after;
    symbols[right].id = SWALLOWED;
    symbols[best.after].previous = left;
    if (left > 0) offer_pair(self, symbols[left].previous);
    offer_pair(self, left);
  }
}

static void add_symbol(merger *self, int32_t id, const char *start) {
  uint32_t i = self->count++;
  self->symbols[i] = (symbol){id, (uint32_t)(start - self->word.data), i - 1, i + 1};
}

static bool can_fall_back(const conch_bpe_model *model, conch_text character) {
  bool can = model->byte_fallback;
  for (size_t i = 0; can && i < character.size; i++) {
    can = model->byte_ids[(uint8_t)character.data[i]] != CONCH_NO_TOKEN;
  }
  return can;
}

// Without an unknown token, what the vocabulary lacks is left out.
static void add_unknown(merger *self, const char *start, bool follows_unknown) {
  const conch_bpe_model *model = self->model;
  if (model->unknown == CONCH_NO_TOKEN || (follows_unknown && model->fuses_unknown)) return;
  add_symbol(self, model->unknown, start);
}

static void start_from_bytes(merger *self) {
  bool follows_unknown = false;
  for (const char *at = self->word.data; at < self->word.data + self->word.size; at++) {
    int32_t id = self->model->byte_ids[(uint8_t)*at];
    id == CONCH_NO_TOKEN ? add_unknown(self, at, follows_unknown) : add_symbol(self, id, at);
    follows_unknown = id == CONCH_NO_TOKEN;
  }
}

static void start_from_characters(merger *self) {
  const conch_bpe_model *model = self->model;
  bool follows_unknown = false;
  for (conch_text rest = self->word; rest.size;) {
    const char *start = rest.data;
    conch_take_first_character(&rest);
    conch_text character = conch_text_between(start, rest.data);
    int32_t id = conch_bpe_find_in_vocabulary(model, character);
    bool is_unknown = false;
    if (id != CONCH_NO_TOKEN || model->union_ranks) {  // which fall back only after merging
      add_symbol(self, id, start);
    } else if (can_fall_back(model, character)) {
      for (; start < rest.data; start++) add_symbol(self, model->byte_ids[(uint8_t)*start], start);
    } else {
      add_unknown(self, start, follows_unknown);
      is_unknown = true;
    }
    follows_unknown = is_unknown;
  }
}

static void append_id(conch_bytes *ids, int32_t id) {
  if (id != CONCH_NO_TOKEN) conch_bytes_append(ids, &id, sizeof(id));
}

static void append_symbols(const merger *self, conch_bytes *ids) {
  const conch_bpe_model *model = self->model;
  for (uint32_t i = 0; i < self->count; i = self->symbols[i].next) {
    conch_text text = text_of(self, i, self->symbols[i].next);
    if (self->symbols[i].id != CONCH_NO_TOKEN) {
      append_id(ids, self->symbols[i].id);
    } else if (can_fall_back(model, text)) {
      for (size_t k = 0; k < text.size; k++) append_id(ids, model->byte_ids[(uint8_t)text.data[k]]);
    } else {
      append_id(ids, model->unknown);
    }
  }
}

static int32_t find_whole(const conch_bpe_model *model, conch_text word) {
  if (word.size > CONCH_BPE_MAX_TOKEN_SIZE) return CONCH_NO_TOKEN;
  if (!model->byte_level) return conch_bpe_find_in_vocabulary(model, word);
  char room[2 * CONCH_BPE_MAX_TOKEN_SIZE], *end = room;
  for (size_t i = 0; i < word.size; i++) end = conch_bpe_spell_byte(end, (uint8_t)word.data[i]);
  return conch_bpe_find_in_vocabulary(model, conch_text_between(room, end));
}

conch_status conch_bpe_encode_word(const conch_bpe_model *model, conch_text word,
                                   conch_bytes *scratch, conch_bytes *ids) {
  int32_t whole = model->takes_whole ? find_whole(model, word) : CONCH_NO_TOKEN;
  if (whole != CONCH_NO_TOKEN) {
    append_id(ids, whole);
    return conch_bytes_status(ids);
  }
  // Each merge takes one pair from the heap and gives it at most two.
  size_t most = word.size + 1;
  void *room = conch_bytes_reserve(scratch, most * (sizeof(symbol) + 2 * sizeof(pair)));
  if (!room) return conch_out_of_memory();
  merger self = {.model = model, .word = word, .symbols = room};
  self.heap = (void *)(self.symbols + most);
  model->byte_level ? start_from_bytes(&self) : start_from_characters(&self);
  self.symbols[self.count] = (symbol){CONCH_NO_TOKEN, (uint32_t)word.size, 0, UINT32_MAX};
  merge_all(&self);
  append_symbols(&self, ids);
  return conch_bytes_status(ids);
}
