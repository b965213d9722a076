// The kernel that takes digis to hits: charge, method 0 and MAHI.
#pragma once

#include "backends/hcal/digis.h"
#include "backends/hcal/layout.h"

// Each has a value for every digi.
typedef struct conch_hcal_hits {
  conch_device_span energy, time, chi2, energy_m0, time_m0;  // float
  conch_device_span flags;                                   // uint32
  conch_device_span outcome;                                 // uint8, an HCAL_OUTCOME_*
  bool wants_time;                                           // it costs a tenth of the whole
} conch_hcal_hits;

conch_status conch_hcal_mahi_prepare(const conch_device *device);
// `records` are in the order of records.h.
void conch_hcal_enqueue_mahi(conch_device_queue *queue, const conch_hcal_digis *digis, size_t count,
                             const conch_device_span *records, const hcal_options *options,
                             const conch_hcal_hits *hits);
