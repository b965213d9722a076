#include "backends/pixel/fragments.h"

#include <string.h>

#include "backends/pixel/part.h"

enum { HEADER_MARK = 0x5, TRAILER_MARK = 0xa, ONE_MORE = 1 << 3, CRC_FAILED = 1 << 2 };
// A device gives each piece of a payload one group of threads.
enum { LONGEST_PIECE = 2048 };

typedef struct opener {
  conch_pixel_payloads *payloads;
  conch_arena *arena;
  uint32_t event;
  size_t words, most_words;  // of this event
} opener;

static uint32_t half_word_at(const uint8_t *at) {
  return at[0] | at[1] << 8 | at[2] << 16 | (uint32_t)at[3] << 24;
}

static uint64_t word_at(const uint8_t *at) {
  return half_word_at(at) | (uint64_t)half_word_at(at + 4) << 32;
}

static void count_error(const opener *self, int code) {
  self->payloads->tallies[self->event].errors[code - PIXEL_FIRST_ERROR]++;
}

static conch_status add_pieces(opener *self, uint32_t fed, size_t words) {
  conch_pixel_payloads *to = self->payloads;
  for (size_t length; words; words -= length, to->word_count += length) {
    length = CONCH_MIN(words, LONGEST_PIECE);
    to->fragments =
        conch_arena_extend(self->arena, to->fragments, to->fragment_count, sizeof(pixel_fragment));
    if (!to->fragments) return conch_out_of_memory();
    to->fragments[to->fragment_count++] =
        (pixel_fragment){(u32)to->word_count, (u32)length, self->event, fed};
  }
  return CONCH_OK;
}

// Returns where the payload begins. `words` is at least 2.
static size_t pass_headers(const opener *self, uint32_t fed, const uint8_t *bytes, size_t words) {
  for (size_t first = 1;; first++) {
    uint64_t header = word_at(bytes + 8 * (first - 1));
    bool marked = header >> 60 == HEADER_MARK;
    if (!marked || (header >> 8 & 0xfff) != fed) count_error(self, PIXEL_ERROR_HEADER);
    if (!marked || !(header & ONE_MORE) || first + 1 == words) return first;
  }
}

// Returns where the payload that begins at `first` ends.
static size_t pass_trailers(const opener *self, const uint8_t *bytes, size_t first, size_t size) {
  for (size_t end = size / 8 - 1;; end--) {
    uint64_t trailer = word_at(bytes + 8 * end);
    if (trailer >> 60 != TRAILER_MARK) {
      count_error(self, PIXEL_ERROR_TRAILER);
      return end;
    }
    if (trailer & CRC_FAILED) {
      count_error(self, PIXEL_ERROR_CRC);
      return first;
    }
    if ((trailer >> 32 & 0xffffff) != size / 8) count_error(self, PIXEL_ERROR_LENGTH);
    if (!(trailer & ONE_MORE) || end == first) return end;
  }
}

// As in CMS, only a failed CRC drops a payload; after other errors it is read all the same.
static conch_status open_fragment(opener *self, uint32_t fed, const uint8_t *bytes, size_t size) {
  if (!size) return CONCH_OK;
  if (fed < CONCH_PIXEL_FIRST_FED || fed > CONCH_PIXEL_LAST_FED) {
    count_error(self, PIXEL_ERROR_HEADER);
    return CONCH_OK;
  }
  if (size < 16 || size % 8) count_error(self, PIXEL_ERROR_LENGTH);
  if (size < 16) return CONCH_OK;
  size_t first = pass_headers(self, fed, bytes, size / 8);
  size_t words = 2 * (pass_trailers(self, bytes, first, size) - first);
  self->words += words;
  if (self->words > self->most_words) return CONCH_OK;
  memcpy(self->payloads->words + self->payloads->word_count, bytes + 8 * first, 4 * words);
  return add_pieces(self, fed - CONCH_PIXEL_FIRST_FED, words);
}

static conch_status open_event(opener *self, const uint8_t *bytes, size_t size) {
  if (size < 4) count_error(self, PIXEL_ERROR_LENGTH);
  if (size < 4) return CONCH_OK;
  size_t at = 4;
  uint32_t left = half_word_at(bytes);
  for (; left && size - at >= 8; left--) {
    uint32_t fed = half_word_at(bytes + at), claimed = half_word_at(bytes + at + 4);
    size_t length = CONCH_MIN(claimed, size - at - 8);
    // Of a fragment that the event's end cuts short, the whole words are read.
    CONCH_TRY(open_fragment(self, fed, bytes + at + 8,
                            length == claimed ? length
                            : length < 16     ? 0
                                              : length / 8 * 8));
    at += 8 + length;
    if (length < claimed) break;
  }
  if (left || at < size) count_error(self, PIXEL_ERROR_LENGTH);
  return CONCH_OK;
}

conch_status conch_pixel_open_events(const uint8_t *bytes, const uint32_t *offsets, size_t events,
                                     size_t most_words, conch_arena *arena, uint32_t *flags,
                                     conch_pixel_payloads *out_payloads) {
  size_t room = PIXEL_LEADING_HOLES + CONCH_MIN(offsets[events] / 4, events * most_words);
  conch_pixel_payloads payloads = {conch_arena_alloc(arena, room * sizeof(uint32_t)),
                                   .tallies = CONCH_ARENA_NEW(arena, pixel_tally, events)};
  if (!payloads.words || !payloads.tallies) return conch_out_of_memory();
  opener self = {&payloads, arena, .most_words = most_words};
  memset(payloads.words, 0, PIXEL_LEADING_HOLES * sizeof(uint32_t));
  CONCH_TRY(add_pieces(&self, 0, PIXEL_LEADING_HOLES));
  for (; self.event < events; self.event++) {
    size_t words = payloads.word_count, fragments = payloads.fragment_count;
    size_t size = offsets[self.event + 1] - offsets[self.event];
    self.words = 0;
    if (size) CONCH_TRY(open_event(&self, bytes + offsets[self.event], size));
    if (self.words <= most_words) continue;
    flags[self.event] |= CONCH_PIXEL_TOO_MANY_WORDS;
    payloads.word_count = words;
    payloads.fragment_count = fragments;
  }
  *out_payloads = payloads;
  return CONCH_OK;
}
