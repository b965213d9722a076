// Doublets: pairs of hits in two layers that could lie on a track from the beam.
//
// Each layer's hits are sorted into bins of azimuth, so an inner hit's candidates in an outer layer
// are consecutive, and the lanes of a vector try several of them at once.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/append.h"
#include "device/dialect/group.h"

// The order within a bin is left to chance.
GROUP_KERNEL(sort_hits_by_phi, IN(u32, layer_starts), IN(u16, iphi), IN(f32, r), IN(f32, z),
             IN(i16, size_y), OUT(u32, regions), OUT(u32, tables), OUT(f32, sorted_phi),
             OUT(f32, sorted_r), OUT(f32, sorted_z), OUT(f32, sorted_size), OUT(u32, sorted_hit),
             SHARED(u32, bins), SHARED(u32, sums)) {
  u32 event = item / CONCH_PIXEL_LAYERS, layer = item % CONCH_PIXEL_LAYERS;
  u32 first = layer_starts[item + event], count = layer_starts[item + event + 1] - first;
  EACH_SHARE(bin, CONCH_PHI_BINS) bins[bin] = 0;
  GROUP_BARRIER();
  EACH_SHARE(i, count) {
    regions[first + i] = 16 * event + layer;
    group_add_u32(&bins[iphi[first + i] / CONCH_PHI_BIN_WIDTH], 1);
  }
  GROUP_BARRIER();

  GLOBAL u32 *table = tables + (u64)item * CONCH_PHI_TABLE;
  group_run run = group_run_of(0, CONCH_PHI_BINS, member, members);
  u32 own = 0, total;
  for (u32 bin = run.first; bin < run.end; bin++) own += bins[bin];
  u32 start = 2 * first + group_offset(own, sums, member, members, &total);
  for (u32 bin = run.first; bin < run.end; bin++) {
    u32 size = bins[bin];
    bins[bin] = table[bin] = start;
    if (CONCH_PHI_BINS + bin < CONCH_PHI_TABLE) table[CONCH_PHI_BINS + bin] = start + count;
    start += size;
  }
  GROUP_BARRIER();

  EACH_SHARE(i, count) {
    u32 hit = first + i, place = group_add_u32(&bins[iphi[hit] / CONCH_PHI_BIN_WIDTH], 1);
    sorted_phi[place] = iphi[hit];
    sorted_phi[place + count] = iphi[hit] + 65536;
    sorted_r[place] = sorted_r[place + count] = r[hit];
    sorted_z[place] = sorted_z[place + count] = z[hit];
    sorted_size[place] = sorted_size[place + count] = size_y[hit];
    sorted_hit[place] = sorted_hit[place + count] = hit;
  }
}

// The sorted hits that an inner hit is tried with, and its own azimuth on their scale.
typedef struct window {
  u32 first, end, phi;
} window;

FUNCTION bool pair_takes(const GLOBAL conch_pair_cuts *pair, f32 z) {
  return (z >= pair->min_z) & (z <= pair->max_z);
}

FUNCTION window window_of(const GLOBAL u32 *tables, u32 region, const GLOBAL conch_pair_cuts *pair,
                          u32 iphi) {
  u32 layer = event_of_region(region) * CONCH_PIXEL_LAYERS + pair->outer_layer;
  const GLOBAL u32 *table = tables + (u64)layer * CONCH_PHI_TABLE;
  u32 lowest = (iphi - pair->max_dphi) & 0xffff;
  window found;
  found.first = table[lowest / CONCH_PHI_BIN_WIDTH];
  found.end = table[(lowest + 2 * pair->max_dphi) / CONCH_PHI_BIN_WIDTH + 1];
  found.phi = lowest + pair->max_dphi;
  return found;
}

KERNEL(count_candidates, IN(conch_tracking_settings, cuts), IN(u32, regions), IN(u16, iphi),
       IN(f32, z), IN(u32, tables), OUT(u32, sizes)) {
  EACH_ITEM(hit) {
    u32 region = regions[hit], size = 0;
    if (region != CONCH_NO_REGION) {
      const GLOBAL conch_layer_cuts *layer = &cuts->layers[layer_of_region(region)];
      for (u32 p = 0; p < layer->pair_count; p++) {
        window tried = window_of(tables, region, &layer->pairs[p], iphi[hit]);
        size += (tried.end - tried.first) * pair_takes(&layer->pairs[p], z[hit]);
      }
    }
    sizes[hit] = size;
  }
}

