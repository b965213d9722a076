#include "backends/ecal/multifit.h"
#include "backends/ecal/stages.h"

enum { TIMES_PER_PART = 512, WEIGHINGS_PER_PART = 8192 };

static conch_device_span per_digi(conch_event_part *part, size_t output) {
  return conch_part_result(part, output, part->inputs[ECAL_DIGI_ID].offsets);
}

static void give(conch_event_part *part, size_t output, conch_device_span values) {
  conch_part_output(part, output, part->inputs[ECAL_DIGI_ID].offsets, values);
}

static void give_zeros(conch_event_part *part, size_t output) {
  if (conch_part_wants(part, output)) conch_enqueue_fill(part->queue, per_digi(part, output), 0);
}

static void check_ids(conch_event_part *part, conch_ecal_state *state) {
  conch_ecal_digis *digis = &state->digis;
  int32_t crystal_count =
      conch_ecal_parameters_of(part)->phase2 ? CONCH_ECAL_BARREL_CRYSTALS : CONCH_ECAL_CRYSTALS;
  state->rows = conch_ecal_filled(part, part->events * sizeof(ecal_rows), 0xFF);
  state->counts = conch_ecal_filled(part, ECAL_COUNTS * part->events * sizeof(uint32_t), 0);
  conch_device_span given = conch_part_input(part, ECAL_DIGI_ID),
                    ids = per_digi(part, ECAL_OUT_FIT_ID);
  CONCH_LAUNCH(part->queue, ecal_check_digis, conch_ecal_each_event(part), given, digis->offsets,
               (uint32_t)part->events, crystal_count, part->conditions[ECAL_GEOMETRY], state->rows,
               ids, digis->crystals, digis->event_of, state->counts);
}

static void weigh(conch_event_part *part, conch_device_span samples, conch_ecal_digis *digis) {
  digis->amplitude_error = conch_ecal_digi_words(part);
  CONCH_LAUNCH(part->queue, ecal_weigh, conch_items(digis->count, WEIGHINGS_PER_PART), samples,
               digis->crystals, conch_ecal_parameters_of(part)->weights, digis->amplitude,
               digis->amplitude_error, digis->jitter, digis->flags);
  conch_enqueue_fill(part->queue, digis->chi2, 0);
  conch_enqueue_fill(part->queue, digis->jitter_error, 0);
  conch_enqueue_fill(part->queue, digis->outcome, ECAL_OUTCOME_FITTED);
  give_zeros(part, ECAL_OUT_PEDESTAL);
  give_zeros(part, ECAL_OUT_OUT_OF_TIME);
}

static conch_device_span places_of(conch_device_span record) {
  return conch_device_span_part(record, 0, ECAL_PULSE_ROWS_START);
}

static conch_device_span rows_of(conch_device_span record) {
  return conch_device_span_part(record, ECAL_PULSE_ROWS_START, record.size - ECAL_PULSE_ROWS_START);
}

static void fit(conch_event_part *part, conch_device_span samples, conch_ecal_digis *digis) {
  const conch_ecal_parameters *parameters = conch_ecal_parameters_of(part);
  const conch_device_span *conditions = part->conditions;
  if (conch_part_wants(part, ECAL_OUT_AMPLITUDE_ERROR) ||
      (parameters->amplitude_error && conch_part_wants(part, ECAL_OUT_HIT_EXTRA))) {
    digis->amplitude_error = conch_ecal_digi_words(part);
  }
  conch_ecal_multifit job = {.count = digis->count,
                             .samples = samples,
                             .crystals = digis->crystals,
                             .pedestals = conditions[ECAL_PEDESTALS],
                             .gains = conditions[ECAL_GAIN_RATIOS],
                             .noise = conditions[ECAL_NOISE_CORRELATIONS],
                             .template_places = places_of(conditions[ECAL_PULSE_SHAPES]),
                             .templates = rows_of(conditions[ECAL_PULSE_SHAPES]),
                             .covariance_places = places_of(conditions[ECAL_PULSE_COVARIANCES]),
                             .covariances = rows_of(conditions[ECAL_PULSE_COVARIANCES]),
                             .amplitude = digis->amplitude,
                             .chi2 = digis->chi2,
                             .pedestal = per_digi(part, ECAL_OUT_PEDESTAL),
                             .flags = digis->flags,
                             .outcome = digis->outcome,
                             .amplitude_error = digis->amplitude_error};
  if (conch_part_wants(part, ECAL_OUT_OUT_OF_TIME))
    job.out_of_time = per_digi(part, ECAL_OUT_OUT_OF_TIME);
  conch_ecal_enqueue_multifit(part->queue, &job, &parameters->multifit);
}

static bool needs_time(const conch_event_part *part) {
  return conch_part_wants(part, ECAL_OUT_JITTER) || conch_part_wants(part, ECAL_OUT_JITTER_ERROR) ||
         conch_part_wants(part, ECAL_OUT_FIT_FLAGS) ||
         conch_part_wants_any(part, ECAL_OUT_HIT_TIME, ECAL_OUT_HIT_EXTRA);
}

static void find_times(conch_event_part *part, conch_device_span samples, conch_ecal_digis *digis) {
  if (!needs_time(part)) {
    conch_enqueue_fill(part->queue, digis->jitter, 0);
    conch_enqueue_fill(part->queue, digis->jitter_error, 0);
    return;
  }
  const conch_device_span *conditions = part->conditions;
  CONCH_LAUNCH(part->queue, ecal_time, conch_items(digis->count, TIMES_PER_PART), samples,
               digis->crystals, digis->amplitude, conditions[ECAL_PEDESTALS],
               conditions[ECAL_GAIN_RATIOS], conditions[ECAL_SAMPLE_MASK],
               conditions[ECAL_TIME_BIAS], conditions[ECAL_TIME_CALIBRATION],
               conditions[ECAL_TIME_OFFSET], conch_ecal_parameters_of(part)->timing, digis->jitter,
               digis->jitter_error, digis->flags);
}

void conch_ecal_fit_digis(conch_event_part *part, conch_ecal_state *state) {
  conch_ecal_digis *digis = &state->digis;
  digis->count = part->inputs[ECAL_DIGI_ID].rows;
  digis->offsets = conch_part_input_offsets(part, ECAL_DIGI_ID);
  digis->outcome = conch_device_queue_scratch(part->queue, digis->count);
  conch_device_span *words[] = {&digis->crystals, &digis->event_of, &digis->amplitude,
                                &digis->chi2,     &digis->jitter,   &digis->jitter_error,
                                &digis->flags};
  for (size_t i = 0; i < CONCH_COUNT_OF(words); i++) *words[i] = conch_ecal_digi_words(part);
  check_ids(part, state);
  conch_device_span samples = conch_part_input(part, ECAL_DIGI_SAMPLES);
  if (conch_ecal_parameters_of(part)->phase2) {
    weigh(part, samples, digis);
  } else {
    fit(part, samples, digis);
    find_times(part, samples, digis);
  }
  give(part, ECAL_OUT_AMPLITUDE, digis->amplitude);
  give(part, ECAL_OUT_AMPLITUDE_ERROR, digis->amplitude_error);
  give(part, ECAL_OUT_CHI2, digis->chi2);
  give(part, ECAL_OUT_JITTER, digis->jitter);
  give(part, ECAL_OUT_JITTER_ERROR, digis->jitter_error);
  give(part, ECAL_OUT_FIT_FLAGS, digis->flags);
}
