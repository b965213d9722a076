// The stages that a part of a batch goes through, and what they hand on.
#pragma once

#include "backends/ecal/parameters.h"
#include "backends/ecal/records.h"
#include "backends/ecal/tensors.h"
#include "detector/event_frame.h"
#include "model/dependency.h"

typedef struct conch_ecal_model {
  conch_event_frame frame;
  conch_ecal_parameters parameters;
  const conch_dependency *forests[CONCH_ECAL_FORESTS];
  bool has_laser;        // without its tables the factor is 1
  bool has_laser_times;  // events then need their time
} conch_ecal_model;

typedef struct conch_ecal_digis {
  size_t count;
  conch_device_span offsets, crystals, event_of;
  conch_device_span amplitude, amplitude_error, chi2, jitter, jitter_error, flags, outcome;
} conch_ecal_digis;

typedef struct conch_ecal_state {
  conch_ecal_digis digis;
  conch_device_span energy, time, flags, extra;  // by digi
  conch_device_span rows, marks, new_energy;     // by event, as in hit.h
  conch_device_span counts, singles;
  // On the host, after a fence.
  uint32_t *hit_offsets;
  uint32_t single_count;
  ecal_single *host_singles;
  size_t forest, next_single;  // how far the asking has come
} conch_ecal_state;

static inline const conch_ecal_parameters *conch_ecal_parameters_of(const conch_event_part *part) {
  return &((const conch_ecal_model *)part->model)->parameters;
}

// Scratch with a float or an integer for each digi.
static inline conch_device_span conch_ecal_digi_words(conch_event_part *part) {
  return conch_device_queue_scratch(part->queue,
                                    part->inputs[ECAL_DIGI_ID].rows * sizeof(uint32_t));
}

static inline conch_device_span conch_ecal_filled(conch_event_part *part, size_t size,
                                                  uint8_t byte) {
  conch_device_span span = conch_device_queue_scratch(part->queue, size);
  conch_enqueue_fill(part->queue, span, byte);
  return span;
}

// A group of a device's threads for each event.
enum { CONCH_ECAL_MEMBERS = 256 };

static inline conch_grid conch_ecal_each_event(const conch_event_part *part) {
  return conch_groups(part->events, 0, CONCH_ECAL_MEMBERS);
}

// fits.c: checks the digis, and gives the EcalFit outputs.
void conch_ecal_fit_digis(conch_event_part *part, conch_ecal_state *state);

// hits.c: decides which crystals get a hit. The next fence brings each event's count of hits, after
// the first place of `hit_offsets`, and the count of singles.
void conch_ecal_find_hits(conch_event_part *part, conch_ecal_state *state);
// Gives the EcalHit outputs.
void conch_ecal_write_hits(conch_event_part *part, conch_ecal_state *state);

// singles.c: loads the forests, if the parameters call for them.
conch_status conch_ecal_load_forests(const conch_model_source *source, conch_ecal_model *model);
// Submits some of the host's singles, which have their energies once `part->awaited` has passed.
// It leaves that NULL when all have been asked for.
conch_status conch_ecal_ask_forest(conch_event_part *part, conch_ecal_state *state);
