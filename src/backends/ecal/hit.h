// An event's hits before they are sorted: a cell for each crystal says where its hit comes from.
#pragma once

#include "backends/ecal/geometry.h"

// The bits of EcalHit_flags, which are CMS's.
enum {
  ECAL_HIT_GOOD = 1 << 0,
  ECAL_HIT_OUT_OF_TIME = 1 << 2,
  ECAL_HIT_POOR_CALIBRATION = 1 << 5,
  ECAL_HIT_SATURATED = 1 << 6,
  ECAL_HIT_NEIGHBOURS_RECOVERED = 1 << 8,
  ECAL_HIT_TOWER_RECOVERED = 1 << 9,
  ECAL_HIT_DEAD = 1 << 10,
  ECAL_HIT_TP_SATURATED = 1 << 12,
  ECAL_HIT_L1_SPIKE = 1 << 13,
  ECAL_HIT_WEIRD = 1 << 14,
  ECAL_HIT_DI_WEIRD = 1 << 15,
  ECAL_HIT_HAS_X6 = 1 << 16,
  ECAL_HIT_HAS_X1 = 1 << 17,
  ECAL_NO_HIT = 1 << 30,  // in place of the flags of a digi whose channel is excluded
};

// What is counted in each event, in the order of the EcalCount outputs.
enum {
  ECAL_COUNT_INVALID_ID,
  ECAL_COUNT_REPEATED_ID,
  ECAL_COUNT_ZERO_WIDTH,
  ECAL_COUNT_NOT_FACTORED,
  ECAL_COUNT_EXCLUDED,
  ECAL_COUNT_IGNORED_ROWS,
  ECAL_COUNTS,
};

// A cell holds a digi's row, or ECAL_NEW_HIT with a new hit's flags, or ECAL_NO_ROW.
#define ECAL_NEW_HIT 0x80000000u
#define ECAL_NO_ROW 0xFFFFFFFFu

// The first row of the inputs that names each thing. All start as ECAL_NO_ROW.
typedef struct ecal_rows {
  u32 cell[CONCH_ECAL_CRYSTALS];
  u32 readout[CONCH_ECAL_UNITS];
  u32 primitive[CONCH_ECAL_TOWERS];
} ecal_rows;

enum { ECAL_BITMAP_WORDS = (CONCH_ECAL_CRYSTALS + 31) / 32 };
enum { ECAL_UNIT_FULL = 1, ECAL_UNIT_ERROR = 2, ECAL_UNIT_CRYSTAL_ERROR = 4 };

// All start as 0.
typedef struct ecal_marks {
  u32 hits[ECAL_BITMAP_WORDS];    // by rank
  u32 errors[ECAL_BITMAP_WORDS];  // by crystal
  u32 units[CONCH_ECAL_UNITS];
} ecal_marks;

enum { ECAL_SURROUNDING = 8 };

// A crystal whose energy a forest is to estimate.
typedef struct ecal_single {
  u32 event, crystal;
  f32 around[ECAL_SURROUNDING];  // energies, by rising ieta and then iphi
  f32 energy;                    // the answer; 0 for none
} ecal_single;
