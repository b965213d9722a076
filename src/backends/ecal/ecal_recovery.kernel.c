// Dead channels: finds them in the units that were read out in full, and gives them new hits.
// Each item is an event.
#include "backends/ecal/event_map.h"
#include "backends/ecal/options.h"
#include "device/dialect/math.h"

// Of the rows that name the same unit or tower, the first counts.
GROUP_KERNEL(ecal_read_units, IN(u32, readout_ids), IN(u8, readout_flags), IN(u32, readout_offsets),
             IN(u32, error_ids), IN(u32, error_offsets), IN(u32, primitive_ids),
             IN(u32, primitive_offsets), VALUE(u32, events), IN(ecal_geometry, geometry),
             OUT(ecal_rows, all_rows), OUT(ecal_marks, all_marks), OUT(u32, counts)) {
  GLOBAL ecal_rows *rows = all_rows + item;
  GLOBAL ecal_marks *marks = all_marks + item;
  u32 ignored = 0;
  EACH_ROW(row, readout_offsets) {
    i32 unit = ecal_find_unit(geometry, readout_ids[row]);
    if (unit >= 0) group_min_u32(&rows->readout[unit], row);
  }
  EACH_ROW(row, primitive_offsets) {
    i32 tower = ecal_find_tower(geometry, primitive_ids[row]);
    if (tower >= 0) group_min_u32(&rows->primitive[tower], row);
  }
  EACH_ROW(row, error_offsets) {
    u32 id = error_ids[row];
    i32 crystal = ecal_find_crystal(geometry, id), unit = ecal_find_unit(geometry, id);
    if (crystal >= 0) {
      set_bit(marks->errors, (u32)crystal);
      group_or_u32(&marks->units[geometry->unit_of[crystal]], ECAL_UNIT_CRYSTAL_ERROR);
    }
    if (unit >= 0) group_or_u32(&marks->units[unit], ECAL_UNIT_ERROR);
    ignored += crystal < 0 && unit < 0;
  }
  GROUP_BARRIER();
  EACH_ROW(row, readout_offsets) {
    i32 unit = ecal_find_unit(geometry, readout_ids[row]);
    if (unit < 0 || rows->readout[unit] != row) {
      ignored++;
    } else if ((readout_flags[row] & ~CONCH_ECAL_FORCED_READOUT) == CONCH_ECAL_FULL_READOUT) {
      marks->units[unit] |= ECAL_UNIT_FULL;
    }
  }
  EACH_ROW(row, primitive_offsets) {
    i32 tower = ecal_find_tower(geometry, primitive_ids[row]);
    ignored += tower < 0 || rows->primitive[tower] != row;
  }
  add_count(counts, ECAL_COUNT_IGNORED_ROWS, item, events, ignored);
}

// Marks a unit whose board is to be removed or recovered.
enum { UNIT_DEAD_FE = ECAL_UNIT_CRYSTAL_ERROR << 1 };

