// What the kernels that work event by event do with hit.h's cells.
#pragma once

#include "backends/ecal/hit.h"
#include "device/dialect/group.h"

#define EACH_ROW(row, offsets) \
  for (u32 row = (offsets)[item] + member; (row) < (offsets)[item + 1]; (row) += members)

// Counts are by kind and then by event.
FUNCTION void add_count(GLOBAL u32 *counts, u32 kind, u32 event, u32 events, u32 count) {
  if (count) group_add_u32(&counts[kind * events + event], count);
}

FUNCTION void set_bit(GLOBAL u32 *bitmap, u32 place) {
  group_or_u32(&bitmap[place / 32], 1u << place % 32);
}

typedef struct event_map {
  const GLOBAL ecal_geometry *geometry;
  const GLOBAL u32 *cells;
  const GLOBAL f32 *digi_energy;
  const GLOBAL f32 *new_energy;  // by crystal, and defined only where there is a new hit
} event_map;

FUNCTION bool is_reconstructed(u32 cell) {
  return cell < ECAL_NEW_HIT;
}

FUNCTION bool is_new(u32 cell) {
  return cell >= ECAL_NEW_HIT && cell != ECAL_NO_ROW;
}

// 0 without a hit.
FUNCTION f32 energy_at(const event_map *map, u32 crystal) {
  u32 cell = map->cells[crystal];
  if (is_reconstructed(cell)) return map->digi_energy[cell];
  return is_new(cell) ? map->new_energy[crystal] : 0.0f;
}
