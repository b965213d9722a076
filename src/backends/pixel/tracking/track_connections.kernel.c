// Connections: two doublets that share their middle hit and could be one track.
//
// A doublet is tried with all those that leave its outer hit, which are consecutive. Few line up
// with it in r and z, and only those alignments get the dearer test of their circle. The ones that
// pass are links, and the links that the fishbone spares are the connections.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/append.h"
#include "device/dialect/kernel.h"

// A bit for each doublet from `next` on that lines up with the one before. The triangle of the
// three hits is held to |2 area| pT <= theta length dr, here in squares, which spares the root.
FUNCTION u32 aligned_lanes(f32 own_dr, f32 own_dz, f32 max_kink2, const GLOBAL f32 *next_dr,
                           const GLOBAL f32 *next_dz) {
  vf32 dr = load_vf32(next_dr, LANES), dz = load_vf32(next_dz, LANES);
  vf32 twice_area = own_dz * dr - own_dr * dz;
  vf32 whole_dr = own_dr + dr, whole_dz = own_dz + dz, dr2 = whole_dr * whole_dr;
  return lane_bits_32(twice_area * twice_area <= (max_kink2 * dr2) * (dr2 + whole_dz * whole_dz));
}

// A scan takes this many doublets at a time. Most hits have no more, so its loop is predictable.
#define STRIDE (LANES == 1 ? 1 : CONCH_MOST_LANES)

// Writes as find_doublets does.
KERNEL(find_alignments, IN(conch_tracking_settings, cuts), VALUE(u32, placing), VALUE(u32, room),
       IN(u32, firsts), IN(u32, regions), IN(u32, doublet_firsts), IN(u32, outer), IN(f32, dr),
       IN(f32, dz), OUT(u32, first_hits), OUT(u32, first_doublets), OUT(u32, second_doublets),
       OUT(u32, sizes)) {
  u32 to = placing ? firsts[first_item] : 0;
  EACH_ITEM(hit) {
    u32 size = 0, last = firsts[hit] == firsts[hit + 1] ? 0 : doublet_firsts[hit + 1];
    for (u32 doublet = doublet_firsts[hit]; doublet < last; doublet++) {
      u32 middle = outer[doublet], end = doublet_firsts[middle + 1], next = doublet_firsts[middle];
      if (!placing && to + (end - next) > room) to = 0;
      u32 start = to;
      f32 max_kink2 =
          cuts->max_kink2[layer_of_region(regions[middle]) >= CONCH_PIXEL_BARREL_LAYERS];
      for (; next < end; next += STRIDE) {
        u32 chosen = 0;
        UNROLL for (u32 i = 0; i < STRIDE; i += LANES) {
          chosen |= aligned_lanes(dr[doublet], dz[doublet], max_kink2, dr + next + i, dz + next + i)
                    << i;
        }
        for (chosen &= (1u << min_u32(end - next, STRIDE)) - 1; chosen;
             chosen &= chosen - 1, to++) {
          if (!ON_CPU && !placing) continue;
          first_hits[to] = hit;
          first_doublets[to] = doublet;
          second_doublets[to] = next + lowest_bit(chosen);
        }
      }
      size += to - start;
    }
    sizes[hit] = size;
  }
}

