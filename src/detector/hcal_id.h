// The channels of HCAL's barrel (HB) and endcaps (HE) in Run 3: ids, indices and towers.
//
//   id = 4 << 28 | part << 25 | 1 << 24 | depth << 20 | (ieta > 0) << 19 | |ieta| << 10 | iphi
//
// A channel's index is its rank by id, so a table in index order is in the order of the hits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "detector/hcal_constants.h"

typedef enum conch_hcal_part { CONCH_HCAL_BARREL = 1, CONCH_HCAL_ENDCAP = 2 } conch_hcal_part;

typedef struct conch_hcal_cell {
  conch_hcal_part part;
  int ieta;   // ±1 to ±29
  int iphi;   // 1 to 72; from ring 21 on, towers are twice as wide and only odd values exist
  int depth;  // from 1
} conch_hcal_cell;

// The cell's fields must fit their bits; it need not exist.
uint32_t conch_hcal_id(conch_hcal_cell cell);
conch_hcal_cell conch_hcal_cell_of(uint32_t id);

// -1 if there is no such channel. Any 32 bits may be given.
int32_t conch_hcal_index(uint32_t id);
// All CONCH_HCAL_CHANNELS ids, rising.
const uint32_t *conch_hcal_ids(void);

// The centre of an existing channel's tower. Phi is in (-pi, pi).
double conch_hcal_eta(uint32_t id);
double conch_hcal_phi(uint32_t id);

// The channels of the tower that a direction points at, front to back. Returns their count, which
// is 0 beyond |eta| = 3.
int conch_hcal_tower_at(double eta, double phi, uint32_t out_ids[CONCH_HCAL_DEPTHS]);
