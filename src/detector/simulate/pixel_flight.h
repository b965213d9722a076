// Follows charged particles through the pixel detector: a helix from module to module, with
// multiple scattering in each.
#pragma once

#include "detector/pixel_geometry.h"
#include "detector/simulate/particles.h"
#include "detector/simulate/random.h"

// The modules, and an index of them by position.
typedef struct conch_pixel_volume conch_pixel_volume;

// `modules` must outlive the result, which is NULL without memory.
const conch_pixel_volume *conch_pixel_volume_create(const conch_pixel_module *modules,
                                                    conch_arena *arena);

// Where a particle meets a module's middle plane, in the module's frame.
typedef struct conch_pixel_crossing {
  int module;
  float position[2];
  float direction[3];  // of length 1; its z is at least 0.01 from 0
} conch_pixel_crossing;

enum { CONCH_PIXEL_MOST_CROSSINGS = 32 };

// Follows a particle for at most half a turn, and returns how many modules it crossed.
size_t conch_pixel_fly(const conch_pixel_volume *volume, const conch_particle *particle,
                       const conch_collision *start, conch_random *random,
                       conch_pixel_crossing out_crossings[CONCH_PIXEL_MOST_CROSSINGS]);