// The circle through the three hits must bend little enough and pass near the beam. With its centre
// at P + N / c, where P is the middle hit, it misses the beam by ||c P + N| - |N|| / |c|. That is
// written as a quotient, so that it stays exact as the track gets straight.
KERNEL(try_circles, IN(conch_tracking_settings, cuts), IN(u32, regions), IN(f32, x), IN(f32, y),
       IN(u32, outer), IN(u32, first_hits), IN(u32, first_doublets), IN(u32, second_doublets),
       OUT(i32, connected)) {
  EACH_VECTOR(i, live) {
    vu32 start = load_vu32(first_hits + i, live);
    vu32 middle = gather_vu32(outer, load_vu32(first_doublets + i, live));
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

KERNEL(count_marked, IN(u32, firsts), IN(u32, marks), OUT(u32, sizes)) {
  EACH_ITEM(hit) {
    u32 size = 0;
    for (u32 i = firsts[hit]; i < firsts[hit + 1]; i += LANES) {
      size += count_lanes(lane_bits_32(load_vu32(marks + i, LANES) != 0) &
                          first_lanes(firsts[hit + 1] - i));
    }
    sizes[hit] = size;
  }
}

// Without a branch on the mark: an item that has none is overwritten by the next.
KERNEL(list_marked, IN(u32, firsts), IN(u32, marks), IN(u32, kept_firsts), OUT(u32, kept)) {
  EACH_ITEM(hit) {
    for (u32 i = firsts[hit], to = kept_firsts[hit]; to < kept_firsts[hit + 1]; to += marks[i++])
      kept[to] = i;
  }
}

// Few doublets are joined. With a bit for each doublet, and the count of bits before each word,
// they get numbers of their own, so that what is kept about them stays in the cache.

KERNEL(mark_joined_doublets, IN(u32, kept), IN(u32, first_doublets), IN(u32, second_doublets),
       OUT(u32, bitmap)) {
  EACH_ITEM(link) {
    u32 first = first_doublets[kept[link]], second = second_doublets[kept[link]];
    group_or_u32(&bitmap[first / 32], 1u << first % 32);
    group_or_u32(&bitmap[second / 32], 1u << second % 32);
  }
}

KERNEL(count_joined_doublets, IN(u32, bitmap), OUT(u32, sizes)) {
  EACH_ITEM(word) sizes[word] = count_bits(bitmap[word]);
}

FUNCTION i32 joined_number(const GLOBAL u32 *bitmap, const GLOBAL u32 *word_firsts, u32 doublet) {
  u32 lower = bitmap[doublet / 32] & ((1u << doublet % 32) - 1);
  return (i32)(word_firsts[doublet / 32] + count_bits(lower));
}

// Every link of a joined doublet writes the same hits for it.
KERNEL(write_links, IN(u32, kept), IN(i32, first_hits), IN(u32, first_doublets),
       IN(u32, second_doublets), IN(i32, outer), IN(u32, bitmap), IN(u32, word_firsts),
       OUT(conch_connection, links), OUT(i32, joined_inner), OUT(i32, joined_outer)) {
  EACH_ITEM(i) {
    u32 first = first_doublets[kept[i]], second = second_doublets[kept[i]];
    conch_connection link = {
        {first_hits[kept[i]], outer[first], outer[second]},
        {joined_number(bitmap, word_firsts, first), joined_number(bitmap, word_firsts, second)}};
    links[i] = link;
    UNROLL for (u32 d = 0; d < 2; d++) {
      joined_inner[link.doublets[d]] = link.hits[d];
      joined_outer[link.doublets[d]] = link.hits[d + 1];
    }
  }
}

// The fishbone. Where modules overlap, a track leaves two hits in a layer. Of two joined doublets
// that end in one hit, come from different modules and point the same way, the longer dies. A hit's
// bones lie in any order, since each is compared with all the others, dead or alive.

KERNEL(count_bones, IN(u32, joined_count), IN(u32, outer), OUT(u32, sizes), OUT(u32, ranks)) {
  end_item = min_u32(end_item, *joined_count);
  EACH_ITEM(doublet) ranks[doublet] = group_add_u32(&sizes[outer[doublet]], 1);
}

// A bone's key is its doublet, with this bit for a pair that skips a layer. So the keys of one hit
// are in the order of Doublet_hits.
#define JUMPS 0x80000000u

KERNEL(place_bones, IN(conch_tracking_settings, cuts), IN(u32, joined_count), IN(u32, inner),
       IN(u32, outer), IN(u32, ranks), IN(u32, firsts), IN(u32, regions), IN(f32, x), IN(f32, y),
       IN(f32, z), IN(u16, modules), OUT(f32, bone_x), OUT(f32, bone_y), OUT(f32, bone_z),
       OUT(u32, bone_modules), OUT(u32, keys)) {
  end_item = min_u32(end_item, *joined_count);
  EACH_ITEM(doublet) {
    u32 from = inner[doublet], to = outer[doublet], bone = firsts[to] + ranks[doublet];
    if (bone >= firsts[to + 1]) continue;  // its event went past a limit
    bool jumps = pair_between(cuts, regions[from], regions[to]) >= CONCH_FIRST_JUMPING_PAIR;
    bone_x[bone] = x[from] - x[to];
    bone_y[bone] = y[from] - y[to];
    bone_z[bone] = z[from] - z[to];
    bone_modules[bone] = modules[from];
    keys[bone] = doublet | jumps * JUMPS;
  }
}

// The lanes hold a hit's bones, and meet each of them in turn.
KERNEL(compare_bones, IN(conch_tracking_settings, cuts), IN(u32, firsts), IN(f32, x), IN(f32, y),
       IN(f32, z), IN(u32, modules), IN(u32, keys), OUT(u8, dead)) {
  EACH_ITEM(hit) {
    u32 first = firsts[hit], end = firsts[hit + 1];
    if (end - first < 2) continue;
    for (u32 i = first; i < end; i += LANES) {
      vf32 vx = load_vf32(x + i, LANES), vy = load_vf32(y + i, LANES), vz = load_vf32(z + i, LANES);
      vf32 length2 = vx * vx + vy * vy + vz * vz;
      vu32 own_modules = load_vu32(modules + i, LANES), own_keys = load_vu32(keys + i, LANES);
      mask32 dies = splat_vi32(0);
      for (u32 j = first; j < end; j++) {
        f32 other2 = x[j] * x[j] + y[j] * y[j] + z[j] * z[j];
        vf32 product = vx * x[j] + vy * y[j] + vz * z[j];
        mask32 longer = (length2 > other2) | ((length2 == other2) & (own_keys > keys[j]));
        dies |= longer & (own_modules != modules[j]) &
                (product * product >= cuts->fishbone_min_cos2 * (other2 * length2));
      }
      for (u32 lanes = lane_bits_32(dies) & first_lanes(end - i); lanes; lanes &= lanes - 1)
        dead[keys[i + lowest_bit(lanes)] & ~JUMPS] = 1;
    }
  }
}

// Links are ordered by their middle and their last hit. A dead one's middle hit is above all.
#define DEAD_LINK 0x7fffffff

KERNEL(key_live_links, IN(conch_connection, links), IN(u8, dead), OUT(i32, middles),
       OUT(i32, lasts), OUT(u32, sizes)) {
  EACH_ITEM(i) {
    conch_connection link = links[i];
    i32 dies = dead[link.doublets[0]] | dead[link.doublets[1]];
    middles[i] = link.hits[1] | dies * DEAD_LINK;
    lasts[i] = link.hits[2];
    group_add_u32(&sizes[link.hits[0]], (u32)(1 - dies));
  }
}

// A hit begins few links, so each finds its place by counting those before it.
KERNEL(order_connections, IN(conch_connection, links), IN(i32, middles), IN(i32, lasts),
       IN(u32, link_firsts), IN(u32, firsts), OUT(conch_connection, connections)) {
  EACH_ITEM(i) {
    i32 hit = links[i].hits[0];
    u32 place = firsts[hit], end = link_firsts[hit + 1];
    if (middles[i] == DEAD_LINK || place == firsts[hit + 1]) continue;
    for (u32 j = link_firsts[hit]; j < end; j += LANES) {
      vi32 middle = load_vi32(middles + j, LANES);
      mask32 before = (middle < middles[i]) |
                      ((middle == middles[i]) & (load_vi32(lasts + j, LANES) < lasts[i]));
      place += count_lanes(lane_bits_32(before) & first_lanes(end - j));
    }
    connections[place] = links[i];
  }
}

KERNEL(give_connections, IN(conch_connection, connections), IN(u32, regions), IN(i32, hit_starts),
       OUT(i32, hits)) {
  EACH_ITEM(i) {
    i32 first_hit = hit_starts[event_of_region(regions[connections[i].hits[0]])];
    UNROLL for (u32 h = 0; h < 3; h++) hits[(u64)3 * i + h] = connections[i].hits[h] - first_hit;
  }
}
