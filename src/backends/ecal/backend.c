#include "backends/ecal/backend.h"

#include "backends/ecal/multifit.h"
#include "backends/ecal/stages.h"

CONCH_PROGRAM(ecal_digis);
CONCH_PROGRAM(ecal_timing);
CONCH_PROGRAM(ecal_calibration);
CONCH_PROGRAM(ecal_recovery);
CONCH_PROGRAM(ecal_hits);

static conch_status prepare(const conch_device *device) {
  conch_program *programs[] = {&conch_program_ecal_digis, &conch_program_ecal_timing,
                               &conch_program_ecal_calibration, &conch_program_ecal_recovery,
                               &conch_program_ecal_hits};
  for (size_t i = 0; i < CONCH_COUNT_OF(programs); i++)
    CONCH_TRY(conch_device_prepare(device, programs[i]));
  return conch_ecal_multifit_prepare(device);
}

// For an optional id and the tensor that follows it.
static conch_status check_pair(const conch_event_part *part, size_t id) {
  if (part->inputs[id].present == part->inputs[id + 1].present) return CONCH_OK;
  const conch_event_tensor *tensors = conch_ecal_schema(false).inputs;
  return conch_invalid("inputs '%s' and '%s' must be given together", tensors[id].name,
                       tensors[id + 1].name);
}

static conch_status begin(conch_event_part *part, bool *out_done) {
  const conch_ecal_model *model = part->model;
  CONCH_TRY(check_pair(part, ECAL_READOUT_ID));
  CONCH_TRY(check_pair(part, ECAL_TP_ID));
  if (model->has_laser_times && !part->time)
    return conch_invalid("the laser correction needs the input Event_time");
  conch_ecal_state *state = part->state = CONCH_ARENA_NEW(&part->arena, conch_ecal_state, 1);
  if (!state || !(state->hit_offsets = CONCH_ARENA_NEW(&part->arena, uint32_t, part->events + 1)))
    return conch_out_of_memory();
  conch_ecal_fit_digis(part, state);
  if (conch_part_wants_any(part, ECAL_OUT_HIT_ID, ECAL_OUTPUTS - 1))
    conch_ecal_find_hits(part, state);
  *out_done = !conch_part_wants_any(part, ECAL_OUT_HIT_ID, ECAL_OUT_HIT_EXTRA);
  return CONCH_OK;
}

static conch_status fetch_singles(conch_event_part *part, conch_ecal_state *state) {
  state->host_singles = CONCH_ARENA_NEW(&part->arena, ecal_single, state->single_count);
  if (!state->host_singles) return conch_out_of_memory();
  conch_enqueue_download(
      part->queue,
      conch_device_span_part(state->singles, 0, state->single_count * sizeof(ecal_single)),
      state->host_singles);
  return CONCH_OK;
}

static conch_status step(conch_event_part *part, bool *out_done) {
  conch_ecal_state *state = part->state;
  if (!state) return begin(part, out_done);
  if (state->single_count) {
    if (!state->host_singles) return fetch_singles(part, state);
    CONCH_TRY(conch_ecal_ask_forest(part, state));
    if (part->awaited) return CONCH_OK;
  }
  conch_ecal_write_hits(part, state);
  *out_done = true;
  return CONCH_OK;
}

// Values that change with time mean nothing without their times.
static conch_status find_laser_tables(conch_ecal_model *model) {
  const conch_conditions *conditions = model->frame.conditions;
  static const size_t pairs[][2] = {{ECAL_LASER, ECAL_LASER_TIMES},
                                    {ECAL_LINEAR, ECAL_LINEAR_TIMES}};
  for (size_t i = 0; i < CONCH_COUNT_OF(pairs); i++) {
    bool has_times = conch_conditions_has_table(conditions, pairs[i][1]);
    if (conch_conditions_has_table(conditions, pairs[i][0]) != has_times) {
      return conch_invalid("the tables '%s' and '%s' must be given together",
                           conch_ecal_records[pairs[i][0]].name,
                           conch_ecal_records[pairs[i][1]].name);
    }
    model->has_laser_times |= has_times;
  }
  model->has_laser =
      model->has_laser_times || conch_conditions_has_table(conditions, ECAL_LASER_REFERENCE);
  return CONCH_OK;
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  conch_ecal_model *model = *out_model = CONCH_ARENA_NEW(source->arena, conch_ecal_model, 1);
  if (!model) return conch_out_of_memory();
  CONCH_TRY(conch_ecal_parameters_parse(source->config, host->logger, &model->parameters));
  CONCH_TRY(conch_ecal_load_forests(source, model));
  conch_event_chain chain = {
      .schema = conch_ecal_schema(model->parameters.phase2),
      .records = conch_ecal_records,
      .record_count = ECAL_RECORDS,
      .prepare = prepare,
      .step = step,
      .method = "multifit, with a digi in each lane",
      .options = conch_ecal_option_table,
  };
  CONCH_TRY(conch_event_frame_load(&model->frame, &chain, source, host, out_traits));
  conch_status status = find_laser_tables(model);
  if (status) conch_event_frame_unload(model);
  return status;
}

const conch_backend conch_ecal_backend = {.name = "ecal", .load = load, CONCH_EVENT_FRAME_METHODS};
