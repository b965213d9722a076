// What turns an event's particles into one detector's tensors.
#pragma once

#include "detector/event_tensors.h"
#include "detector/simulate/particles.h"
#include "detector/simulate/random.h"
#include "detector/simulate/showers.h"

// One event's share of a tensor.
typedef struct conch_simulated_tensor {
  const void *values;
  size_t rows;
} conch_simulated_tensor;

typedef struct conch_simulated_event {
  conch_arena *arena;  // for results and scratch; cleared after each event
  const conch_particles *particles;
  const conch_showers *showers;  // NULL without a calorimeter
  conch_random random;           // this detector's stream
} conch_simulated_event;

typedef struct conch_digitiser {
  const conch_event_tensor *tensors;  // the `optional` ones are truth
  size_t tensor_count;
  // Optional. Makes what all events need, such as geometry, in `arena`. Threads only read it.
  conch_status (*prepare)(const conch_simulation_settings *settings, conch_arena *arena,
                          const void **out_shared);
  // Fills one result for each of `tensors`. `number` is the event's, counting from 1.
  conch_status (*digitise)(const void *shared, uint64_t number, conch_simulated_event *event,
                           conch_simulated_tensor *out_tensors);
} conch_digitiser;
