#include "backends/hcal/mahi.h"

#include "backends/hcal/records.h"

enum { FITS_PER_PART = 512 };  // enough that draining the lanes at a part's end costs little

CONCH_PROGRAM(mahi);

conch_status conch_hcal_mahi_prepare(const conch_device *device) {
  return conch_device_prepare(device, &conch_program_mahi);
}

void conch_hcal_enqueue_mahi(conch_device_queue *queue, const conch_hcal_digis *digis, size_t count,
                             const conch_device_span *records, const hcal_options *options,
                             const conch_hcal_hits *hits) {
  size_t size = count * sizeof(uint32_t);
  conch_device_span headers = conch_enqueue_upload(queue, digis->headers, size);
  conch_device_span early_codes = conch_enqueue_upload(queue, digis->early_codes, size);
  conch_device_span late_codes = conch_enqueue_upload(queue, digis->late_codes, size);
  CONCH_LAUNCH(queue, hcal_mahi, conch_items(count, FITS_PER_PART), headers, early_codes,
               late_codes, records[CONCH_HCAL_CHIPS], records[CONCH_HCAL_QIE],
               records[CONCH_HCAL_PEDESTALS], records[CONCH_HCAL_GAINS],
               records[CONCH_HCAL_RESPONSES], records[CONCH_HCAL_SENSORS],
               records[CONCH_HCAL_PULSE_SHAPES], records[CONCH_HCAL_STATUSES], *options,
               (uint32_t)hits->wants_time, hits->energy, hits->time, hits->chi2, hits->energy_m0,
               hits->time_m0, hits->flags, hits->outcome);
}
