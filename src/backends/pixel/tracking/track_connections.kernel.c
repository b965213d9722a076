// Connections: two doublets that share their middle hit and could be one track.
//
// A doublet is tried with all those that leave its outer hit, which are consecutive. Few line up
// with it in r and z, and only those alignments get the dearer test of their circle.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/append.h"
#include "device/dialect/kernel.h"

// A doublet, and those that could follow it.
typedef struct junction {
  u32 first, end;
  f32 dr, dz, max_kink2;
} junction;

FUNCTION junction junction_of(const GLOBAL conch_tracking_settings *cuts, const GLOBAL u32 *regions,
                              const GLOBAL u32 *doublet_firsts, u32 middle, f32 dr, f32 dz) {
  bool in_disk = layer_of_region(regions[middle]) >= CONCH_PIXEL_BARREL_LAYERS;
  junction at = {doublet_firsts[middle], doublet_firsts[middle + 1], dr, dz,
                 cuts->max_kink2[in_disk]};
  return at;
}

// A bit for each doublet from `next` on that lines up. The triangle of the three hits is held to
// |2 area| pT <= theta length dr, here in squares, which spares the root.
FUNCTION u32 aligned_lanes(junction at, const GLOBAL f32 *dr, const GLOBAL f32 *dz, u32 next) {
  vf32 next_dr = load_vf32(dr + next, LANES), next_dz = load_vf32(dz + next, LANES);
  vf32 twice_area = at.dz * next_dr - at.dr * next_dz;
  vf32 whole_dr = at.dr + next_dr, whole_dz = at.dz + next_dz, dr2 = whole_dr * whole_dr;
  mask32 aligned = twice_area * twice_area <= (at.max_kink2 * dr2) * (dr2 + whole_dz * whole_dz);
  return lane_bits_32(aligned) & first_lanes(at.end - next);
}

KERNEL(count_alignments, IN(conch_tracking_settings, cuts), IN(u32, regions),
       IN(u32, doublet_firsts), IN(u32, outer), IN(f32, dr), IN(f32, dz), OUT(u32, sizes)) {
  EACH_ITEM(doublet) {
    junction at =
        junction_of(cuts, regions, doublet_firsts, outer[doublet], dr[doublet], dz[doublet]);
    u32 size = 0;
    for (u32 next = at.first; next < at.end; next += LANES)
      size += count_bits(aligned_lanes(at, dr, dz, next));
    sizes[doublet] = size;
  }
}

KERNEL(write_alignments, IN(conch_tracking_settings, cuts), IN(u32, regions),
       IN(u32, doublet_firsts), IN(u32, outer), IN(f32, dr), IN(f32, dz), IN(u32, firsts),
       OUT(u32, first_doublets), OUT(u32, second_doublets)) {
  EACH_ITEM(doublet) {
    u32 to = firsts[doublet], end = firsts[doublet + 1];
    if (to == end) continue;
    junction at =
        junction_of(cuts, regions, doublet_firsts, outer[doublet], dr[doublet], dz[doublet]);
    for (u32 next = at.first; to < end; next += LANES) {
      for (u32 lanes = aligned_lanes(at, dr, dz, next); lanes; lanes &= lanes - 1) {
        first_doublets[to] = doublet;
        second_doublets[to++] = next + lowest_bit(lanes);
      }
    }
  }
}

// The circle through the three hits must bend little enough and pass near the beam. With its centre
// at P + N / c, where P is the middle hit, it misses the beam by ||c P + N| - |N|| / |c|. That is
// written as a quotient, so that it stays exact as the track gets straight.
KERNEL(try_circles, IN(conch_tracking_settings, cuts), IN(u32, regions), IN(f32, x), IN(f32, y),
       IN(u32, inner), IN(u32, outer), IN(u32, first_doublets), IN(u32, second_doublets),
       OUT(i32, connected)) {
  EACH_VECTOR(i, live) {
    vu32 first = load_vu32(first_doublets + i, live);
    vu32 start = gather_vu32(inner, first), middle = gather_vu32(outer, first);
    vu32 end = gather_vu32(outer, load_vu32(second_doublets + i, live));
    vf32 px = gather_vf32(x, middle), py = gather_vf32(y, middle);
    vf32 ax = gather_vf32(x, start) - px, ay = gather_vf32(y, start) - py;
    vf32 bx = gather_vf32(x, end) - px, by = gather_vf32(y, end) - py;
    vf32 a2 = ax * ax + ay * ay, b2 = bx * bx + by * by, c = 2.0f * (ax * by - ay * bx);
    vf32 nx = a2 * by - b2 * ay, ny = b2 * ax - a2 * bx, n = sqrt_vf32(nx * nx + ny * ny);
    vf32 mx = c * px + nx, my = c * py + ny, m = sqrt_vf32(mx * mx + my * my);
    vf32 max_dca = select_vf32((gather_vu32(regions, start) & 15) == 0,
                               splat_vf32(cuts->connection_max_dca[0]),
                               splat_vf32(cuts->connection_max_dca[1]));
    // As in CMS, the curvature has its sign, so its limit binds only positive tracks.
    mask32 passes = (c <= cuts->connection_max_curvature * n) &
                    (abs_vf32(px * (mx + nx) + py * (my + ny)) < max_dca * (m + n));
    store_vi32(connected + i, live, passes & 1);
  }
}

