// The pixel detector's layers, and the ideal places of its modules.
#pragma once

#include <stdint.h>

#include "detector/pixel_module.h"

// Each layer's first module, and then the count of modules.
extern const uint16_t conch_pixel_layer_starts[CONCH_PIXEL_LAYERS + 1];

int conch_pixel_layer_of(int module);

// Generates the ideal detector. The result does not depend on the machine.
void conch_pixel_place_modules(conch_pixel_module modules[CONCH_PIXEL_MODULES]);

// Sets `origin` from the centre and the axes.
void conch_pixel_find_origin(conch_pixel_module *module);
