// What the tracking's kernels hand to each other. Hits, doublets and the rest are numbered through
// all events of a part.
#pragma once

#include "backends/pixel/tracking/settings.h"

// A hit's region is its event times 16, plus its layer. The hits of an event that has too many are
// in none.
#define CONCH_NO_REGION 0xffffffffu

FUNCTION u32 layer_of_region(u32 region) {
  return region % 16;
}

FUNCTION u32 event_of_region(u32 region) {
  return region / 16;
}

FUNCTION u32 pair_between(const GLOBAL conch_tracking_settings *cuts, u32 inner_region,
                          u32 outer_region) {
  return cuts->layers[layer_of_region(inner_region)].pair_to[layer_of_region(outer_region)];
}

enum {
  // A layer's hits are sorted into bins of azimuth, and stored twice in a row so that no window
  // wraps around. Its table of the bins' starts goes as far into the second turn as a window can.
  CONCH_PHI_BIN_WIDTH = 64,
  CONCH_PHI_BINS = 65536 / CONCH_PHI_BIN_WIDTH,
  CONCH_PHI_TABLE = CONCH_PHI_BINS + 2 * CONCH_MOST_DPHI / CONCH_PHI_BIN_WIDTH + 2,
  CONCH_MOST_LANES = 16,
  CONCH_GROUP_MEMBERS = 256,
};

// Two doublets that share their middle hit. From here on, doublets are numbered among the joined
// ones, which are those with any connection before the fishbone.
typedef struct conch_connection {
  i32 hits[3], doublets[2];
} conch_connection;

// Consecutive items.
typedef struct conch_run {
  u32 first, end;
} conch_run;

// A tuple's hits, and its doublets, are each a row of CONCH_MOST_TRACK_HITS padded with -1.
#define EACH_IN_ROW(i, row) for (u32 i = 0; (i) < CONCH_MOST_TRACK_HITS && (row)[i] >= 0; (i)++)

FUNCTION u32 row_length(const GLOBAL i32 *row) {
  u32 length = 0;
  UNROLL for (u32 i = 0; i < CONCH_MOST_TRACK_HITS; i++) length += row[i] >= 0;
  return length;
}

// Copies a row of hits, numbering them from their event's first as users see them.
FUNCTION void renumber_hits(const GLOBAL i32 *row, const GLOBAL u32 *regions,
                            const GLOBAL u32 *hit_starts, GLOBAL i32 *out_row) {
  i32 first = (i32)hit_starts[event_of_region(regions[row[0]])];
  UNROLL for (u32 i = 0; i < CONCH_MOST_TRACK_HITS; i++) out_row[i] = max_i32(row[i] - first, -1);
}

enum { CONCH_QUALITY_BAD, CONCH_QUALITY_DUPLICATE, CONCH_QUALITY_GOOD };

// A row of Tuple_parameters.
typedef struct conch_helix {
  f32 phi, tip, q_over_pt, cot_theta, zip;
} conch_helix;

enum { CONCH_COVARIANCES = 15 };  // the upper triangle, by rows

// A track as the vertex finder sees it. One that takes no part has a variance of 0.
typedef struct conch_vertex_track {
  f32 z, variance, pt;
  u32 event;
} conch_vertex_track;

typedef struct conch_vertex {
  f32 z, z_error, chi2, sum_pt2;
  i32 ndof;  // -1 for one without tracks
} conch_vertex;

FUNCTION f32 canonical_f32(f32 x) {
  return x == x ? x : NAN_F32;  // NOLINT(misc-redundant-expression)
}
