// The charge that a particle leaves in a module's pixels.
#pragma once

#include "detector/simulate/pixel_flight.h"

// What all events share.
typedef struct conch_pixel_sensor conch_pixel_sensor;

// NULL without memory.
const conch_pixel_sensor *conch_pixel_sensor_create(conch_arena *arena);

// The longest path, of a particle that grazes a sensor, has fewer steps.
enum { CONCH_PIXEL_MOST_STEPS = 4096 };

// A module's pixels, each at column * CONCH_PIXEL_ROWS + row.
typedef struct conch_pixel_image {
  float electrons[CONCH_PIXEL_COLUMNS * CONCH_PIXEL_ROWS];
  uint32_t touched[CONCH_PIXEL_MOST_STEPS];  // the pixels that are not 0
  size_t touched_count;
} conch_pixel_image;

// Draws one crossing of `module` into an image whose electrons are all 0.
void conch_pixel_ionise(const conch_pixel_sensor *sensor, const conch_pixel_module *module,
                        const conch_pixel_crossing *crossing, conch_random *random,
                        conch_pixel_image *image);
