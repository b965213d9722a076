// Collects each event's hits by rising id, and flags the spikes among them.
#include "backends/ecal/event_map.h"
#include "backends/ecal/fit.h"
#include "backends/ecal/options.h"
#include "device/dialect/math.h"
#include "device/dialect/rows.h"

// Without readout flags, a unit that has any digi counts as read out in full.
GROUP_KERNEL(ecal_mark_hits, IN(i32, crystals), IN(u32, offsets), IN(u8, outcomes), IN(u32, flags),
             VALUE(u32, events), VALUE(u32, has_readout_flags), IN(ecal_geometry, geometry),
             OUT(ecal_rows, rows), OUT(ecal_marks, marks), OUT(u32, counts)) {
  u32 zero_width = 0, not_factored = 0, excluded = 0;
  EACH_ROW(digi, offsets) {
    i32 crystal = crystals[digi];
    if (crystal < 0) continue;
    zero_width += outcomes[digi] == ECAL_OUTCOME_ZERO_WIDTH;
    not_factored += outcomes[digi] == ECAL_OUTCOME_NOT_FACTORED;
    if (!has_readout_flags)
      group_or_u32(&marks[item].units[geometry->unit_of[crystal]], ECAL_UNIT_FULL);
    if (flags[digi] & ECAL_NO_HIT) {
      rows[item].cell[crystal] = ECAL_NO_ROW;
      excluded++;
    } else {
      set_bit(marks[item].hits, geometry->rank[crystal]);
    }
  }
  add_count(counts, ECAL_COUNT_ZERO_WIDTH, item, events, zero_width);
  add_count(counts, ECAL_COUNT_NOT_FACTORED, item, events, not_factored);
  add_count(counts, ECAL_COUNT_EXCLUDED, item, events, excluded);
}

FUNCTION u32 count_hits(const GLOBAL ecal_marks *marks, group_run words) {
  u32 count = 0;
  for (u32 word = words.first; word < words.end; word++) count += count_bits(marks->hits[word]);
  return count;
}

GROUP_KERNEL(ecal_count_hits, IN(ecal_marks, marks), OUT(u32, sizes), SHARED(u32, sums)) {
  u32 total, own = count_hits(marks + item, group_run_of(0, ECAL_BITMAP_WORDS, member, members));
  group_offset(own, sums, member, members, &total);
  if (member == 0) sizes[item] = total;
}

typedef struct cleaning {
  event_map map;
  const GLOBAL u32 *digi_flags;
  ecal_cleaning_options options;
} cleaning;

// 0 for a hit at the level of the noise, or where there is no crystal.
FUNCTION f32 energy_above_noise(const cleaning *self, i32 crystal) {
  if (crystal < 0) return 0.0f;
  f32 energy = energy_at(&self->map, (u32)crystal);
  return energy >= (ecal_part_of((u32)crystal) ? 0.30f : 0.08f) ? energy : 0.0f;
}

FUNCTION f32 sum_of_sides(const cleaning *self, u32 crystal) {
  f32 sum = 0.0f;
  for (u32 side = 0; side < ECAL_SIDES; side++) {
    i32 neighbour = self->map.geometry->neighbour[crystal][side];
    f32 energy = energy_above_noise(self, neighbour);
    if (energy == 0.0f) continue;
    u32 cell = self->map.cells[neighbour];
    bool is_late = is_reconstructed(cell) && self->digi_flags[cell] & ECAL_HIT_OUT_OF_TIME;
    if (!is_late || ecal_part_of(crystal) || energy <= self->options.out_of_time_energy)
      sum += energy;
  }
  return sum;
}

// The energy around a crystal and its highest neighbour, over that in the two.
FUNCTION f32 share_around_pair(const cleaning *self, u32 crystal, f32 energy, f32 sides) {
  i32 partner = -1;
  f32 highest = 0.0f;
  for (u32 side = 0; side < ECAL_SIDES; side++) {
    i32 neighbour = self->map.geometry->neighbour[crystal][side];
    f32 own = energy_above_noise(self, neighbour);
    partner = own > highest ? neighbour : partner;
    highest = max_f32(own, highest);
  }
  if (partner >= 0) sides += sum_of_sides(self, (u32)partner);
  return sides / (energy + highest) - 1.0f;
}

