// How events' tensors are named and shaped, and where a completed config has them.
#pragma once

#include "detector/event_tensors.h"

enum { CONCH_EVENT_LABELS = 4 };
#define CONCH_NOT_AN_OUTPUT SIZE_MAX

// Event_run, Event_lumi, Event_number and Event_time.
extern const conch_event_tensor conch_event_labels[CONCH_EVENT_LABELS];

struct conch_event_layout {
  conch_event_schema schema;  // with the labels at the end of both lists
  size_t *output_places;      // in the config, whose inputs are the schema's
};

// The name up to its first underscore.
static inline conch_text conch_event_collection(const char *name) {
  return (conch_text){name, strcspn(name, "_")};
}

// Writes the one or two dims of an event, and returns their count.
static inline size_t conch_event_dims(const conch_event_tensor *tensor, int64_t *out_dims) {
  out_dims[0] = tensor->per_event ? CONCH_MAX(tensor->width, 1) : -1;
  if (tensor->per_event || !tensor->width) return 1;
  out_dims[1] = tensor->width;
  return 2;
}

// A column without its values, for a tensor whose width is known. `offsets` are as for
// conch_events_output.
conch_status conch_event_column(const conch_event_tensor *tensor, size_t events,
                                const uint32_t *offsets, conch_arena *arena,
                                conch_column *out_column);
