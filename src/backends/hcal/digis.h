// A part's digis, checked and put in the order of their hits.
#pragma once

#include "detector/event_part.h"

enum { CONCH_HCAL_DIGI_ID, CONCH_HCAL_DIGI_ADC, CONCH_HCAL_DIGI_CAPID, CONCH_HCAL_DIGI_SOI };

typedef struct conch_hcal_digis {
  uint32_t *offsets;                                   // events + 1
  uint32_t *ids, *headers, *early_codes, *late_codes;  // per hit; see layout.h
  uint32_t *invalid, *repeated;                        // per event: the digis that were dropped
} conch_hcal_digis;

// Of digis with the same id, the first stands. The arrays are in the part's arena.
conch_status conch_hcal_sort_digis(conch_event_part *part, conch_hcal_digis *out_digis);
