// Opens raw events on the host: checks the fragments' headers and trailers, and gathers their
// payloads for the kernels. An event is, in little-endian numbers of 32 bits:
//
//   | count of fragments | FED | size | size bytes | FED | size | size bytes | ...
//
// and a fragment, in words of 64 bits:   | header ... | payload | ... trailer |
#pragma once

#include "backends/pixel/digi.h"
#include "base/arena.h"
#include "base/status.h"

typedef struct conch_pixel_payloads {
  uint32_t *words;  // the first PIXEL_LEADING_HOLES are padding
  size_t word_count;
  pixel_fragment *fragments;
  size_t fragment_count;
  pixel_tally *tallies;  // for each event: the errors outside its payloads
} conch_pixel_payloads;

// `offsets` has events + 1 places in `bytes`, which may be anything, and may change meanwhile. An
// event of more than `most_words` gives none, and gets CONCH_PIXEL_TOO_MANY_WORDS in its `flags`.
conch_status conch_pixel_open_events(const uint8_t *bytes, const uint32_t *offsets, size_t events,
                                     size_t most_words, conch_arena *arena, uint32_t *flags,
                                     conch_pixel_payloads *out_payloads);
