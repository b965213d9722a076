// Consecutive events of a batch that go through the chain together: one on the CPU, where it stays
// in the cache, and many on a device. They share one version of the conditions.
//
// The chain is a list of steps. A step queues work, and ends where it needs sizes on the host: it
// asks for them as downloads or results, and the next step begins after the queue's fence.
#pragma once

#include "base/arena.h"
#include "device/queue.h"

// Bits of the output Event_pixelFlags: the limits that an event went past.
enum {
  CONCH_PIXEL_TOO_MANY_WORDS = 1 << 0,  // it has no digis, and so nothing else
  CONCH_PIXEL_TOO_MANY_HITS = 1 << 1,   // from here on: it has its hits, but no tracks
  CONCH_PIXEL_TOO_MANY_DOUBLETS = 1 << 2,
  CONCH_PIXEL_TOO_MANY_CONNECTIONS = 1 << 3,
  CONCH_PIXEL_TOO_MANY_TUPLES = 1 << 4,
  CONCH_PIXEL_TOO_MANY_TRACKS = 1 << 5,
};

// The values of one output tensor, for a part's events end to end.
typedef struct conch_pixel_product {
  conch_device_span values;  // may be longer than the rows need
  // On the host: events + 1 numbers that count rows from 0. NULL for a `per_event` tensor.
  const uint32_t *offsets;
} conch_pixel_product;

// Hits, ordered by event, then module, then first pixel. Each span but the first two has one value
// for each hit. A hit's public number is its place less its event's first.
typedef struct conch_pixel_hits {
  // uint32, CONCH_PIXEL_LAYERS + 1 for each event: where each layer's hits begin, and where the
  // last one's end. For an event with too many hits all are its first, so it looks empty.
  conch_device_span layer_starts;
  conch_device_span modules;  // conch_pixel_module, CONCH_PIXEL_MODULES of them

  conch_device_span x, y, z, r;    // float, less the beam spot; finite
  conch_device_span var_x, var_y;  // float: the variances along the module's own axes
  conch_device_span iphi;          // int16, 32768 standing for pi
  conch_device_span size_y;        // int16, in eighths of a pixel; negative at a module's edge
  conch_device_span module;        // uint16

  size_t count;
  const uint32_t *offsets;  // on the host: events + 1, from 0 to `count`
} conch_pixel_hits;

typedef struct conch_pixel_part {
  conch_device_queue *queue;  // one for all steps, so its spans last until the part is done
  conch_arena *arena;         // host memory that lasts as long
  size_t events;
  uint32_t *flags;  // on the host, for each event; a step adds bits
} conch_pixel_part;
