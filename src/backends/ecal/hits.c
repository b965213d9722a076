#include "backends/ecal/stages.h"

enum { HITS_PER_PART = 8192 };

static conch_shared_size member_sums(void) {
  return conch_shared(CONCH_ECAL_MEMBERS * sizeof(uint32_t));
}

typedef struct laser_moments {
  conch_device_span starts, fractions;
} laser_moments;

static laser_moments place_in_time(conch_event_part *part, conch_device_span times, size_t record) {
  size_t count = part->events * CONCH_ECAL_LASER_REGIONS;
  laser_moments moments = {conch_device_queue_scratch(part->queue, count * sizeof(uint32_t)),
                           conch_device_queue_scratch(part->queue, count * sizeof(float))};
  CONCH_LAUNCH(part->queue, ecal_place_in_time, conch_items(count, 0), times,
               part->conditions[record], moments.starts, moments.fractions);
  return moments;
}

static conch_device_span find_laser_factors(conch_event_part *part, const conch_ecal_digis *digis) {
  size_t size = part->events * sizeof(uint64_t);
  conch_device_span times = part->time ? conch_enqueue_upload(part->queue, part->time, size)
                                       : conch_ecal_filled(part, size, 0);
  laser_moments laser = place_in_time(part, times, ECAL_LASER_TIMES);
  laser_moments linear = place_in_time(part, times, ECAL_LINEAR_TIMES);
  const conch_device_span *conditions = part->conditions;
  conch_device_span factors = conch_ecal_digi_words(part);
  CONCH_LAUNCH(part->queue, ecal_correct_for_laser, conch_items(digis->count, HITS_PER_PART),
               digis->crystals, digis->event_of, conditions[ECAL_GEOMETRY], conditions[ECAL_LASER],
               laser.starts, laser.fractions, conditions[ECAL_LINEAR], linear.starts,
               linear.fractions, conditions[ECAL_LASER_REFERENCE], conditions[ECAL_LASER_ALPHA],
               factors);
  return factors;
}

static void calibrate(conch_event_part *part, conch_ecal_state *state) {
  const conch_ecal_model *model = part->model;
  const conch_ecal_parameters *parameters = &model->parameters;
  const conch_ecal_digis *digis = &state->digis;
  const conch_device_span *conditions = part->conditions;
  conch_device_span laser =
      model->has_laser ? find_laser_factors(part, digis) : (conch_device_span){0};
  uint32_t has_errors =
      digis->amplitude_error.size && (parameters->amplitude_error || parameters->phase2);
  conch_device_span *words[] = {&state->energy, &state->time, &state->flags, &state->extra};
  for (size_t i = 0; i < CONCH_COUNT_OF(words); i++) *words[i] = conch_ecal_digi_words(part);
  CONCH_LAUNCH(part->queue, ecal_calibrate, conch_items(digis->count, HITS_PER_PART),
               digis->crystals, digis->amplitude, digis->flags, laser, (uint32_t)model->has_laser,
               digis->amplitude_error, has_errors, digis->jitter, digis->jitter_error, digis->chi2,
               conditions[ECAL_CHANNEL_STATUS], conditions[ECAL_ADC_TO_GEV],
               conditions[ECAL_INTERCALIBRATION], conditions[ECAL_TIME_CALIBRATION],
               conditions[ECAL_TIME_OFFSET], parameters->calibration, state->energy, state->time,
               state->flags, state->extra);
}

static void read_units(conch_event_part *part, conch_ecal_state *state) {
  const conch_event_input *inputs = part->inputs;
  if (!inputs[ECAL_READOUT_ID].rows && !inputs[ECAL_ERROR_ID].rows && !inputs[ECAL_TP_ID].rows)
    return;
  CONCH_LAUNCH(part->queue, ecal_read_units, conch_ecal_each_event(part),
               conch_part_input(part, ECAL_READOUT_ID), conch_part_input(part, ECAL_READOUT_FLAG),
               conch_part_input_offsets(part, ECAL_READOUT_ID),
               conch_part_input(part, ECAL_ERROR_ID), conch_part_input_offsets(part, ECAL_ERROR_ID),
               conch_part_input(part, ECAL_TP_ID), conch_part_input_offsets(part, ECAL_TP_ID),
               (uint32_t)part->events, part->conditions[ECAL_GEOMETRY], state->rows, state->marks,
               state->counts);
}