typedef struct sorted_hits {
  const GLOBAL f32 *phi, *r, *z, *size;
  const GLOBAL u32 *hit;
} sorted_hits;

// An inner hit. A cluster's length must lie between `least` and `most`: towards a barrel the outer
// hit's, and towards a disk the one that the doublet's slope predicts.
typedef struct inner_hit {
  f32 r, z, least, most;
} inner_hit;

// Points back to the beam within `doublet_max_z0`, and bends less than `doublet_min_pt` allows.
FUNCTION mask32 comes_from_beam(const GLOBAL conch_tracking_settings *cuts,
                                const GLOBAL conch_pair_cuts *pair, inner_hit inner, vf32 r, vf32 z,
                                vf32 steps) {
  vf32 dr = r - inner.r, dphi = steps * (f32)(3.14159265358979323846 / 32768);
  return (steps <= (f32)pair->max_dphi) & (dr >= 0.0f) & (dr <= pair->max_dr) &
         (abs_vf32(inner.z * r - inner.r * z) <= cuts->doublet_max_z0 * dr) &
         (dphi * dphi * (cuts->least_diameter2 - inner.r * r) <= dr * dr);
}

typedef enum size_cut { NO_SIZE_CUT, SIZE_LIKE_OUTER, SIZE_LIKE_SLOPE } size_cut;

typedef struct doublet_list {
  GLOBAL u32 *outer, *dr, *dz;  // the last two hold floats
  bool writes;
} doublet_list;

// Appends the doublets of `inner` in a window at `to`, and returns their end.
FUNCTION u32 scan_window(const GLOBAL conch_tracking_settings *cuts,
                         const GLOBAL conch_pair_cuts *pair, size_cut cut, inner_hit inner,
                         sorted_hits outer, window tried, doublet_list list, u32 to) {
  for (u32 i = tried.first; i < tried.end; i += LANES) {
    vf32 r = load_vf32(outer.r + i, LANES), z = load_vf32(outer.z + i, LANES);
    vf32 steps = abs_vf32(load_vf32(outer.phi + i, LANES) - (f32)tried.phi);
    vf32 dr = r - inner.r, dz = z - inner.z;
    mask32 passes = comes_from_beam(cuts, pair, inner, r, z, steps);
    if (cut == SIZE_LIKE_OUTER) {
      vf32 size = load_vf32(outer.size + i, LANES);
      passes &= (size <= 0.0f) | ((size >= inner.least) & (size <= inner.most));
    } else if (cut == SIZE_LIKE_SLOPE) {
      vf32 size_by_dr = cuts->doublet_size_per_slope * abs_vf32(dz);
      passes &= (size_by_dr >= inner.least * dr) & (size_by_dr < inner.most * dr);
    }
    u32 chosen = lane_bits_32(passes) & first_lanes(tried.end - i);
    if (list.writes) {
      append_vu32(list.outer + to, chosen, load_vu32(outer.hit + i, LANES));
      append_vu32(list.dr + to, chosen, bits_of_vf32(dr));
      append_vu32(list.dz + to, chosen, bits_of_vf32(dz));
    }
    to += count_lanes(chosen);
  }
  return to;
}

// The length of an inner cluster, or 0 if it tells nothing.
FUNCTION i32 usable_size(const GLOBAL conch_tracking_settings *cuts, u32 layer, u32 module,
                         i32 size) {
  bool odd_ladder = layer == 0 && module / CONCH_PIXEL_LADDER_MODULES % 2;
  if (!cuts->doublet_size_cuts || layer >= CONCH_PIXEL_BARREL_LAYERS) return 0;
  return size < 0 || (odd_ladder && !cuts->ideal_conditions) ? 0 : size;
}

