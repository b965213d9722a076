#include "backends/pixel/backend.h"

#include <string.h>

#include "backends/pixel/local.h"
#include "backends/pixel/outputs.h"
#include "backends/pixel/records.h"
#include "detector/event_frame.h"

static const conch_event_tensor raw_input = {"PixelRaw", CONCH_TYPE_UINT8};

typedef struct pixel_model {
  conch_event_frame frame;
  conch_pixel_settings settings;
} pixel_model;

// A part's way through the chain.
typedef struct progress {
  conch_pixel_part part;
  conch_pixel_local *local;
  conch_pixel_hits hits;
  conch_tracking tracking;
  bool tracks;
} progress;

// The flags tell of the whole chain, whatever else a request or the rest of its batch asks for. So
// they need the tracking, which is run as for its usual outputs.
static bool choose_tracking_outputs(const conch_event_part *part, bool *out_wanted) {
  bool flags = conch_part_wants(part, CONCH_PIXEL_EVENT_FLAGS), any = false;
  for (size_t i = 0; i < conch_tracking_output_count; i++) {
    out_wanted[i] = conch_part_wants(part, CONCH_PIXEL_OUTPUTS + i) ||
                    (flags && !conch_tracking_outputs[i].optional);
    any |= out_wanted[i];
  }
  return any;
}

static conch_status begin(conch_event_part *part) {
  const conch_pixel_settings *settings = &((const pixel_model *)part->model)->settings;
  conch_arena *arena = &part->arena;
  progress *self = part->state = CONCH_ARENA_NEW(arena, progress, 1);
  uint32_t *flags = CONCH_ARENA_NEW(arena, uint32_t, part->events);
  bool *wanted = CONCH_ARENA_NEW(arena, bool, conch_tracking_output_count);
  conch_pixel_product *products =
      CONCH_ARENA_NEW(arena, conch_pixel_product, conch_tracking_output_count);
  if (!self || !flags || !wanted || !products) return conch_out_of_memory();
  *self = (progress){
      .part = {part->queue, arena, part->events, flags},
      .tracking = {&settings->tracking, &self->part, &self->hits, wanted, products},
      .tracks = choose_tracking_outputs(part, wanted),
  };
  return conch_pixel_local_count(part, settings, self->tracks, flags, &self->local);
}

static conch_status give_results(conch_event_part *part, const progress *self) {
  for (size_t i = 0; i < conch_tracking_output_count; i++) {
    const conch_pixel_product *product = &self->tracking.products[i];
    conch_part_output(part, CONCH_PIXEL_OUTPUTS + i, product->offsets, product->values);
  }
  return conch_pixel_local_give(self->local);
}

static conch_status step(conch_event_part *part, bool *out_done) {
  if (part->step == 0) return begin(part);
  progress *self = part->state;
  if (part->step == 1) conch_pixel_local_list(self->local, &self->hits);
  *out_done = !self->tracks;
  if (self->tracks) CONCH_TRY(conch_tracking_step(&self->tracking, out_done));
  return *out_done ? give_results(part, self) : CONCH_OK;
}

static conch_status prepare(const conch_device *device) {
  CONCH_TRY(conch_pixel_local_prepare(device));
  return conch_tracking_prepare(device);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  size_t output_count = CONCH_PIXEL_OUTPUTS + conch_tracking_output_count;
  conch_event_tensor *outputs = CONCH_ARENA_NEW(source->arena, conch_event_tensor, output_count);
  pixel_model *model = *out_model = CONCH_ARENA_NEW(source->arena, pixel_model, 1);
  if (!outputs || !model) return conch_out_of_memory();
  memcpy(outputs, conch_pixel_outputs, sizeof(conch_pixel_outputs));
  memcpy(outputs + CONCH_PIXEL_OUTPUTS, conch_tracking_outputs,
         conch_tracking_output_count * sizeof(*outputs));
  conch_event_chain chain = {
      .schema = {&raw_input, outputs, 1, output_count},
      .records = conch_pixel_records,
      .record_count = CONCH_PIXEL_RECORDS,
      .prepare = prepare,
      .step = step,
      .method = "a cellular automaton, the broken-line fit and vertices by density",
  };
  CONCH_TRY(conch_pixel_read_settings(source, host->logger, &model->settings, &chain.options));
  return conch_event_frame_load(&model->frame, &chain, source, host, out_traits);
}

const conch_backend conch_pixel_backend = {
    .name = "pixel", .load = load, CONCH_EVENT_FRAME_METHODS};