static void recover(conch_event_part *part, conch_ecal_state *state) {
  const ecal_recovery_options *options = &conch_ecal_parameters_of(part)->recovery;
  const conch_device_span *conditions = part->conditions;
  conch_device_span single_count = {0};
  if (options->single[CONCH_ECAL_BARREL]) {
    // A single needs eight hits around it. Singles do not touch, so a hit serves at most four.
    state->singles =
        conch_device_queue_scratch(part->queue, state->digis.count / 2 * sizeof(ecal_single));
    single_count = conch_ecal_filled(part, sizeof(uint32_t), 0);
  }
  state->new_energy =
      conch_device_queue_scratch(part->queue, part->events * CONCH_ECAL_CRYSTALS * sizeof(float));
  CONCH_LAUNCH(part->queue, ecal_recover, conch_ecal_each_event(part), state->energy,
               conch_part_input(part, ECAL_TP_WORD), conditions[ECAL_GEOMETRY],
               conditions[ECAL_CHANNEL_STATUS], conditions[ECAL_TP_TABLES],
               conditions[ECAL_TP_SCALE], *options, state->rows, state->marks, state->new_energy,
               state->singles, single_count);
  conch_enqueue_download(part->queue, single_count, &state->single_count);
}

static void give_counts(conch_event_part *part, conch_device_span counts) {
  size_t size = part->events * sizeof(uint32_t);
  for (size_t kind = 0; kind < ECAL_COUNTS; kind++) {
    conch_part_output(part, ECAL_OUT_FIRST_COUNT + kind, NULL,
                      conch_device_span_part(counts, kind * size, size));
  }
}

void conch_ecal_find_hits(conch_event_part *part, conch_ecal_state *state) {
  const conch_ecal_digis *digis = &state->digis;
  calibrate(part, state);
  state->marks = conch_ecal_filled(part, part->events * sizeof(ecal_marks), 0);
  CONCH_LAUNCH(part->queue, ecal_mark_hits, conch_ecal_each_event(part), digis->crystals,
               digis->offsets, digis->outcome, state->flags, (uint32_t)part->events,
               (uint32_t)part->inputs[ECAL_READOUT_ID].present, part->conditions[ECAL_GEOMETRY],
               state->rows, state->marks, state->counts);
  read_units(part, state);
  give_counts(part, state->counts);
  recover(part, state);
  conch_device_span sizes = conch_device_queue_result(part->queue, state->hit_offsets + 1,
                                                      part->events * sizeof(uint32_t));
  CONCH_LAUNCH(part->queue, ecal_count_hits, conch_ecal_each_event(part), state->marks, sizes,
               member_sums());
}

void conch_ecal_write_hits(conch_event_part *part, conch_ecal_state *state) {
  if (state->single_count) {
    CONCH_LAUNCH(part->queue, ecal_adopt_singles, conch_items(state->single_count, 0),
                 conch_enqueue_upload(part->queue, state->host_singles,
                                      state->single_count * sizeof(ecal_single)),
                 state->rows, state->new_energy);
  }
  uint32_t *offsets = state->hit_offsets;
  for (size_t event = 0; event < part->events; event++) offsets[event + 1] += offsets[event];
  ecal_cleaning_options cleaning = conch_ecal_parameters_of(part)->cleaning;
  cleaning.enabled &= conch_part_wants(part, ECAL_OUT_HIT_FLAGS);
  CONCH_LAUNCH(part->queue, ecal_write_hits, conch_ecal_each_event(part), state->rows, state->marks,
               state->new_energy, state->energy, state->time, state->flags, state->extra,
               part->conditions[ECAL_GEOMETRY], cleaning,
               conch_enqueue_upload(part->queue, offsets, (part->events + 1) * sizeof(*offsets)),
               conch_part_result(part, ECAL_OUT_HIT_ID, offsets),
               conch_part_result(part, ECAL_OUT_HIT_ENERGY, offsets),
               conch_part_result(part, ECAL_OUT_HIT_TIME, offsets),
               conch_part_result(part, ECAL_OUT_HIT_FLAGS, offsets),
               conch_part_result(part, ECAL_OUT_HIT_EXTRA, offsets), member_sums());
}
