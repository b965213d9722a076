// The ECAL's crystals, readout units and trigger towers, under CMS's ids.
//
// Each kind has a dense index. Crystals are in CMS's hashed order, which is not that of their ids;
// units are in the order of their ids. In both the barrel comes first. A function that finds an
// index returns -1 for what does not exist, and one that takes an index needs a valid one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "detector/ecal_constants.h"

// In the barrel x is ieta, which has z's sign, and y is iphi. In an endcap they are ix and iy.
typedef struct conch_ecal_cell {
  conch_ecal_part part;
  int x, y, z;
} conch_ecal_cell;

// The direction of a crystal's centre.
typedef struct conch_ecal_position {
  double eta, phi;
} conch_ecal_position;

static inline conch_ecal_part conch_ecal_part_of(int32_t crystal) {
  return crystal < CONCH_ECAL_BARREL_CRYSTALS ? CONCH_ECAL_BARREL : CONCH_ECAL_ENDCAP;
}

int32_t conch_ecal_crystal(uint32_t id);
uint32_t conch_ecal_crystal_id(int32_t crystal);
conch_ecal_cell conch_ecal_cell_of(int32_t crystal);
// The crystal that comes `rank`th by rising id. The mapping is its own inverse.
int32_t conch_ecal_crystal_by_rank(int32_t rank);
// Steps in the cell's x and y. The barrel's ieta skips 0, and its iphi wraps.
int32_t conch_ecal_neighbour(int32_t crystal, int dx, int dy);
bool conch_ecal_near_crack(int32_t crystal);

// A barrel unit has its tower's id, and an endcap unit that of CMS's EcalScDetId.
uint32_t conch_ecal_unit_id(int32_t unit);
int32_t conch_ecal_unit_of(int32_t crystal);
// Writes the unit's crystals by rising id, and returns their count.
int conch_ecal_unit_crystals(int32_t unit, int32_t out_crystals[CONCH_ECAL_UNIT_CRYSTALS]);

// Towers have the ids of CMS's EcalTrigTowerDetId.
int32_t conch_ecal_tower(uint32_t id);
uint32_t conch_ecal_tower_id(int32_t tower);
int conch_ecal_tower_ring(int32_t tower);

// The ideal detector's sizes, in cm but for the step.
#define CONCH_ECAL_BARREL_RADIUS 129.0
#define CONCH_ECAL_BARREL_ETA_STEP 0.0174
#define CONCH_ECAL_ENDCAP_Z 321.0
#define CONCH_ECAL_ENDCAP_PITCH 2.99

// The ideal detector: a cylinder, two flat grids, and towers and laser regions cut along lines of
// eta and phi. The barrel's towers are exact; conditions can replace the rest.
conch_ecal_position conch_ecal_ideal_position(int32_t crystal);
int32_t conch_ecal_ideal_tower_of(int32_t crystal);
int conch_ecal_ideal_laser_region(int32_t crystal);  // from 1
