#include "backends/ecal/multifit.h"

enum { FITS_PER_PART = 512 };  // enough that draining the lanes at a part's end costs little

CONCH_PROGRAM(multifit);

conch_status conch_ecal_multifit_prepare(const conch_device *device) {
  return conch_device_prepare(device, &conch_program_multifit);
}

void conch_ecal_enqueue_multifit(conch_device_queue *queue, const conch_ecal_multifit *fit,
                                 const ecal_multifit_options *options) {
  CONCH_LAUNCH(queue, ecal_multifit, conch_items(fit->count, FITS_PER_PART), fit->samples,
               fit->crystals, fit->pedestals, fit->gains, fit->noise, fit->template_places,
               fit->templates, fit->covariance_places, fit->covariances, *options,
               (uint32_t)(fit->amplitude_error.size != 0), (uint32_t)(fit->out_of_time.size != 0),
               fit->amplitude, fit->chi2, fit->pedestal, fit->flags, fit->outcome,
               fit->amplitude_error, fit->out_of_time);
}