FUNCTION u32 scan_pair(const GLOBAL conch_tracking_settings *cuts,
                       const GLOBAL conch_pair_cuts *pair, u32 layer, i32 size, inner_hit inner,
                       sorted_hits outer, window tried, doublet_list list, u32 to) {
  if (!size) return scan_window(cuts, pair, NO_SIZE_CUT, inner, outer, tried, list, to);
  if (pair->outer_layer < CONCH_PIXEL_BARREL_LAYERS) {
    inner.least = (f32)(size - cuts->doublet_max_size_change[layer]);
    inner.most = (f32)(size + cuts->doublet_max_size_change[layer]);
    return scan_window(cuts, pair, SIZE_LIKE_OUTER, inner, outer, tried, list, to);
  }
  if (size < cuts->doublet_min_size[layer]) return to;
  // The prediction is rounded to a whole size.
  inner.least = (f32)(size - cuts->doublet_max_size_error) - 0.5f;
  inner.most = (f32)(size + cuts->doublet_max_size_error) + 0.5f;
  return scan_window(cuts, pair, SIZE_LIKE_SLOPE, inner, outer, tried, list, to);
}

// Unless it is `placing` them, the CPU writes the doublets from the start of their room, and starts
// there again rather than leave it.
KERNEL(find_doublets, IN(conch_tracking_settings, cuts), VALUE(u32, placing), VALUE(u32, room),
       IN(u32, firsts), IN(u32, regions), IN(u16, iphi), IN(f32, r), IN(f32, z), IN(i16, size_y),
       IN(u16, modules), IN(u32, tables), IN(f32, sorted_phi), IN(f32, sorted_r), IN(f32, sorted_z),
       IN(f32, sorted_size), IN(u32, sorted_hit), OUT(u32, outer_hits), OUT(u32, dr), OUT(u32, dz),
       OUT(u32, sizes)) {
  sorted_hits outer = {sorted_phi, sorted_r, sorted_z, sorted_size, sorted_hit};
  doublet_list list = {outer_hits, dr, dz, ON_CPU || placing};
  u32 to = placing ? firsts[first_item] : 0;
  EACH_ITEM(hit) {
    u32 most = firsts[hit + 1] - firsts[hit];
    if (to + most > room) to = 0;
    u32 start = to;
    if (most) {
      u32 region = regions[hit], layer = layer_of_region(region);
      i32 size = usable_size(cuts, layer, modules[hit], size_y[hit]);
      inner_hit inner = {r[hit], z[hit], 0, 0};
      for (u32 p = 0; p < cuts->layers[layer].pair_count; p++) {
        const GLOBAL conch_pair_cuts *pair = &cuts->layers[layer].pairs[p];
        if (!pair_takes(pair, inner.z)) continue;
        window tried = window_of(tables, region, pair, iphi[hit]);
        to = scan_pair(cuts, pair, layer, size, inner, outer, tried, list, to);
      }
    }
    sizes[hit] = to - start;
  }
}

KERNEL(copy_doublets, IN(u32, firsts), IN(u32, outer_hits), OUT(u32, inner), OUT(u32, outer)) {
  EACH_ITEM(hit) {
    for (u32 doublet = firsts[hit]; doublet < firsts[hit + 1]; doublet++) {
      inner[doublet] = hit;
      outer[doublet] = outer_hits[doublet];
    }
  }
}

// A key is the event and pair, above the inner hit.
KERNEL(key_doublets, IN(conch_tracking_settings, cuts), IN(u32, regions), IN(u32, inner),
       IN(u32, outer), OUT(u64, keys)) {
  EACH_ITEM(doublet) {
    u32 from = regions[inner[doublet]], to = regions[outer[doublet]];
    u64 pair = event_of_region(from) * CONCH_LAYER_PAIRS + pair_between(cuts, from, to);
    keys[doublet] = pair << 32 | inner[doublet];
  }
}

KERNEL(give_doublets, IN(u64, keys), IN(u32, outer), IN(u32, hit_starts), OUT(u32, hits),
       OUT(u8, pairs)) {
  EACH_ITEM(row) {
    u32 pair = (u32)(keys[row] >> 32), first_hit = hit_starts[pair / CONCH_LAYER_PAIRS];
    hits[2 * row] = (u32)keys[row] - first_hit;
    hits[2 * row + 1] = outer[row] - first_hit;
    pairs[row] = (u8)(pair % CONCH_LAYER_PAIRS);
  }
}
