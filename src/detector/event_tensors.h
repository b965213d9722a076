// The tensors of a model whose entries are events.
//
// A tensor called Collection_field has a row for each member of the collection, so it is ragged,
// and those of one collection agree in length. A back end lists its tensors in a schema, and refers
// to them by their places in it. Event_{run,lumi,number,time} are added as optional inputs, and
// come back as outputs.
#pragma once

#include "model/backend.h"

typedef struct conch_event_tensor {
  const char *name;
  conch_dtype type;
  int32_t width;   // 0: a row is one value; -1, for inputs: of any width
  bool per_event;  // every event has exactly one row, so the dims are [1] or [width]
  // An input may be absent. An output is left out of `default_outputs`, so it must be asked for.
  bool optional;
} conch_event_tensor;

typedef struct conch_event_schema {
  const conch_event_tensor *inputs, *outputs;
  size_t input_count, output_count;
} conch_event_schema;

// Ties a schema to a completed config. It lives in the model's arena.
typedef struct conch_event_layout conch_event_layout;

// Completes the config, so that a file needs to say only `backend`, and checks what it does say.
// The schema is copied, but not the names in it.
conch_status conch_event_complete_config(const conch_event_schema *schema,
                                         const conch_model_source *source,
                                         const conch_event_layout **out_layout);

// One input of a batch. A client can change values in shared memory at any time.
typedef struct conch_event_input {
  bool present;
  const void *values;       // may end at the edge of readable memory; NULL if on a device
  const uint32_t *offsets;  // events + 1, counting rows; all 0 if the input is absent
  size_t rows;              // below 2^31
  size_t width;             // values in a row; alike in all events that have rows
} conch_event_input;

// A batch, in its work's arena.
typedef struct conch_events {
  conch_work *work;
  const conch_event_layout *layout;
  size_t count;
  const conch_event_input *inputs;             // in the schema's order
  const uint64_t *run, *lumi, *number, *time;  // per event; NULL if absent
} conch_events;

// Checks that each collection's tensors agree in length, and answers the Event_* outputs.
conch_status conch_events_begin(const conch_event_layout *layout, conch_work *work,
                                conch_events **out_events);

// Whether any request of the batch takes the schema's output number `output`.
bool conch_events_want(const conch_events *events, size_t output);

// Adds an output for the whole batch, and gives where its values must be written before the work is
// finished; NULL if it is not wanted. `offsets` has events + 1 numbers that count rows from 0, and
// is NULL for a `per_event` tensor.
conch_status conch_events_output(const conch_events *events, size_t output, const uint32_t *offsets,
                                 void **out_values);
// The same for an output that is wanted, and that kernels on `writer`, unless it is NULL, will
// fill.
conch_status conch_events_device_output(const conch_events *events, size_t output,
                                        const uint32_t *offsets, const conch_device *writer,
                                        conch_column *out_column);
