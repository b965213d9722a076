// What the host and the kernels agree on between raw words and hits.
//
// A part's digis lie in slots: one for each event and module, and before them one for the words
// that are no pixel. A slot has a place for each of its words. Its digis come first, by column and
// row; the places left over, by repeated or dead pixels, are holes.
//
//   | holes: padding, errors | event 0: module 0 | module 1 | ... | event 1: module 0 | ...
#pragma once

#include "detector/pixel_gains.h"
#include "detector/pixel_module.h"
#include "device/dialect/types.h"

enum {
  // The words begin with this much padding, so a vector can look back from the first digi.
  PIXEL_LEADING_HOLES = 16,
  PIXEL_NO_MODULE_SLOT = 0,
  // A pixel is column * PIXEL_COLUMN_STEP + row, so rows -1 and 160 are no other column's.
  PIXEL_COLUMN_STEP = 256,
  PIXEL_HOLE = 1 << 20,  // far from any pixel; its charge is 0
  PIXEL_MOST_CHARGE = 65535,
};

FUNCTION u32 pixel_slot(u32 event, u32 module) {
  return 1 + event * CONCH_PIXEL_MODULES + module;
}

FUNCTION u32 pixel_slot_event(u32 slot) {
  return (slot - 1) / CONCH_PIXEL_MODULES;
}

FUNCTION u32 pixel_slot_module(u32 slot) {
  return (slot - 1) % CONCH_PIXEL_MODULES;
}

// CMS's error codes. Those from 25 to 31 are also the roc field of a word that reports them.
enum {
  PIXEL_FIRST_ERROR = 25,
  PIXEL_ERROR_CHIP_TRAILER = 30,
  PIXEL_ERROR_HEADER = 32,
  PIXEL_ERROR_TRAILER = 33,
  PIXEL_ERROR_LENGTH = 34,
  PIXEL_ERROR_LINK = 35,
  PIXEL_ERROR_ROC = 36,
  PIXEL_ERROR_ADDRESS = 37,
  PIXEL_ERROR_CRC = 39,
  PIXEL_ERROR_OVERFLOW = 40,
  PIXEL_ERROR_CODES = PIXEL_ERROR_OVERFLOW - PIXEL_FIRST_ERROR + 1,
};

typedef struct pixel_tally {
  u32 errors[PIXEL_ERROR_CODES];
  u32 repeats;  // words for a pixel that another word of the event has too
} pixel_tally;

// The payload of one readout board, or a piece of it.
typedef struct pixel_fragment {
  u32 first_word, words;
  u32 event, fed;  // both from 0
} pixel_fragment;

// A chip's module, above the pixel that is the chip's row 0 and column 0. From a corner in row 0
// the chip's rows rise and its columns fall; from one in the last row, the other way round.
typedef u32 pixel_chip;
enum {
  PIXEL_CHIP_MODULE_SHIFT = 17,
  PIXEL_NO_LINK = CONCH_PIXEL_MODULES << PIXEL_CHIP_MODULE_SHIFT,
  PIXEL_NO_CHIP,
  PIXEL_BAD_CHIP,
};

// Of one column in one half of a module: the pedestal's code, above 8 bits of the gain's. Pedestals
// past the last code mean noisy and dead.
typedef u16 pixel_gain;

enum { PIXEL_GAINS_OF_MODULE = 2 * CONCH_PIXEL_COLUMNS };  // by column, then half

// Of a pair, the first is for layer 0.
typedef struct pixel_calibration {
  f32 least_gain, gain_step, least_pedestal, pedestal_step;
  f32 electrons_per_unit[2], electron_offset[2];
  i32 least_charge;
  i32 cluster_threshold[2];
} pixel_calibration;

// A cluster's first and last row, then its first and last column: how far out each reaches, and its
// charge. A first one's reach has its bits flipped, so that all start at 0 and grow.
typedef struct pixel_outline {
  i32 reach[4], charge[4];
} pixel_outline;

typedef struct pixel_beam_spot {
  f32 x, y, z;
} pixel_beam_spot;