typedef struct recovery {
  event_map map;
  GLOBAL ecal_rows *rows;
  GLOBAL ecal_marks *marks;
  GLOBAL f32 *new_energy;
  const GLOBAL u16 *status, *primitives;
  const GLOBAL ecal_tp_tables *tables;
  const GLOBAL f32 *saturation;
} recovery;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `crystal`
#define EACH_CRYSTAL_OF(group, index, crystal)                        \
  for (u32 at_ = self->map.geometry->group##_start[index], crystal;   \
       at_ < self->map.geometry->group##_start[(index) + 1] &&        \
       ((crystal) = self->map.geometry->group##_crystals[at_], true); \
       at_++)
// NOLINTEND(bugprone-macro-parentheses)

// The first new hit of a crystal stands.
FUNCTION void add_hit(const recovery *self, u32 crystal, f32 energy, u32 flags) {
  if (is_new(self->rows->cell[crystal])) return;
  self->rows->cell[crystal] = ECAL_NEW_HIT | flags;
  self->new_energy[crystal] = energy;
  set_bit(self->marks->hits, self->map.geometry->rank[crystal]);
}

// A crystal that may be recovered is flagged so for now, without an energy.
FUNCTION void treat_crystals(const recovery *self, const ecal_recovery_options *options, u32 unit) {
  u32 part = unit >= CONCH_ECAL_BARREL_UNITS;
  bool has_error = self->marks->units[unit] & ECAL_UNIT_ERROR, board_is_dead = has_error;
  EACH_CRYSTAL_OF(unit, unit, crystal) {
    u32 code = self->status[crystal] & CONCH_ECAL_STATUS_CODE_MASK;
    board_is_dead |= code == CONCH_ECAL_STATUS_DEAD_FE || code == CONCH_ECAL_STATUS_NO_DATA;
    bool is_dead = code >= CONCH_ECAL_STATUS_STUCK_AT_GAIN_0 && code <= CONCH_ECAL_STATUS_DEAD_VFE;
    if (!is_dead && !has_error && !(self->marks->errors[crystal / 32] >> crystal % 32 & 1))
      continue;
    if (code == CONCH_ECAL_STATUS_DEAD_VFE) {
      if (options->vfe[part] ? part == CONCH_ECAL_BARREL : options->kill != 0)
        add_hit(self, crystal, 0.0f, ECAL_HIT_DEAD);
    } else if (options->single[part] && part == CONCH_ECAL_BARREL) {
      add_hit(self, crystal, 0.0f, ECAL_HIT_NEIGHBOURS_RECOVERED);
    } else if (options->single[part] || options->kill) {
      add_hit(self, crystal, 0.0f, ECAL_HIT_DEAD);
    }
  }
  if (board_is_dead) self->marks->units[unit] |= UNIT_DEAD_FE;
}

// Whether all the surrounding crystals have a reconstructed hit of enough energy.
FUNCTION bool is_surrounded(const event_map *map, f32 threshold, ecal_single *single) {
  u32 count = 0;
  for (u32 x = 0; x < 3; x++) {
    i32 middle = x == 1 ? (i32)single->crystal
                        : map->geometry->neighbour[single->crystal][x ? ECAL_X_UP : ECAL_X_DOWN];
    if (middle < 0) return false;
    for (u32 y = 0; y < 3; y += x == 1 ? 2 : 1) {
      i32 crystal = y == 1 ? middle : map->geometry->neighbour[middle][y ? ECAL_Y_UP : ECAL_Y_DOWN];
      u32 cell = map->cells[crystal];
      if (!is_reconstructed(cell) || !(map->digi_energy[cell] >= threshold)) return false;
      single->around[count++] = map->digi_energy[cell];
    }
  }
  return true;
}

FUNCTION bool awaits_forest(const recovery *self, u32 crystal) {
  return self->rows->cell[crystal] == (ECAL_NEW_HIT | ECAL_HIT_NEIGHBOURS_RECOVERED);
}

// The list's order does not show, since each entry names its crystal.
FUNCTION void list_singles(const recovery *self, f32 threshold, u32 event, u32 unit,
                           GLOBAL ecal_single *singles, GLOBAL u32 *single_count) {
  EACH_CRYSTAL_OF(unit, unit, crystal) {
    ecal_single single = {event, crystal};
    if (awaits_forest(self, crystal) && is_surrounded(&self->map, threshold, &single))
      singles[atomic_add_u32(single_count, 1)] = single;
  }
}

// Until the forest has answered, they are dead.
FUNCTION void give_up_singles(const recovery *self, u32 unit) {
  EACH_CRYSTAL_OF(unit, unit, crystal) {
    if (awaits_forest(self, crystal)) self->rows->cell[crystal] = ECAL_NEW_HIT | ECAL_HIT_DEAD;
  }
}

// It has no data, and gives nothing to the trigger either.
FUNCTION bool is_barred(const recovery *self, u32 crystal) {
  u32 word = self->status[crystal];
  return word == 14 || word == 78 || word == 142;
}

// -1 if the tower has none.
FUNCTION i32 primitive_of(const recovery *self, u32 tower) {
  u32 row = self->rows->primitive[tower];
  return row == ECAL_NO_ROW ? -1 : self->primitives[row];
}

FUNCTION f32 primitive_et(const recovery *self, u32 part, u32 tower, u32 value) {
  return (f32)self->tables->entry[tower][value] * self->saturation[part] / CONCH_ECAL_TP_TABLE_SIZE;
}

FUNCTION void recover_barrel_unit(const recovery *self, u32 unit) {
  const GLOBAL ecal_geometry *geometry = self->map.geometry;
  u32 tower = geometry->tower_of[geometry->unit_crystals[geometry->unit_start[unit]]];
  i32 word = primitive_of(self, tower);
  if (word < 0) return;
  u32 value = word & CONCH_ECAL_TP_ET_MAX, flags = ECAL_HIT_TOWER_RECOVERED;
  if (value == CONCH_ECAL_TP_ET_MAX) flags |= ECAL_HIT_TP_SATURATED;
  if (word & CONCH_ECAL_TP_STRIP_VETO) flags |= ECAL_HIT_L1_SPIKE;
  f32 share = primitive_et(self, CONCH_ECAL_BARREL, tower, value) / CONCH_ECAL_UNIT_CRYSTALS;
  EACH_CRYSTAL_OF(unit, unit, crystal) {
    if (!is_barred(self, crystal))
      add_hit(self, crystal, share * geometry->cosh_eta[crystal], flags);
  }
}

// How much of a tower's Et is in a dead supercrystal. A saturated primitive says too little, so the
// tower's other crystals stand for it.
FUNCTION f32 et_in_unit(const recovery *self, u32 tower, u32 value, u32 unit) {
  u32 all = 0, outside = 0;
  f32 outside_et = 0.0f;
  EACH_CRYSTAL_OF(tower, tower, crystal) {
    if (is_barred(self, crystal)) continue;
    all++;
    if (self->map.geometry->unit_of[crystal] == unit) continue;
    outside++;
    outside_et += energy_at(&self->map, crystal) / self->map.geometry->cosh_eta[crystal];
  }
  u32 ring = tower / CONCH_ECAL_TOWERS_PER_RING % CONCH_ECAL_RINGS + 1;
  f32 width = ring > CONCH_ECAL_NARROW_RINGS ? 2.0f : 1.0f;
  f32 et = width * primitive_et(self, CONCH_ECAL_ENDCAP, tower, value);
  if (value != CONCH_ECAL_TP_ET_MAX) return et - outside_et;
  if (outside) return width * outside_et * ((f32)(all - outside) / (f32)outside);
  return et / cosh_f32((f32)ring);  // as in CMS, which takes the ring's number for its eta
}

// A crystal whose tower saw nothing takes no share.
FUNCTION bool takes_share(const recovery *self, u32 crystal) {
  i32 word = primitive_of(self, self->map.geometry->tower_of[crystal]);
  return !is_barred(self, crystal) && (word < 0 || (word & CONCH_ECAL_TP_ET_MAX));
}

FUNCTION void recover_endcap_unit(const recovery *self, u32 unit) {
  u32 visited[CONCH_ECAL_UNIT_CRYSTALS], towers = 0, sharers = 0, flags = ECAL_HIT_TOWER_RECOVERED;
  f32 total = 0.0f;
  EACH_CRYSTAL_OF(unit, unit, crystal) {
    if (!takes_share(self, crystal)) continue;
    sharers++;
    u32 tower = self->map.geometry->tower_of[crystal], seen = 0;
    while (seen < towers && visited[seen] != tower) seen++;
    if (seen < towers || primitive_of(self, tower) < 0) continue;
    visited[towers++] = tower;
    u32 value = primitive_of(self, tower) & CONCH_ECAL_TP_ET_MAX;
    if (value == CONCH_ECAL_TP_ET_MAX) flags |= ECAL_HIT_TP_SATURATED;
    total += et_in_unit(self, tower, value, unit);
  }
  EACH_CRYSTAL_OF(unit, unit, crystal) {
    if (takes_share(self, crystal))
      add_hit(self, crystal, total * self->map.geometry->cosh_eta[crystal] / (f32)sharers, flags);
  }
}

FUNCTION void treat_board(const recovery *self, const ecal_recovery_options *options, u32 unit) {
  if (!(self->marks->units[unit] & UNIT_DEAD_FE)) return;
  u32 part = unit >= CONCH_ECAL_BARREL_UNITS;
  if (options->fe[part] && part == CONCH_ECAL_BARREL) {
    recover_barrel_unit(self, unit);
  } else if (options->fe[part]) {
    recover_endcap_unit(self, unit);
  } else if (options->kill) {
    EACH_CRYSTAL_OF(unit, unit, crystal) add_hit(self, crystal, 0.0f, ECAL_HIT_DEAD);
  }
}

FUNCTION bool has_candidates(const GLOBAL ecal_channel_status *status,
                             const GLOBAL ecal_marks *marks, u32 unit) {
  u32 mark = marks->units[unit];
  return (mark & ECAL_UNIT_FULL) & ((mark > ECAL_UNIT_FULL) | status->has_dead[unit]);
}

GROUP_KERNEL(ecal_recover, IN(f32, energies), IN(u16, primitives), IN(ecal_geometry, geometry),
             IN(ecal_channel_status, status), IN(ecal_tp_tables, tables), IN(f32, saturation),
             VALUE(ecal_recovery_options, options), OUT(ecal_rows, rows), OUT(ecal_marks, marks),
             OUT(f32, new_energies), OUT(ecal_single, singles), OUT(u32, single_count)) {
  GLOBAL f32 *new_energy = new_energies + (u64)item * CONCH_ECAL_CRYSTALS;
  recovery self = {{geometry, rows[item].cell, energies, new_energy},
                   rows + item,
                   marks + item,
                   new_energy,
                   status->word,
                   primitives,
                   tables,
                   saturation};
  EACH_SHARE(unit, CONCH_ECAL_UNITS) {
    if (has_candidates(status, self.marks, unit)) treat_crystals(&self, &options, unit);
  }
  GROUP_BARRIER();
  u32 units_with_singles = options.single[CONCH_ECAL_BARREL] ? CONCH_ECAL_BARREL_UNITS : 0;
  EACH_SHARE(unit, units_with_singles) {
    if (has_candidates(status, self.marks, unit))
      list_singles(&self, options.single_threshold, item, unit, singles, single_count);
  }
  GROUP_BARRIER();
  EACH_SHARE(unit, units_with_singles) {
    if (has_candidates(status, self.marks, unit)) give_up_singles(&self, unit);
  }
  EACH_SHARE(unit, CONCH_ECAL_BARREL_UNITS) treat_board(&self, &options, unit);
  // Supercrystals share towers, and each sees the hits of those before it in its endcap.
  u32 side_units = CONCH_ECAL_ENDCAP_UNITS / 2;
  EACH_SHARE(side, 2) {
    for (u32 i = 0; i < side_units; i++)
      treat_board(&self, &options, CONCH_ECAL_BARREL_UNITS + side * side_units + i);
  }
}

KERNEL(ecal_adopt_singles, IN(ecal_single, singles), OUT(ecal_rows, rows), OUT(f32, new_energies)) {
  EACH_ITEM(i) {
    u32 event = singles[i].event, crystal = singles[i].crystal;
    if (singles[i].energy == 0.0f) continue;
    rows[event].cell[crystal] = ECAL_NEW_HIT | ECAL_HIT_NEIGHBOURS_RECOVERED;
    new_energies[(u64)event * CONCH_ECAL_CRYSTALS + crystal] = singles[i].energy;
  }
}
