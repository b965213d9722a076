// The C side of run.py: ECAL's multifit alone, on the calling thread.
#include <stdio.h>
#include <string.h>

#include "backends/ecal/multifit.h"
#include "detector/ecal_readout.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void ideal_response(size_t part, double *out_rms, double *out_correlation,
                             double *out_pulse, double *out_covariance);
EXPORTED void fill_conditions(void);
EXPORTED void find_crystals(size_t count, const uint32_t *ids, int32_t *out_crystals);
EXPORTED int multifit(size_t count, const uint16_t *samples, const int32_t *crystals,
                      float *out_amplitudes);

enum { PULSE = CONCH_ECAL_TEMPLATE_SAMPLES };

// Ideal values, but every crystal has its own copy, as it does in real conditions.
static struct {
  ecal_pedestals pedestals;
  ecal_gains gains;
  ecal_noise noise;
  uint32_t template_places[CONCH_ECAL_CRYSTALS], covariance_places[CONCH_ECAL_CRYSTALS];
  float templates[CONCH_ECAL_CRYSTALS][PULSE];
  float covariances[CONCH_ECAL_CRYSTALS][ECAL_COVARIANCE_VALUES];
} conditions;

void ideal_response(size_t part, double *out_rms, double *out_correlation, double *out_pulse,
                    double *out_covariance) {
  const conch_ecal_response *ideal = &conch_ecal_ideal[part];
  *out_rms = ideal->rms[0];
  for (int i = 0; i < CONCH_ECAL_SAMPLES; i++) out_correlation[i] = ideal->noise_correlation[0][i];
  for (int i = 0; i < PULSE; i++) {
    out_pulse[i] = ideal->pulse[i];
    for (int j = 0; j < PULSE; j++) out_covariance[i * PULSE + j] = ideal->pulse_covariance[i][j];
  }
}

void fill_conditions(void) {
  for (int part = 0; part < CONCH_ECAL_PARTS; part++) {
    memcpy(conditions.noise.correlation[part], conch_ecal_ideal[part].noise_correlation,
           sizeof(conditions.noise.correlation[part]));
  }
  for (int32_t crystal = 0; crystal < CONCH_ECAL_CRYSTALS; crystal++) {
    const conch_ecal_response *ideal = &conch_ecal_ideal[conch_ecal_part_of(crystal)];
    for (int gain = 0; gain < CONCH_ECAL_GAINS; gain++) {
      conditions.pedestals.mean[gain][crystal] = ideal->pedestal;
      conditions.pedestals.rms[gain][crystal] = ideal->rms[gain];
      conditions.gains.factor[gain][crystal] = ideal->gain[gain];
    }
    conditions.template_places[crystal] = (uint32_t)crystal * PULSE;
    conditions.covariance_places[crystal] = (uint32_t)crystal * ECAL_COVARIANCE_VALUES;
    memcpy(conditions.templates[crystal], ideal->pulse, sizeof(ideal->pulse));
    float *next = conditions.covariances[crystal];
    for (int i = 0; i < PULSE; i++) {
      for (int j = 0; j <= i; j++) *next++ = ideal->pulse_covariance[i][j];
    }
  }
}

void find_crystals(size_t count, const uint32_t *ids, int32_t *out_crystals) {
  for (size_t i = 0; i < count; i++) out_crystals[i] = conch_ecal_crystal(ids[i]);
}

static conch_status run_multifit(size_t count, const uint16_t *samples, const int32_t *crystals,
                                 float *out_amplitudes) {
  conch_device device;
  conch_device_queue *queue;
  CONCH_TRY(conch_device_open(CONCH_DEVICE_CPU, 0, &device));
  CONCH_TRY(conch_device_queue_begin(&device, &queue));
#define CONDITION(name) \
  .name = conch_enqueue_upload(queue, &conditions.name, sizeof(conditions.name))
  conch_ecal_multifit fit = {
      .count = count,
      .samples =
          conch_enqueue_upload(queue, samples, count * CONCH_ECAL_SAMPLES * sizeof(*samples)),
      .crystals = conch_enqueue_upload(queue, crystals, count * sizeof(*crystals)),
      CONDITION(pedestals),
      CONDITION(gains),
      CONDITION(noise),
      CONDITION(template_places),
      CONDITION(templates),
      CONDITION(covariance_places),
      CONDITION(covariances),
      .amplitude = conch_device_queue_result(queue, out_amplitudes, count * sizeof(float)),
      .chi2 = conch_device_queue_scratch(queue, count * sizeof(float)),
      .pedestal = conch_device_queue_scratch(queue, count * sizeof(float)),
      .flags = conch_device_queue_scratch(queue, count * sizeof(uint32_t)),
      .outcome = conch_device_queue_scratch(queue, count),
  };
  conch_ecal_enqueue_multifit(queue, &fit, &(ecal_multifit_options){.bunch_spacing = 25});
  conch_status status = conch_device_queue_wait(queue);
  conch_device_queue_abandon(queue);
  return status;
}

// At the level that CONCH_CPU allows. Gives 0 for success.
int multifit(size_t count, const uint16_t *samples, const int32_t *crystals,
             float *out_amplitudes) {
  conch_status status = run_multifit(count, samples, crystals, out_amplitudes);
  if (!status) return 0;
  fprintf(stderr, "conch: %s\n", conch_status_message(status));
  conch_status_free(status);
  return 1;
}
