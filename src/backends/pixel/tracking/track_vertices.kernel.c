// Vertices: tracks cluster in z around the densest of them, and each cluster is fitted and perhaps
// split. One item does all of a vertex's sums, in the order of its tracks.
#include "backends/pixel/tracking/records.h"
#include "device/dialect/kernel.h"

// By event and then by z, with the tracks that take no part at their event's end.
KERNEL(key_tracks_by_z, IN(conch_vertex_track, tracks), OUT(u32, keys), OUT(u32, order)) {
  EACH_ITEM(track) {
    u32 bits = bits_of_f32(tracks[track].z), rising = bits >> 31 ? ~bits : bits | 0x80000000u;
    keys[2 * track] = tracks[track].variance > 0 ? rising : 0xffffffffu;
    keys[2 * track + 1] = tracks[track].event;
    order[track] = track;
  }
}

KERNEL(gather_vertex_tracks, IN(conch_vertex_track, tracks), IN(u32, order),
       OUT(conch_vertex_track, sorted)) {
  EACH_ITEM(i) sorted[i] = tracks[order[i]];
}

FUNCTION bool within_reach(const GLOBAL conch_tracking_settings *cuts, conch_vertex_track own,
                           conch_vertex_track other) {
  return (other.event == own.event) & (other.variance > 0) &
         (abs_f32(other.z - own.z) <= cuts->vertex_max_dz);
}

// The sorted tracks within reach of track `i` on one side, from the nearest. Below 0, `j` wraps.
#define EACH_NEIGHBOUR(j, i, step)                                                         \
  for (u32 j = (i) + (u32)(step); (j) < count && within_reach(cuts, sorted[i], sorted[j]); \
       (j) += (u32)(step))

FUNCTION bool are_close(const GLOBAL conch_tracking_settings *cuts, conch_vertex_track a,
                        conch_vertex_track b) {
  return (a.z - b.z) * (a.z - b.z) <= cuts->vertex_max_chi2 * (a.variance + b.variance);
}

KERNEL(count_close_tracks, IN(conch_tracking_settings, cuts), IN(conch_vertex_track, sorted),
       VALUE(u32, count), OUT(u32, densities)) {
  EACH_ITEM(i) {
    u32 density = 0;
    if (sorted[i].variance > 0 &&
        sorted[i].variance <= cuts->vertex_max_error * cuts->vertex_max_error) {
      EACH_NEIGHBOUR(j, i, -1) density += are_close(cuts, sorted[i], sorted[j]);
      EACH_NEIGHBOUR(j, i, 1) density += are_close(cuts, sorted[i], sorted[j]);
    }
    densities[i] = density;
  }
}

// A track's leader is the nearest close one that is denser, or as dense and at a lower z.
KERNEL(choose_leaders, IN(conch_tracking_settings, cuts), IN(conch_vertex_track, sorted),
       VALUE(u32, count), IN(u32, order), IN(u32, densities), OUT(u32, leaders)) {
  EACH_ITEM(i) {
    u32 leader = i;
    f32 nearest = INFINITY_F32;
    for (i32 step = -1; step < 2 && sorted[i].variance > 0; step += 2) {
      EACH_NEIGHBOUR(j, i, step) {
        f32 distance = abs_f32(sorted[j].z - sorted[i].z);
        if (distance > nearest) break;
        bool leads = (densities[j] > densities[i]) |
                     ((densities[j] == densities[i]) & (sorted[j].z < sorted[i].z));
        if (leads & are_close(cuts, sorted[i], sorted[j]) &
            ((distance < nearest) | (order[j] < order[leader]))) {
          leader = j;
          nearest = distance;
        }
      }
    }
    leaders[i] = leader;
  }
}

KERNEL(follow_leaders, IN(conch_tracking_settings, cuts), IN(conch_vertex_track, sorted),
       VALUE(u32, count), IN(u32, order), IN(u32, densities), IN(u32, leaders), OUT(u32, roots)) {
  EACH_ITEM(i) {
    u32 root = i;
    while (leaders[root] != root) root = leaders[root];
    bool seeds = sorted[root].variance > 0 && densities[root] >= (u32)cuts->vertex_min_density;
    roots[order[i]] = seeds ? order[root] : count;
  }
}

KERNEL(number_tracks, OUT(u32, numbers)) {
  EACH_ITEM(track) numbers[track] = track;
}

// The tracks that share a root. Each is in the root's first slot, in its second, or in none.
typedef struct cluster {
  const GLOBAL conch_vertex_track *tracks;
  const GLOBAL u32 *members;
  u32 count;
  GLOBAL i32 *slot_of_track;
} cluster;

#define EACH_TRACK_IN(track, of, slot)           \
  for (u32 i_ = 0, track; i_ < (of).count; i_++) \
    if ((track) = (of).members[i_], (of).slot_of_track[track] == (slot))

typedef struct mean {
  f64 z, weight;
} mean;

// With no tracks the weight is 0.
FUNCTION mean mean_of(cluster group, i32 slot) {
  mean sums = {0, 0};
  EACH_TRACK_IN(track, group, slot) {
    f64 weight = 1.0 / group.tracks[track].variance;
    sums.z += weight * group.tracks[track].z;
    sums.weight += weight;
  }
  sums.z /= sums.weight;
  return sums;
}

