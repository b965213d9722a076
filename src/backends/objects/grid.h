// The calorimeters as flat arrays, in which a neighbour is a step away. Kernels may include this.
//
//   crystals   the barrel's 170 rows of 360, then each endcap's square of 100 by 100
//   towers     HCAL's 58 rings of 72; a wide tower uses the first of its two places
#pragma once

#include "detector/ecal_constants.h"
#include "detector/hcal_constants.h"
#include "device/dialect/types.h"

enum {
  GRID_BARREL_ROWS = 170,
  GRID_BARREL_COLUMNS = 360,
  GRID_ENDCAP_SIDE = 100,
  GRID_BARREL = GRID_BARREL_ROWS * GRID_BARREL_COLUMNS,
  GRID_ENDCAP = GRID_ENDCAP_SIDE * GRID_ENDCAP_SIDE,
  GRID_CRYSTALS = GRID_BARREL + 2 * GRID_ENDCAP,
  GRID_TOWER_COLUMNS = 72,
  GRID_TOWERS = 2 * CONCH_HCAL_RINGS * GRID_TOWER_COLUMNS,
};

// Energies are added as integers, so that the order of the hits cannot matter.
#define GRID_STEPS_PER_GEV 1024.0f
#define GRID_MOST_GEV 16384.0f

typedef struct grid_crystal {
  f32 eta, phi;
  f32 sine;  // of the polar angle; 0 where there is no crystal
  u32 tower;
} grid_crystal;

typedef struct grid_tower {
  f32 eta, phi, sine;
  u32 channels;  // a bit for each that exists: 8 * (its part is the endcap) + depth
} grid_tower;

typedef struct grid_geometry {
  grid_crystal crystals[GRID_CRYSTALS];
  grid_tower towers[GRID_TOWERS];
} grid_geometry;

// Which of the ECAL's hits count.
typedef struct grid_hit_cuts {
  f32 threshold[CONCH_ECAL_PARTS];
  u32 ignored_flags;
} grid_hit_cuts;

FUNCTION u32 grid_steps(f32 gev) {
  return (u32)(min_f32(gev, GRID_MOST_GEV) * GRID_STEPS_PER_GEV + 0.5f);
}

// GRID_CRYSTALS if the id is not in the grid.
FUNCTION u32 grid_crystal_of(u32 id) {
  if (id >> 17 == CONCH_ECAL_BARREL_ID >> 17) {
    u32 ring = (id >> 9 & 127) - 1, column = (id & 511) - 1, rings = GRID_BARREL_ROWS / 2;
    if (ring >= rings || column >= GRID_BARREL_COLUMNS) return GRID_CRYSTALS;
    return (id >> 16 & 1 ? rings + ring : rings - 1 - ring) * GRID_BARREL_COLUMNS + column;
  }
  u32 x = (id >> 7 & 127) - 1, y = (id & 127) - 1;
  if (id >> 15 != CONCH_ECAL_ENDCAP_ID >> 15 || x >= GRID_ENDCAP_SIDE || y >= GRID_ENDCAP_SIDE)
    return GRID_CRYSTALS;
  return GRID_BARREL + (id >> 14 & 1) * GRID_ENDCAP + x * GRID_ENDCAP_SIDE + y;
}

// The crystal of a hit that counts; else GRID_CRYSTALS.
FUNCTION u32 grid_place_hit(const GLOBAL grid_geometry *geometry, grid_hit_cuts cuts, u32 id,
                            f32 energy, u32 flags) {
  u32 crystal = grid_crystal_of(id);
  f32 threshold = crystal < GRID_BARREL ? cuts.threshold[0] : cuts.threshold[1];
  bool counts = crystal < GRID_CRYSTALS && energy > threshold && energy < INFINITY_F32 &&
                !(flags & cuts.ignored_flags) && geometry->crystals[crystal].sine > 0;
  return counts ? crystal : GRID_CRYSTALS;
}

// GRID_CRYSTALS past an edge. The barrel's columns wrap.
FUNCTION u32 grid_neighbour(u32 crystal, i32 rows, i32 columns) {
  if (crystal < GRID_BARREL) {
    u32 row = crystal / GRID_BARREL_COLUMNS + (u32)rows;
    u32 column = (crystal + GRID_BARREL_COLUMNS + (u32)columns) % GRID_BARREL_COLUMNS;
    return row < GRID_BARREL_ROWS ? row * GRID_BARREL_COLUMNS + column : GRID_CRYSTALS;
  }
  u32 place = (crystal - GRID_BARREL) % GRID_ENDCAP;
  u32 x = place / GRID_ENDCAP_SIDE + (u32)rows, y = place % GRID_ENDCAP_SIDE + (u32)columns;
  bool inside = x < GRID_ENDCAP_SIDE && y < GRID_ENDCAP_SIDE;
  return inside ? crystal - place + x * GRID_ENDCAP_SIDE + y : GRID_CRYSTALS;
}

// GRID_TOWERS if the id is not in the grid.
FUNCTION u32 grid_tower_of(u32 id) {
  u32 ring = (id >> 10 & 511) - 1, column = (id & 1023) - 1, part = id >> 25 & 7;
  if ((id & 0xF1800000u) != 0x41000000u || part - 1 > 1 || ring >= CONCH_HCAL_RINGS ||
      column >= GRID_TOWER_COLUMNS) {
    return GRID_TOWERS;
  }
  return (id >> 19 & 1 ? CONCH_HCAL_RINGS + ring : CONCH_HCAL_RINGS - 1 - ring) *
             GRID_TOWER_COLUMNS +
         column;
}

FUNCTION u32 grid_channel_bit(u32 id) {
  return 1u << (8 * (id >> 26 & 1) + (id >> 20 & 7));
}

// A kernel leaves each event's objects in a block of its own: `capacity` values of each field.
enum {
  CLUSTER_ENERGY,
  CLUSTER_ET,
  CLUSTER_ETA,
  CLUSTER_PHI,
  CLUSTER_R9,
  CLUSTER_SIEIE,
  CLUSTER_PEAK,
  CLUSTER_FIELDS
};
enum { TOWER_ET, TOWER_ETA, TOWER_PHI, TOWER_EM_ET, TOWER_HAD_ET, TOWER_FIELDS };
// Seeds are five crystals apart.
enum { MOST_CLUSTERS = GRID_BARREL / 25 + 2 * GRID_ENDCAP / 25 };

typedef struct cluster_cuts {
  grid_hit_cuts hits;
  f32 seed_et;
} cluster_cuts;

typedef struct tower_cuts {
  grid_hit_cuts ecal;
  f32 hcal_threshold, least_et;
} tower_cuts;