KERNEL(mark_joined_doublets, IN(u32, first_doublets), IN(u32, second_doublets), IN(u32, connected),
       OUT(u8, joined)) {
  EACH_ITEM(i) {
    if (!connected[i]) continue;
    joined[first_doublets[i]] = 1;
    joined[second_doublets[i]] = 1;
  }
}

// The fishbone. Where modules overlap, a track leaves two hits in a layer. Of two joined doublets
// that end in one hit, come from different modules and point the same way, the longer dies. A hit's
// bones lie in any order, since each is compared with all the others, dead or alive.

KERNEL(count_bones, IN(u32, joined), IN(u32, joined_count), IN(u32, outer), OUT(u32, sizes),
       OUT(u32, ranks)) {
  end_item = min_u32(end_item, *joined_count);
  EACH_ITEM(i) ranks[i] = atomic_add_u32(&sizes[outer[joined[i]]], 1);
}

// A bone's key is its doublet, with this bit for a pair that skips a layer. So the keys of one hit
// are in the order of Doublet_hits.
#define JUMPS 0x80000000u

KERNEL(place_bones, IN(conch_tracking_settings, cuts), IN(u32, joined), IN(u32, joined_count),
       IN(u32, ranks), IN(u32, firsts), IN(u32, inner), IN(u32, outer), IN(u32, regions),
       IN(f32, x), IN(f32, y), IN(f32, z), IN(u16, modules), OUT(f32, bone_x), OUT(f32, bone_y),
       OUT(f32, bone_z), OUT(u32, bone_modules), OUT(u32, keys)) {
  end_item = min_u32(end_item, *joined_count);
  EACH_ITEM(i) {
    u32 doublet = joined[i], from = inner[doublet], to = outer[doublet];
    u32 bone = firsts[to] + ranks[i];
    if (bone >= firsts[to + 1]) continue;  // its event went past a limit
    u32 pair = cuts->layers[layer_of_region(regions[from])].pair_to[layer_of_region(regions[to])];
    bone_x[bone] = x[from] - x[to];
    bone_y[bone] = y[from] - y[to];
    bone_z[bone] = z[from] - z[to];
    bone_modules[bone] = modules[from];
    keys[bone] = doublet | (pair >= CONCH_FIRST_JUMPING_PAIR ? JUMPS : 0);
  }
}

KERNEL(compare_bones, IN(conch_tracking_settings, cuts), IN(u32, firsts), VALUE(u32, hit_count),
       IN(u32, outer), IN(f32, x), IN(f32, y), IN(f32, z), IN(u32, modules), IN(u32, keys),
       OUT(u8, alive)) {
  end_item = min_u32(end_item, firsts[hit_count]);
  EACH_ITEM(bone) {
    u32 doublet = keys[bone] & ~JUMPS, hit = outer[doublet], end = firsts[hit + 1], killers = 0;
    f32 length2 = x[bone] * x[bone] + y[bone] * y[bone] + z[bone] * z[bone];
    for (u32 i = firsts[hit]; i < end; i += LANES) {
      vf32 vx = load_vf32(x + i, LANES), vy = load_vf32(y + i, LANES), vz = load_vf32(z + i, LANES);
      vf32 other2 = vx * vx + vy * vy + vz * vz,
           product = vx * x[bone] + vy * y[bone] + vz * z[bone];
      mask32 shorter =
          (other2 < length2) | ((other2 == length2) & (load_vu32(keys + i, LANES) < keys[bone]));
      mask32 kills = shorter & (load_vu32(modules + i, LANES) != modules[bone]) &
                     (product * product >= cuts->fishbone_min_cos2 * (other2 * length2));
      killers |= lane_bits_32(kills) & first_lanes(end - i);
    }
    alive[doublet] = !killers;
  }
}

KERNEL(drop_dead_connections, IN(u32, first_doublets), IN(u32, second_doublets), IN(u8, alive),
       OUT(u32, connected)) {
  EACH_ITEM(i) connected[i] &= alive[first_doublets[i]] & alive[second_doublets[i]];
}

KERNEL(write_connections, IN(u32, first_doublets), IN(u32, second_doublets),
       IN(u32, alignment_firsts), IN(u32, firsts), OUT(conch_connection, connections)) {
  EACH_ITEM(i) {
    if (firsts[i] == firsts[i + 1]) continue;
    u32 second = second_doublets[i];
    conch_connection connection = {{first_doublets[i], second},
                                   firsts[alignment_firsts[second]],
                                   firsts[alignment_firsts[second + 1]]};
    connections[firsts[i]] = connection;
  }
}

KERNEL(give_connections, IN(conch_connection, connections), IN(u32, inner), IN(u32, outer),
       IN(u32, regions), IN(u32, hit_starts), OUT(u32, hits)) {
  EACH_ITEM(i) {
    u32 first = connections[i].doublets[0], second = connections[i].doublets[1];
    u32 first_hit = hit_starts[event_of_region(regions[inner[first]])];
    hits[(u64)3 * i] = inner[first] - first_hit;
    hits[(u64)3 * i + 1] = outer[first] - first_hit;
    hits[(u64)3 * i + 2] = outer[second] - first_hit;
  }
}