#define LEAST_BARREL_SPIKE 4.0f

// A shower spreads over several crystals; a particle that strikes a photodiode does not.
FUNCTION u32 spike_flag(const cleaning *self, u32 crystal, f32 energy) {
  const ecal_cleaning_options *options = &self->options;
  u32 part = ecal_part_of(crystal);
  bool near_crack = self->map.geometry->near_crack[crystal];
  f32 least = part ? 15.0f : LEAST_BARREL_SPIKE;
  if (energy < (near_crack ? least * options->crack_energy_factor : least)) return 0;
  f32 sides = sum_of_sides(self, crystal);
  f32 limit = options->slope[part] * log10_f32(energy) + options->intercept[part];
  if (sides / energy < (near_crack ? limit / options->crack_divisor : limit)) return ECAL_HIT_WEIRD;
  if (part == CONCH_ECAL_ENDCAP || energy < (near_crack ? 20.0f : 10.0f)) return 0;
  bool is_double =
      share_around_pair(self, crystal, energy, sides) < (near_crack ? 0.04f / 3 : 0.04f);
  return is_double ? ECAL_HIT_DI_WEIRD : 0;
}

// Hits are too sparse for a processor to foresee what they read.
FUNCTION void prefetch_word(const event_map *map, u32 word) {
  enum { AHEAD = 8 };
  if (!ON_CPU || word + 2 * AHEAD + 1 >= ECAL_BITMAP_WORDS) return;
  const GLOBAL u32 *ranks = map->geometry->rank + (word + AHEAD) * 32;
  prefetch_floats((const GLOBAL f32 *)ranks + AHEAD * 32, 32);
  prefetch_floats((const GLOBAL f32 *)map->geometry->id_of_rank + (word + AHEAD) * 32, 32);
  prefetch_floats((const GLOBAL f32 *)map->cells + *ranks, 32);
}

// What CMS leaves in the packed word of a dead hit, and of one recovered from its neighbours.
enum { EXTRA_OF_DEAD = 10 };

GROUP_KERNEL(ecal_write_hits, IN(ecal_rows, rows), IN(ecal_marks, marks), IN(f32, new_energies),
             IN(f32, digi_energies), IN(f32, digi_times), IN(u32, digi_flags), IN(u32, digi_extras),
             IN(ecal_geometry, geometry), VALUE(ecal_cleaning_options, options), IN(u32, offsets),
             OUT(u32, ids), OUT(f32, energies), OUT(f32, times), OUT(u32, all_flags),
             OUT(u32, extras), SHARED(u32, sums)) {
  cleaning self = {
      {geometry, rows[item].cell, digi_energies, new_energies + (u64)item * CONCH_ECAL_CRYSTALS},
      digi_flags,
      options};
  group_run words = group_run_of(0, ECAL_BITMAP_WORDS, member, members);
  u32 hit = offsets[item];
#if !ON_CPU
  u32 total;
  hit += group_offset(count_hits(marks + item, words), sums, member, members, &total);
#endif
  (void)sums;
  for (u32 word = words.first; word < words.end; word++) {
    prefetch_word(&self.map, word);
    for (u32 bits = marks[item].hits[word]; bits; bits &= bits - 1, hit++) {
      u32 rank = word * 32 + lowest_bit(bits), crystal = geometry->rank[rank];
      u32 cell = self.map.cells[crystal];
      bool has_digi = is_reconstructed(cell);
      u32 flags = has_digi ? digi_flags[cell] : cell & ~ECAL_NEW_HIT;
      f32 energy = energy_at(&self.map, crystal);
      if (options.enabled && energy >= LEAST_BARREL_SPIKE) {
        u32 spike = spike_flag(&self, crystal, energy);
        if (spike) flags = (flags & ~ECAL_HIT_GOOD) | spike;
      }
      ids[hit] = geometry->id_of_rank[rank];
      energies[hit] = abs_f32(energy) <= INFINITY_F32 ? energy : NAN_F32;
      times[hit] = has_digi ? digi_times[cell] : 0.0f;
      all_flags[hit] = flags;
      extras[hit] = has_digi                           ? digi_extras[cell]
                    : flags & ECAL_HIT_TOWER_RECOVERED ? 0
                                                       : EXTRA_OF_DEAD;
    }
  }
}
