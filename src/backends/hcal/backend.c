#include "backends/hcal/backend.h"

#include "backends/hcal/mahi.h"
#include "backends/hcal/options.h"
#include "backends/hcal/records.h"
#include "detector/event_frame.h"

typedef struct hcal_model {
  conch_event_frame frame;
  hcal_options options;
} hcal_model;

static const conch_event_tensor inputs[] = {
    [CONCH_HCAL_DIGI_ID] = {"HcalDigi_id", CONCH_TYPE_UINT32},
    [CONCH_HCAL_DIGI_ADC] = {"HcalDigi_adc", CONCH_TYPE_UINT8, .width = -1},
    [CONCH_HCAL_DIGI_CAPID] = {"HcalDigi_capid", CONCH_TYPE_INT8, .optional = true},
    [CONCH_HCAL_DIGI_SOI] = {"HcalDigi_soi", CONCH_TYPE_INT8, .optional = true},
};

enum { ID, ENERGY, TIME, CHI2, ENERGY_M0, TIME_M0, FLAGS, INVALID, REPEATED };
#define COUNT_OF_OUTCOME(outcome) (REPEATED + (outcome))  // of any but HCAL_OUTCOME_FITTED
#define COUNT(name) \
  { "HcalCount_" name, CONCH_TYPE_UINT32, .per_event = true }

static const conch_event_tensor outputs[] = {
    [ID] = {"HcalHit_id", CONCH_TYPE_UINT32},
    [ENERGY] = {"HcalHit_energy", CONCH_TYPE_FP32},
    [TIME] = {"HcalHit_time", CONCH_TYPE_FP32},
    [CHI2] = {"HcalHit_chi2", CONCH_TYPE_FP32},
    [ENERGY_M0] = {"HcalHit_energyM0", CONCH_TYPE_FP32},
    [TIME_M0] = {"HcalHit_timeM0", CONCH_TYPE_FP32},
    [FLAGS] = {"HcalHit_flags", CONCH_TYPE_UINT32},
    [INVALID] = COUNT("invalidId"),
    [REPEATED] = COUNT("repeatedId"),
    [COUNT_OF_OUTCOME(HCAL_OUTCOME_BAD_SOI)] = COUNT("badSoi"),
    [COUNT_OF_OUTCOME(HCAL_OUTCOME_BAD_STATUS)] = COUNT("badStatus"),
    [COUNT_OF_OUTCOME(HCAL_OUTCOME_BELOW_THRESHOLD)] = COUNT("belowThreshold"),
    [COUNT_OF_OUTCOME(HCAL_OUTCOME_NOT_FACTORED)] = COUNT("notFactored"),
};

// What the first step leaves for the second.
typedef struct fitted_part {
  conch_hcal_digis digis;
  uint8_t *outcomes;
} fitted_part;

static void copy_output(conch_event_part *part, size_t output, const uint32_t *offsets,
                        const uint32_t *values) {
  void *destination = conch_part_host_output(part, output, offsets);
  size_t count = offsets ? offsets[part->events] : part->events;
  if (destination) memcpy(destination, values, count * sizeof(*values));
}

static conch_status fit_digis(conch_event_part *part) {
  fitted_part *fitted = part->state = CONCH_ARENA_NEW(&part->arena, fitted_part, 1);
  if (!fitted) return conch_out_of_memory();
  CONCH_TRY(conch_hcal_sort_digis(part, &fitted->digis));
  const conch_hcal_digis *digis = &fitted->digis;
  const uint32_t *offsets = digis->offsets;
  size_t count = offsets[part->events];
  if (!(fitted->outcomes = conch_arena_alloc(&part->arena, count))) return conch_out_of_memory();
  copy_output(part, ID, offsets, digis->ids);
  copy_output(part, INVALID, NULL, digis->invalid);
  copy_output(part, REPEATED, NULL, digis->repeated);

  conch_hcal_hits hits = {
      .energy = conch_part_result(part, ENERGY, offsets),
      .time = conch_part_result(part, TIME, offsets),
      .chi2 = conch_part_result(part, CHI2, offsets),
      .energy_m0 = conch_part_result(part, ENERGY_M0, offsets),
      .time_m0 = conch_part_result(part, TIME_M0, offsets),
      .flags = conch_part_result(part, FLAGS, offsets),
      .outcome = conch_device_queue_result(part->queue, fitted->outcomes, count),
      .wants_time = conch_part_wants(part, TIME),
  };
  const hcal_model *model = part->model;
  conch_hcal_enqueue_mahi(part->queue, digis, count, part->conditions, &model->options, &hits);
  return CONCH_OK;
}

static void count_outcomes(conch_event_part *part) {
  const fitted_part *fitted = part->state;
  const uint32_t *offsets = fitted->digis.offsets;
  uint32_t *wanted[HCAL_OUTCOMES] = {0};
  for (size_t outcome = HCAL_OUTCOME_FITTED + 1; outcome < HCAL_OUTCOMES; outcome++)
    wanted[outcome] = conch_part_host_output(part, COUNT_OF_OUTCOME(outcome), NULL);
  for (size_t event = 0; event < part->events; event++) {
    uint32_t counts[HCAL_OUTCOMES] = {0};
    for (uint32_t hit = offsets[event]; hit < offsets[event + 1]; hit++)
      counts[fitted->outcomes[hit]]++;
    for (size_t outcome = 0; outcome < HCAL_OUTCOMES; outcome++) {
      if (wanted[outcome]) wanted[outcome][event] = counts[outcome];
    }
  }
}

static conch_status step(conch_event_part *part, bool *out_done) {
  if (part->step == 0) return fit_digis(part);
  count_outcomes(part);
  *out_done = true;
  return CONCH_OK;
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  const conch_event_chain chain = {
      {inputs, outputs, CONCH_COUNT_OF(inputs), CONCH_COUNT_OF(outputs)},
      conch_hcal_records,
      CONCH_HCAL_RECORDS,
      conch_hcal_mahi_prepare,
      step,
      "MAHI, with a digi in each lane",
      conch_hcal_option_table};
  hcal_model *model = *out_model = CONCH_ARENA_NEW(source->arena, hcal_model, 1);
  if (!model) return conch_out_of_memory();
  CONCH_TRY(conch_hcal_read_options(source->config, host->logger, &model->options));
  return conch_event_frame_load(&model->frame, &chain, source, host, out_traits);
}

const conch_backend conch_hcal_backend = {.name = "hcal", .load = load, CONCH_EVENT_FRAME_METHODS};
