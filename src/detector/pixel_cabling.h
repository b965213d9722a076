// The pixel detector's readout: which chip answers at each board, link and place on the link, and
// how a chip's own rows and columns lie in its module.
#pragma once

#include <stdbool.h>

#include "detector/pixel_geometry.h"

typedef struct conch_pixel_chip {
  uint16_t module;
  uint8_t number;  // in the module
  bool connected;
  bool bad;  // its pixels are ignored
} conch_pixel_chip;

typedef struct conch_pixel_cabling {
  conch_pixel_chip chips[CONCH_PIXEL_FEDS][CONCH_PIXEL_LINKS][CONCH_PIXEL_ROCS];  // all from 0
} conch_pixel_cabling;

// A chip's row r and column c are its module's row + r * row_step and column + c * column_step.
typedef struct conch_pixel_chip_frame {
  int row, row_step;
  int column, column_step;
} conch_pixel_chip_frame;

conch_pixel_chip_frame conch_pixel_chip_frame_of(int module, int chip);

// Generates the built-in cabling, which takes the modules in order and is not CMS's.
void conch_pixel_lay_cables(conch_pixel_cabling *cabling);
