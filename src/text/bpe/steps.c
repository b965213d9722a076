#include "text/bpe/steps.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "text/unicode.h"

// All steps together may write this many times the text's size, so that none can blow it up.
enum { MAX_GROWTH = 24 };

typedef struct encoder {
  const conch_bpe_steps *steps;
  const conch_bpe_model *model;
  pcre2_match_data *matches;
  conch_bytes rewritten[CONCH_BPE_MAX_STEPS], scratch, *ids;
  size_t bytes_left;
} encoder;

typedef struct piece {
  conch_text text;
  bool at_start;  // of the whole text
} piece;

static conch_status run_from(encoder *self, size_t index, piece input);

static conch_status pass_on(encoder *self, size_t index, piece whole, const char *start,
                            const char *end) {
  piece part = {conch_text_between(start, end), whole.at_start && start == whole.text.data};
  return run_from(self, index + 1, part);
}

// Added tokens.

static int compare_added(const void *a, const void *b) {
  return conch_text_compare(((const conch_added_token *)a)->content,
                            ((const conch_added_token *)b)->content);
}

void conch_bpe_step_sort_added(conch_bpe_step *step) {
  if (step->added_count) qsort(step->added, step->added_count, sizeof(*step->added), compare_added);
}

// Of tokens that share `depth` bytes, the first whose next byte is at least `byte`.
static size_t first_from(const conch_added_token *tokens, size_t low, size_t high, size_t depth,
                         int byte) {
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    conch_text content = tokens[middle].content;
    if (content.size > depth && (uint8_t)content.data[depth] >= byte) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

static const conch_added_token *find_longest(const conch_bpe_step *step, conch_text text) {
  const conch_added_token *longest = NULL;
  size_t low = 0, high = step->added_count;
  for (size_t depth = 0; depth < text.size && low < high; depth++) {
    low = first_from(step->added, low, high, depth, (uint8_t)text.data[depth]);
    high = first_from(step->added, low, high, depth, (uint8_t)text.data[depth] + 1);
    if (low < high && step->added[low].content.size == depth + 1) longest = &step->added[low];
  }
  return longest;
}

static conch_status take_added_tokens(encoder *self, size_t index, piece input) {
  const conch_bpe_step *step = &self->steps->items[index];
  const char *done = input.text.data, *end = done + input.text.size;
  for (const char *at = step->added_count ? done : end; at < end;) {
    const conch_added_token *token = find_longest(step, conch_text_between(at, end));
    if (!token) {
      at++;
      continue;
    }
    conch_text before = conch_text_between(done, at);
    conch_text after = conch_text_between(at + token->content.size, end);
    if (token->strips_left) before = conch_strip_end(before, conch_is_white_space);
    if (token->strips_right) after = conch_strip_start(after, conch_is_white_space);
    CONCH_TRY(pass_on(self, index, input, done, done + before.size));
    conch_bytes_append(self->ids, &token->id, sizeof(token->id));
    at = done = after.data;
  }
  return pass_on(self, index, input, done, end);
}

// Splitting.

// A piece that is held back, since the next stretch of text may join it.
typedef struct held_piece {
  const char *start, *end;
  bool is_match;
} held_piece;

static bool joins(conch_split_mode mode, bool first_is_match, bool second_is_match) {
  switch (mode) {
  case CONCH_SPLIT_MERGED_WITH_PREVIOUS: return !first_is_match && second_is_match;
  case CONCH_SPLIT_MERGED_WITH_NEXT: return first_is_match && !second_is_match;
  case CONCH_SPLIT_CONTIGUOUS: return first_is_match == second_is_match;
  default: return false;
  }
}

static conch_status release(encoder *self, size_t index, piece input, held_piece held) {
  if (held.is_match && self->steps->items[index].mode == CONCH_SPLIT_REMOVED) return CONCH_OK;
  return pass_on(self, index, input, held.start, held.end);
}

static conch_status hold_up_to(encoder *self, size_t index, piece input, held_piece *held,
                               const char *end, bool is_match) {
  if (end == held->end) return CONCH_OK;
  if (!joins(self->steps->items[index].mode, held->is_match, is_match)) {
    CONCH_TRY(release(self, index, input, *held));
    held->start = held->end;
  }
  held->end = end;
  held->is_match = is_match;
  return CONCH_OK;
}

static conch_status split(encoder *self, size_t index, piece input) {
  const conch_bpe_step *step = &self->steps->items[index];
  conch_text text = input.text, match;
  held_piece held = {text.data, text.data, false};
  while (held.end < text.data + text.size) {
    CONCH_TRY(conch_pattern_find(step->pattern, text, (size_t)(held.end - text.data), self->matches,
                                 &match));
    CONCH_TRY(hold_up_to(self, index, input, &held, match.data, step->inverted));
    CONCH_TRY(hold_up_to(self, index, input, &held, match.data + match.size, !step->inverted));
  }
  return release(self, index, input, held);
}

// Rewriting.

static bool is_ascii(conch_text text) {
  char all = 0;
  for (size_t i = 0; i < text.size; i++) all |= text.data[i];
  return !(all & 0x80);
}

static int combining_class(int32_t character) {
  return utf8proc_get_property(character)->combining_class;
}

// A stable sort by class. utf8proc's own takes quadratic time on a long run of marks.
static void order_marks(int32_t *marks, size_t count, int32_t *room) {
  size_t starts[257] = {0};
  for (size_t i = 0; i < count; i++) starts[combining_class(marks[i]) + 1]++;
  for (size_t i = 1; i < CONCH_COUNT_OF(starts); i++) starts[i] += starts[i - 1];
  for (size_t i = 0; i < count; i++) room[starts[combining_class(marks[i])]++] = marks[i];
  memcpy(marks, room, count * sizeof(*marks));
}

static conch_status normalize(int form, conch_text text, conch_bytes *out) {
  enum { LONGEST_DECOMPOSITION = 18 };
  while (text.size) {
    void *room = conch_bytes_reserve(out, LONGEST_DECOMPOSITION * sizeof(int32_t));
    if (!room) return conch_out_of_memory();
    int32_t character = (int32_t)conch_take_first_character(&text);
    out->size += sizeof(int32_t) * (size_t)utf8proc_decompose_char(
                                       character, room, LONGEST_DECOMPOSITION, form, NULL);
  }
  if (!conch_bytes_reserve(out, out->size)) return conch_out_of_memory();
  int32_t *characters = (void *)out->data;
  size_t count = out->size / sizeof(int32_t);
  for (size_t start = 0, end; start < count; start = end + 1) {
    for (end = start; end < count && combining_class(characters[end]);) end++;
    if (end - start > 1) order_marks(characters + start, end - start, characters + count);
  }
  out->size = (size_t)utf8proc_reencode(characters, (utf8proc_ssize_t)count, form);
  return CONCH_OK;
}

static conch_status replace(encoder *self, const conch_bpe_step *step, conch_text text,
                            conch_bytes *out) {
  conch_text match;
  for (size_t done = 0; done < text.size && out->size <= self->bytes_left;) {
    CONCH_TRY(conch_pattern_find(step->pattern, text, done, self->matches, &match));
    conch_bytes_append_text(out, conch_text_between(text.data + done, match.data));
    if (match.size) conch_bytes_append_text(out, step->text);
    done = (size_t)(match.data + match.size - text.data);
  }
  return CONCH_OK;
}

static bool needs_prefix(const conch_bpe_step *step, piece input) {
  if (step->only_at_start && !input.at_start) return false;
  conch_text start = {input.text.data, CONCH_MIN(input.text.size, step->text.size)};
  return !step->only_if_missing || !conch_text_equal(start, step->text);
}

static conch_status rewrite(encoder *self, size_t index, piece *input) {
  const conch_bpe_step *step = &self->steps->items[index];
  conch_bytes *out = &self->rewritten[index];
  out->size = 0;
  if (step->kind == CONCH_BPE_NORMALIZE) {
    if (is_ascii(input->text)) return CONCH_OK;
    CONCH_TRY(normalize(step->form, input->text, out));
  } else if (step->kind == CONCH_BPE_REPLACE) {
    CONCH_TRY(replace(self, step, input->text, out));
  } else {
    if (!needs_prefix(step, *input)) return CONCH_OK;
    conch_bytes_append_text(out, step->text);
    conch_bytes_append_text(out, input->text);
  }
  if (out->size > self->bytes_left) {
    return conch_invalid("the tokenizer's normalizers make too much text");
  }
  self->bytes_left -= out->size;
  input->text = conch_bytes_text(out);
  return conch_bytes_status(out);
}

static conch_status run_from(encoder *self, size_t index, piece input) {
  for (; input.text.size; index++) {
    if (index == self->steps->count) {
      return conch_bpe_encode_word(self->model, input.text, &self->scratch, self->ids);
    }
    conch_bpe_step_kind kind = self->steps->items[index].kind;
    if (kind == CONCH_BPE_ADDED_TOKENS) return take_added_tokens(self, index, input);
    if (kind == CONCH_BPE_SPLIT) return split(self, index, input);
    CONCH_TRY(rewrite(self, index, &input));
  }
  return CONCH_OK;
}

static conch_status start_encoder(encoder *self, conch_text text, conch_arena *arena) {
  self->bytes_left = CONCH_MIN(MAX_GROWTH * (text.size + 64), (size_t)4 * CONCH_TOKENIZER_MAX_TEXT);
  self->matches = conch_pattern_create_room(arena);
  return self->matches ? CONCH_OK : conch_out_of_memory();
}

static void stop_encoder(encoder *self) {
  for (size_t i = 0; i < self->steps->count; i++) conch_bytes_clear(&self->rewritten[i]);
  conch_bytes_clear(&self->scratch);
}

conch_status conch_bpe_steps_encode(const conch_bpe_steps *steps, const conch_bpe_model *model,
                                    conch_text text, conch_arena *arena, conch_bytes *ids) {
  encoder self = {.steps = steps, .model = model, .ids = ids};
  CONCH_TRY(start_encoder(&self, text, arena));
  conch_status status = run_from(&self, 0, (piece){text, true});
  stop_encoder(&self);
  return status;
}

conch_status conch_bpe_steps_rewrite(const conch_bpe_steps *steps, size_t count, conch_arena *arena,
                                     conch_text *text) {
  encoder self = {.steps = steps};
  piece whole = {*text, true};
  conch_status status = start_encoder(&self, *text, arena);
  for (size_t i = 0; !status && i < count && whole.text.size; i++) {
    if (steps->items[i].kind >= CONCH_BPE_NORMALIZE) status = rewrite(&self, i, &whole);
  }
  if (!status && !(*text = conch_arena_copy_text(arena, whole.text)).data) {
    status = conch_out_of_memory();
  }
  stop_encoder(&self);
  return status;
}
