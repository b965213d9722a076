#include "detector/toy_backend.h"

#include "device/primitives.h"

conch_event_frame *toy_frame;
bool toy_takes_single_events;

enum { CHANNEL, VALUE };
enum { ENERGY, HIT_VALUE, HITS };
enum { GAIN, DRIFT };

static const conch_event_tensor inputs[] = {{"Digi_channel", CONCH_TYPE_UINT32},
                                            {"Digi_value", CONCH_TYPE_FP32}};
static const conch_event_tensor outputs[] = {
    {"Digi_energy", CONCH_TYPE_FP32},
    {"Hit_value", CONCH_TYPE_FP32},
    {"Event_hits", CONCH_TYPE_UINT32, .per_event = true, .optional = true}};
static const conch_table_field fields[] = {{"id", CONCH_TYPE_UINT32}, {"value", CONCH_TYPE_FP32}};

static conch_status build(conch_table *table, float ideal, conch_buffer **out_version) {
  float *values = conch_record_version_create(TOY_CHANNELS * sizeof(float), out_version);
  if (!values) return conch_out_of_memory();
  for (int i = 0; i < TOY_CHANNELS; i++) values[i] = ideal;
  const uint32_t *channels;
  CONCH_TRY(conch_table_find_channels(table, 0, NULL, TOY_CHANNELS, &channels));
  conch_table_scatter(table, 1, channels, 1, 1, values);
  return CONCH_OK;
}

static conch_status build_gain(conch_table *table, conch_buffer **out_version) {
  return build(table, 1, out_version);
}

static conch_status build_drift(conch_table *table, conch_buffer **out_version) {
  return build(table, 0, out_version);
}

static const conch_record records[] = {{"gain", fields, 2, build_gain},
                                       {"drift", fields, 2, build_drift, .by_time = true}};

typedef struct progress {
  conch_device_span values, places;
  uint8_t positive[];
} progress;

static conch_status calibrate(conch_event_part *part) {
  size_t rows = part->inputs[VALUE].rows;
  progress *made = part->state = conch_arena_alloc(&part->arena, sizeof(progress) + rows);
  if (!made) return conch_out_of_memory();
  made->values = conch_part_input(part, VALUE);
  made->places = conch_device_queue_scratch(part->queue, rows * sizeof(uint32_t));
  conch_device_span channels = conch_part_input(part, CHANNEL);
  conch_device_span energies = conch_part_result(part, ENERGY, part->inputs[VALUE].offsets);
  conch_device_span positive = conch_device_queue_scratch(part->queue, rows);
  CONCH_LAUNCH(part->queue, toy_calibrate, conch_items(rows, 0), channels, made->values,
               part->conditions[GAIN], part->conditions[DRIFT], energies, positive);
  conch_enqueue_compact(part->queue, positive, rows, made->places,
                        conch_device_queue_scratch(part->queue, sizeof(uint32_t)));
  conch_enqueue_download(part->queue, positive, made->positive);
  return CONCH_OK;
}

static conch_status pick_hits(conch_event_part *part) {
  const progress *made = part->state;
  const uint32_t *digis = part->inputs[VALUE].offsets;
  uint32_t *offsets = CONCH_ARENA_NEW(&part->arena, uint32_t, part->events + 1);
  if (!offsets) return conch_out_of_memory();
  uint32_t *counts = conch_part_host_output(part, HITS, NULL);
  for (size_t event = 0; event < part->events; event++) {
    uint32_t count = 0;
    for (uint32_t i = digis[event]; i < digis[event + 1]; i++) count += made->positive[i];
    offsets[event + 1] = offsets[event] + count;
    if (counts) counts[event] = count;
  }
  conch_device_span picked =
      conch_device_queue_scratch(part->queue, part->inputs[VALUE].rows * sizeof(float));
  CONCH_LAUNCH(part->queue, toy_pick, conch_items(offsets[part->events], 0), made->places,
               made->values, picked);
  conch_part_output(part, HIT_VALUE, offsets, picked);
  return CONCH_OK;
}

static conch_status step(conch_event_part *part, bool *out_done) {
  if (toy_takes_single_events && part->events > 1)
    return conch_fail(CONCH_RESOURCE_EXHAUSTED, "too many events");
  *out_done = part->step == 1;
  return part->step ? pick_hits(part) : calibrate(part);
}

static conch_status prepare(const conch_device *device) {
  CONCH_PROGRAM(toy);
  CONCH_TRY(conch_primitives_prepare(device));
  return conch_device_prepare(device, &conch_program_toy);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  static const conch_event_chain chain = {{inputs, outputs, 2, 3}, records, 2, prepare, step};
  if (!source->config->max_batch_size) source->config->max_batch_size = 256;  // several parts
  *out_model = toy_frame = CONCH_ARENA_NEW(source->arena, conch_event_frame, 1);
  if (!toy_frame) return conch_out_of_memory();
  return conch_event_frame_load(toy_frame, &chain, source, host, out_traits);
}

const conch_backend toy_backend = {"toy", .load = load, CONCH_EVENT_FRAME_METHODS};