// Outliers leave for good, but the mean that they were part of stays.
FUNCTION conch_vertex fit_vertex(cluster group, i32 slot, f32 outlier_chi2) {
  mean found = mean_of(group, slot);
  f64 chi2 = 0, sum_pt2 = 0;
  i32 ndof = -1;
  EACH_TRACK_IN(track, group, slot) {
    conch_vertex_track own = group.tracks[track];
    f64 term = (own.z - found.z) * (own.z - found.z) / own.variance;
    if (term > outlier_chi2) {
      group.slot_of_track[track] = -1;
    } else {
      chi2 += term;
      sum_pt2 += (f64)own.pt * own.pt;
      ndof++;
    }
  }
  if (ndof > 0 && chi2 > 0) found.weight *= ndof / chi2;
  conch_vertex vertex = {(f32)found.z, (f32)sqrt_f64(1 / found.weight), (f32)chi2, (f32)sum_pt2,
                         ndof};
  return vertex;
}

// Puts each remaining track in `slot` if it is nearer to `lower` than to `upper`, and else in the
// next. Says whether any moved.
FUNCTION bool divide(cluster group, i32 slot, f64 lower, f64 upper) {
  bool moved = false;
  for (u32 i = 0; i < group.count; i++) {
    u32 track = group.members[i];
    if (group.slot_of_track[track] < 0) continue;
    f64 z = group.tracks[track].z;
    i32 nearer = slot + !(abs_f64(z - lower) < abs_f64(z - upper));
    moved |= nearer != group.slot_of_track[track];
    group.slot_of_track[track] = nearer;
  }
  return moved;
}

// Two means, from a cut at `z`. The halves rejoin unless they end far enough apart.
FUNCTION void try_split(cluster group, i32 slot, f32 z, f32 min_separation) {
  enum { MOST_ROUNDS = 20 };
  EACH_TRACK_IN(track, group, slot) group.slot_of_track[track] += group.tracks[track].z >= z;
  mean lower, upper;
  u32 round = 0;
  do {
    lower = mean_of(group, slot);
    upper = mean_of(group, slot + 1);
  } while (lower.weight > 0 && upper.weight > 0 && divide(group, slot, lower.z, upper.z) &&
           ++round < MOST_ROUNDS);
  f64 gap = upper.z - lower.z;
  if (gap * gap / (1 / lower.weight + 1 / upper.weight) >= min_separation) return;
  EACH_TRACK_IN(track, group, slot + 1) group.slot_of_track[track] = slot;
}

// `roots` is sorted, and `members` with it. The item at a cluster's start does all its work.
KERNEL(fit_vertices, IN(conch_tracking_settings, cuts), IN(conch_vertex_track, tracks),
       VALUE(u32, count), IN(u32, roots), IN(u32, members), OUT(i32, slot_of_track),
       OUT(conch_vertex, slots), OUT(u32, sizes)) {
  EACH_ITEM(first) {
    u32 root = roots[first];
    if (root == count || (first && roots[first - 1] == root)) continue;
    i32 slot = (i32)(2 * root);
    cluster group = {tracks, members + first, 0, slot_of_track};
    while (first + group.count < count && roots[first + group.count] == root)
      slot_of_track[group.members[group.count++]] = slot;

    conch_vertex whole = fit_vertex(group, slot, cuts->vertex_outlier_chi2[0]);
    if (whole.ndof >= cuts->vertex_split_min_ndof &&
        whole.chi2 >= cuts->vertex_split_min_chi2 * (f32)whole.ndof)
      try_split(group, slot, whole.z, cuts->vertex_split_min_separation);
    for (i32 part = slot; part < slot + 2; part++) {
      slots[part] = fit_vertex(group, part, cuts->vertex_outlier_chi2[1]);
      sizes[root] += slots[part].ndof >= 0;
    }
  }
}

// Keys rise as the sum of pT^2 falls, then from whole vertices to split ones, then with the root.
KERNEL(key_vertices, IN(u32, firsts), IN(conch_vertex, slots), OUT(u64, keys)) {
  EACH_ITEM(root) {
    for (u32 to = firsts[root], split = 0; to < firsts[root + 1]; split++) {
      conch_vertex vertex = slots[2 * root + split];
      if (vertex.ndof >= 0)
        keys[to++] = (u64)~bits_of_f32(vertex.sum_pt2) << 32 | split << 31 | root;
    }
  }
}

KERNEL(write_vertices, IN(u64, keys), IN(conch_vertex, slots), IN(conch_vertex_track, tracks),
       IN(u32, event_starts), OUT(i32, ranks), OUT(f32, z), OUT(f32, sum_pt2), OUT(f32, z_error),
       OUT(f32, chi2), OUT(i32, ndof)) {
  EACH_ITEM(i) {
    u32 root = (u32)keys[i] & 0x7fffffffu, slot = 2 * root + ((u32)keys[i] >> 31);
    u32 event = tracks[root].event, row = event_starts[event];
    for (u32 j = event_starts[event]; j < event_starts[event + 1]; j++) row += keys[j] < keys[i];
    ranks[slot] = (i32)(row - event_starts[event]);
    z[row] = slots[slot].z;
    sum_pt2[row] = slots[slot].sum_pt2;
    z_error[row] = slots[slot].z_error;
    chi2[row] = slots[slot].chi2;
    ndof[row] = slots[slot].ndof;
  }
}

KERNEL(write_track_vertices, IN(i32, slot_of_track), IN(i32, ranks), OUT(i32, vertices)) {
  EACH_ITEM(track) vertices[track] = slot_of_track[track] < 0 ? -1 : ranks[slot_of_track[track]];
}
