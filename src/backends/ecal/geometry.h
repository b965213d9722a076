// The geometry record: detector/ecal_geometry.h as tables that kernels can read.
#pragma once

#include "detector/ecal_constants.h"
#include "device/dialect/types.h"

// The ids of a kind differ only in their lowest bits, which index a table.
enum {
  ECAL_BARREL_KEYS = 1 << 17,
  ECAL_ENDCAP_KEYS = 1 << 15,
  ECAL_SUPERCRYSTAL_KEYS = 1 << 15,
  ECAL_TOWER_KEYS = 1 << 16,
};

enum { ECAL_X_UP, ECAL_X_DOWN, ECAL_Y_UP, ECAL_Y_DOWN, ECAL_SIDES };

// An index is -1 for what does not exist.
typedef struct ecal_geometry {
  i32 barrel_crystal[ECAL_BARREL_KEYS], endcap_crystal[ECAL_ENDCAP_KEYS];
  i16 barrel_unit[ECAL_TOWER_KEYS], endcap_unit[ECAL_SUPERCRYSTAL_KEYS];
  i16 tower[ECAL_TOWER_KEYS];

  u32 rank[CONCH_ECAL_CRYSTALS];  // by rising id; it also gives the crystal of a rank
  u32 id_of_rank[CONCH_ECAL_CRYSTALS];
  i32 neighbour[CONCH_ECAL_CRYSTALS][ECAL_SIDES];
  f32 cosh_eta[CONCH_ECAL_CRYSTALS];
  u16 unit_of[CONCH_ECAL_CRYSTALS], tower_of[CONCH_ECAL_CRYSTALS];
  u8 near_crack[CONCH_ECAL_CRYSTALS];
  u8 laser_region[CONCH_ECAL_CRYSTALS];  // from 0

  // The crystals of group g are from start[g] up to start[g + 1].
  u32 unit_start[CONCH_ECAL_UNITS + 1], unit_crystals[CONCH_ECAL_CRYSTALS];
  u32 tower_start[CONCH_ECAL_TOWERS + 1], tower_crystals[CONCH_ECAL_CRYSTALS];
} ecal_geometry;

FUNCTION i32 ecal_find_crystal(const GLOBAL ecal_geometry *geometry, u32 id) {
  u32 barrel = id - CONCH_ECAL_BARREL_ID, endcap = id - CONCH_ECAL_ENDCAP_ID;
  if (barrel < ECAL_BARREL_KEYS) return geometry->barrel_crystal[barrel];
  return endcap < ECAL_ENDCAP_KEYS ? geometry->endcap_crystal[endcap] : -1;
}

FUNCTION i32 ecal_find_unit(const GLOBAL ecal_geometry *geometry, u32 id) {
  u32 barrel = id - CONCH_ECAL_TOWER_ID, endcap = id - CONCH_ECAL_SUPERCRYSTAL_ID;
  if (barrel < ECAL_TOWER_KEYS) return geometry->barrel_unit[barrel];
  return endcap < ECAL_SUPERCRYSTAL_KEYS ? geometry->endcap_unit[endcap] : -1;
}

FUNCTION i32 ecal_find_tower(const GLOBAL ecal_geometry *geometry, u32 id) {
  u32 key = id - CONCH_ECAL_TOWER_ID;
  return key < ECAL_TOWER_KEYS ? geometry->tower[key] : -1;
}

FUNCTION u32 ecal_part_of(u32 crystal) {
  return crystal >= CONCH_ECAL_BARREL_CRYSTALS;
}
