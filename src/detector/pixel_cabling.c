#include "detector/pixel_cabling.h"

#include <string.h>

conch_pixel_chip_frame conch_pixel_chip_frame_of(int module, int chip) {
  enum { HALF = CONCH_PIXEL_CHIPS / 2 };
  int layer = conch_pixel_layer_of(module);
  bool at_minus_z = module % CONCH_PIXEL_LADDER_MODULES < CONCH_PIXEL_LADDER_MODULES / 2;
  bool starts_below = layer >= CONCH_PIXEL_BARREL_LAYERS || (layer > 0 && at_minus_z);
  int start = chip % HALF * CONCH_PIXEL_CHIP_COLUMNS;
  // The chips are numbered around the module, and those of one side are upside down.
  if (starts_below == (chip < HALF)) {
    return (conch_pixel_chip_frame){0, 1, CONCH_PIXEL_COLUMNS - 1 - start, -1};
  }
  return (conch_pixel_chip_frame){CONCH_PIXEL_ROWS - 1, -1, start, 1};
}

void conch_pixel_lay_cables(conch_pixel_cabling *cabling) {
  enum { LINKS_IN_USE = 44 };  // which makes 108 FEDs
  memset(cabling, 0, sizeof(*cabling));
  for (int module = 0, link = 0; module < CONCH_PIXEL_MODULES; module++) {
    int layer = conch_pixel_layer_of(module);
    int sharing = layer == 0 ? 2 : layer == 1 ? 4 : CONCH_PIXEL_ROCS;  // busy chips get more links
    for (int chip = 0; chip < CONCH_PIXEL_CHIPS; chip++) {
      cabling->chips[link / LINKS_IN_USE][link % LINKS_IN_USE][chip % sharing] =
          (conch_pixel_chip){(uint16_t)module, (uint8_t)chip, .connected = true};
      link += (chip + 1) % sharing == 0;
    }
  }
}
