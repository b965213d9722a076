// A pixel module: where it is and how its pixels lie. Lengths are in cm. Kernels may include this.
//
//   layers 0 to 3 are barrels, 4 to 6 disks at +z, 7 to 9 disks at -z
//
//   row 159 +----+----+----+----+----+----+----+----+   A module is read by 2 x 8 chips of 80 rows
//           |    |    |    |    |    |    |    |    |   by 52 columns. Rows 79 and 80, and each
//       x ^ +----+----+----+----+----+----+----+----+   chip's first and last column, are twice as
//         | |    |    |    |    |    |    |    |    |   wide as the rest.
//     row 0 +----+----+----+----+----+----+----+----+
//           column 0        -> y           column 415
#pragma once

enum {
  CONCH_PIXEL_LAYERS = 10,
  CONCH_PIXEL_BARREL_LAYERS = 4,
  CONCH_PIXEL_MODULES = 1856,
  CONCH_PIXEL_INNERMOST_MODULES = 96,  // of layer 0, whose chips are of another make
  CONCH_PIXEL_BARREL_MODULES = 1184,
  CONCH_PIXEL_LADDER_MODULES = 8,
  CONCH_PIXEL_ROWS = 160,
  CONCH_PIXEL_COLUMNS = 416,
  CONCH_PIXEL_CHIPS = 16,
  CONCH_PIXEL_CHIP_ROWS = 80,
  CONCH_PIXEL_CHIP_COLUMNS = 52,
};

enum {
  CONCH_PIXEL_FIRST_FED = 1200,  // a FED is a readout board
  CONCH_PIXEL_LAST_FED = 1338,
  CONCH_PIXEL_FEDS = CONCH_PIXEL_LAST_FED - CONCH_PIXEL_FIRST_FED + 1,
  CONCH_PIXEL_LINKS = 48,  // of a FED, counted from 1
  CONCH_PIXEL_ROCS = 8,    // chips on a link, counted from 1
};

#define CONCH_PIXEL_PITCH_X 0.01
#define CONCH_PIXEL_PITCH_Y 0.015
#define CONCH_PIXEL_HALF_WIDTH 0.81
#define CONCH_PIXEL_HALF_LENGTH 3.24
#define CONCH_PIXEL_BARREL_THICKNESS 0.0285
#define CONCH_PIXEL_DISK_THICKNESS 0.029
// The field of 3.8 T, as transverse momentum per radius of curvature, in GeV/cm.
#define CONCH_PIXEL_FIELD 0.0114256972711507

// Floats only, so that kernels can read an array of these.
typedef struct conch_pixel_module {
  float centre[3];
  float axes[3][3];        // local x, y and z, in global coordinates
  float lorentz_width[2];  // along local x and y
  float errors[2][3];      // of a hit's x and y, from several pixels, one pixel, one big pixel
  float origin[3];         // the global origin, in local coordinates
} conch_pixel_module;
