#include "detector/simulate/simulation.h"

#include "detector/event_layout.h"
#include "detector/simulate/calorimeter_digitisers.h"
#include "detector/simulate/pixel.h"
#include "detector/simulate/truth.h"

enum { MOST_SOURCES = CONCH_SIMULATED_DETECTORS + 1, MOST_TENSORS = 64 };

// Events come evenly, a hundred to a luminosity block of 23.3 s.
enum { EVENTS_PER_LUMI = 100, MICROSECONDS_PER_EVENT = 233000, FIRST_SECOND = 1700000000 };

typedef struct source {
  const conch_digitiser *digitiser;
  conch_random_stream stream;
  const void *shared;
} source;

struct conch_simulation {
  conch_simulation_settings settings;
  const conch_calorimeters *calorimeters;  // NULL if none is simulated
  source sources[MOST_SOURCES];
  size_t source_count;
  conch_tensor_spec specs[MOST_TENSORS];
  int64_t dims[MOST_TENSORS][2];
  size_t tensor_count;
};

static bool is_written(const conch_simulation *simulation, const conch_event_tensor *tensor) {
  return !tensor->optional || simulation->settings.truth == CONCH_TRUTH_ALL;
}

static void add_spec(conch_simulation *simulation, const conch_event_tensor *tensor) {
  int64_t *dims = simulation->dims[simulation->tensor_count];
  simulation->specs[simulation->tensor_count++] =
      (conch_tensor_spec){conch_text_of(tensor->name), tensor->type, conch_event_dims(tensor, dims),
                          dims, .ragged = !tensor->per_event};
}

static conch_status add_source(conch_simulation *simulation, const conch_digitiser *digitiser,
                               conch_random_stream stream, conch_arena *arena) {
  if (simulation->tensor_count + digitiser->tensor_count > MOST_TENSORS)
    return conch_fail(CONCH_INTERNAL, "too many simulated tensors");
  for (size_t i = 0; i < digitiser->tensor_count; i++) {
    if (is_written(simulation, &digitiser->tensors[i]))
      add_spec(simulation, &digitiser->tensors[i]);
  }
  source *added = &simulation->sources[simulation->source_count++];
  *added = (source){digitiser, stream};
  return digitiser->prepare ? digitiser->prepare(&simulation->settings, arena, &added->shared)
                            : CONCH_OK;
}

conch_status conch_simulation_create(const conch_simulation_settings *settings, conch_arena *arena,
                                     const conch_simulation **out_simulation) {
  conch_simulation *made = CONCH_ARENA_NEW(arena, conch_simulation, 1);
  if (!made) return conch_out_of_memory();
  made->settings = *settings;
  for (size_t i = 0; i < CONCH_EVENT_LABELS; i++) add_spec(made, &conch_event_labels[i]);
  const source detectors[CONCH_SIMULATED_DETECTORS] = {
      {settings->phase2 ? &conch_ecal_phase2_digitiser : &conch_ecal_digitiser, CONCH_STREAM_ECAL},
      {&conch_hcal_digitiser, CONCH_STREAM_HCAL},
      {&conch_pixel_digitiser, CONCH_STREAM_PIXEL}};
  for (size_t i = 0; i < CONCH_SIMULATED_DETECTORS; i++) {
    if (settings->detectors[i])
      CONCH_TRY(add_source(made, detectors[i].digitiser, detectors[i].stream, arena));
  }
  if (settings->truth != CONCH_TRUTH_NONE)
    CONCH_TRY(add_source(made, &conch_truth_digitiser, CONCH_STREAM_PARTICLES, arena));
  if (settings->detectors[CONCH_SIMULATED_ECAL] || settings->detectors[CONCH_SIMULATED_HCAL]) {
    made->calorimeters = conch_calorimeters_create(arena);
    if (!made->calorimeters) return conch_out_of_memory();
  }
  *out_simulation = made;
  return CONCH_OK;
}

const conch_tensor_spec *conch_simulation_tensors(const conch_simulation *simulation,
                                                  size_t *out_count) {
  *out_count = simulation->tensor_count;
  return simulation->specs;
}

// The time is as CMS packs it: seconds since 1970 in the upper half, and microseconds in the lower.
static conch_status label(const conch_simulation *simulation, uint64_t number, conch_arena *arena,
                          conch_simulated_tensor *out_tensors) {
  uint64_t microseconds = (number - 1) * MICROSECONDS_PER_EVENT;
  uint64_t labels[CONCH_EVENT_LABELS] = {
      simulation->settings.run, (number - 1) / EVENTS_PER_LUMI + 1, number,
      (FIRST_SECOND + microseconds / 1000000) << 32 | microseconds % 1000000};
  const uint64_t *kept = conch_arena_copy(arena, labels, sizeof(labels));
  if (!kept) return conch_out_of_memory();
  for (size_t i = 0; i < CONCH_EVENT_LABELS; i++)
    out_tensors[i] = (conch_simulated_tensor){kept + i, 1};
  return CONCH_OK;
}

static conch_status digitise(const conch_simulation *simulation, uint64_t number,
                             conch_simulated_event *event, conch_simulated_tensor *out_tensors) {
  for (size_t i = 0; i < simulation->source_count; i++) {
    const source *own = &simulation->sources[i];
    conch_simulated_tensor made[MOST_TENSORS];
    event->random = conch_random_start(simulation->settings.seed, number, own->stream);
    CONCH_TRY(own->digitiser->digitise(own->shared, number, event, made));
    for (size_t k = 0; k < own->digitiser->tensor_count; k++) {
      if (is_written(simulation, &own->digitiser->tensors[k])) *out_tensors++ = made[k];
    }
  }
  return CONCH_OK;
}

static conch_status make_column(const conch_tensor_spec *spec, conch_simulated_tensor tensor,
                                conch_arena *arena, conch_column *out_column) {
  int64_t shape[2] = {spec->ragged ? (int64_t)tensor.rows : spec->dims[0],
                      spec->rank == 2 ? spec->dims[1] : 1};
  *out_column = (conch_column){spec->name, spec->type, .data = (void *)tensor.values};
  CONCH_TRY(conch_column_shape_alike(out_column, 1, shape, spec->rank, arena));
  out_column->size = (size_t)(shape[0] * shape[1]) * conch_dtype_size(spec->type);
  return CONCH_OK;
}

conch_status conch_simulate(const conch_simulation *simulation, uint64_t number, conch_arena *arena,
                            conch_column **out_columns) {
  conch_particles particles;
  CONCH_TRY(conch_particles_generate(&simulation->settings, number, arena, &particles));
  conch_simulated_event event = {arena, &particles};
  if (simulation->calorimeters) {
    event.showers = conch_showers_create(simulation->calorimeters, &particles,
                                         simulation->settings.seed, number, arena);
    if (!event.showers) return conch_out_of_memory();
  }
  conch_simulated_tensor tensors[MOST_TENSORS] = {0};
  CONCH_TRY(label(simulation, number, arena, tensors));
  CONCH_TRY(digitise(simulation, number, &event, tensors + CONCH_EVENT_LABELS));
  *out_columns = CONCH_ARENA_NEW(arena, conch_column, simulation->tensor_count);
  if (!*out_columns) return conch_out_of_memory();
  for (size_t i = 0; i < simulation->tensor_count; i++)
    CONCH_TRY(make_column(&simulation->specs[i], tensors[i], arena, *out_columns + i));
  return CONCH_OK;
}
