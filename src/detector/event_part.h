// Consecutive events of a batch that go through a reconstruction chain together. They have the same
// conditions. On the CPU a part is about one event, which stays in the cache; on a device, many.
//
// As with the queue, a failure here is kept, and fails the batch at the next fence.
#pragma once

#include "detector/conditions.h"
#include "device/queue.h"

typedef struct conch_event_part {
  const void *model;          // the back end's, which starts with its conch_event_frame
  conch_device_queue *queue;  // one for all steps, so its spans last until the part is done
  conch_arena arena;          // host memory that lasts as long

  size_t events;
  const conch_event_input *inputs;                   // the part's share, with offsets from 0
  const uint64_t *time;                              // per event; NULL if absent
  conch_device_span conditions[CONCH_MOST_RECORDS];  // by record: the events' version

  size_t step;  // how many have run
  void *state;  // the steps' own; NULL at first
  // A step may leave a fence here, such as a sub-request's, with a reference to release. It is
  // waited for, even after a failure, and its error is the batch's.
  conch_fence *awaited;

  const conch_events *batch;
  size_t first_event;
  bool has_outputs;
  struct conch_event_pieces *pieces;  // by output: what the parts have given, if they are several
} conch_event_part;

// An input's values, and its events + 1 uint32 offsets, for kernels to read. Each call uploads. On
// the CPU the values are the client's own: they may change, and end at the edge of memory.
conch_device_span conch_part_input(conch_event_part *part, size_t input);
conch_device_span conch_part_input_offsets(conch_event_part *part, size_t input);

static inline bool conch_part_wants(const conch_event_part *part, size_t output) {
  return conch_events_want(part->batch, output);
}

// Whether any output from `first` to `last` is wanted.
static inline bool conch_part_wants_any(const conch_event_part *part, size_t first, size_t last) {
  while (first <= last && !conch_part_wants(part, first)) first++;
  return first <= last;
}

// Every part gives each wanted output once, in one of three ways. `offsets` is on the host, and is
// read during the call: events + 1 numbers that count rows from 0, or NULL for a `per_event`
// tensor.
//
// Memory for this step's kernels to fill. It is scratch if the output is not wanted. It has no
// slack after its end, and is aligned only for its type.
conch_device_span conch_part_result(conch_event_part *part, size_t output, const uint32_t *offsets);
// The start of `values`, as the commands queued so far leave it. Does nothing if it is not wanted.
void conch_part_output(conch_event_part *part, size_t output, const uint32_t *offsets,
                       conch_device_span values);
// Host memory to fill before the part is done. NULL if it is not wanted, or after a failure.
void *conch_part_host_output(conch_event_part *part, size_t output, const uint32_t *offsets);

// For the frame.

// Starts a zeroed part, or goes on from one that is done, with up to `most_events` events.
conch_status conch_part_advance(conch_event_part *part, size_t most_events, size_t most_bytes);
// After the batch's last part: gives the work its outputs.
conch_status conch_part_join_outputs(const conch_event_part *part);
