// The cuts and limits of the tracking, as kernels and the host read them. docs/tracking.md says
// what each means. Lengths are in cm, momenta in GeV, and cluster sizes in eighths of a pixel.
#pragma once

#include "detector/pixel_module.h"
#include "device/dialect/types.h"

enum {
  CONCH_LAYER_PAIRS = 19,
  CONCH_FIRST_JUMPING_PAIR = 13,  // this one and those after it skip a layer
  CONCH_MOST_PAIRS_OF_LAYER = 6,
  CONCH_MOST_TRACK_HITS = 6,  // the longest way through the pairs
  CONCH_MOST_DPHI = 16000,    // the widest window that a setting may ask for
};

// What a doublet of one pair of layers must meet.
typedef struct conch_pair_cuts {
  u32 outer_layer;
  u32 max_dphi;
  f32 min_z, max_z, max_dr;
} conch_pair_cuts;

// The pairs in use that share an inner layer, by rising outer layer.
typedef struct conch_layer_cuts {
  u32 pair_count;
  conch_pair_cuts pairs[CONCH_MOST_PAIRS_OF_LAYER];
  u32 pair_to[CONCH_PIXEL_LAYERS];  // the number of the pair with each outer layer
} conch_layer_cuts;

// Arrays of two whose meaning is not given here are for 3 hits and for more.
typedef struct conch_tracking_settings {
  i32 min_hits;
  u32 triplet_pairs, triplet_start_pairs, quadruplet_pairs, quadruplet_start_pairs;

  i32 doublet_max_dphi[CONCH_LAYER_PAIRS];
  f32 doublet_min_z[CONCH_LAYER_PAIRS], doublet_max_z[CONCH_LAYER_PAIRS];
  f32 doublet_max_dr[CONCH_LAYER_PAIRS];
  f32 doublet_max_z0, doublet_min_pt;
  i32 doublet_size_cuts, ideal_conditions;
  i32 doublet_max_size_change[3], doublet_min_size[3];  // by the inner layer
  i32 doublet_max_size_error;
  f32 doublet_size_per_slope;

  f32 connection_min_pt, connection_max_curvature;
  f32 connection_max_theta[2];  // with the middle hit in the barrel, and in a disk
  f32 connection_max_dca[2];    // with the first hit in layer 0, and elsewhere
  i32 fishbone;
  f32 fishbone_min_cos2;

  f32 track_max_chi2, track_chi2_polynomial[4], track_chi2_max_pt;
  f32 track_max_tip[2], track_max_zip[2], track_min_pt[2];

  i32 vertex_min_hits, vertex_min_density, vertex_split_min_ndof;
  f32 vertex_min_pt, vertex_max_dz, vertex_max_chi2, vertex_max_error;
  f32 vertex_outlier_chi2[2];  // before and after the split
  f32 vertex_split_min_chi2, vertex_split_min_separation;

  i32 max_doublet_candidates, max_doublets, max_doublets_per_hit;
  i32 max_connections, max_connections_per_hit, max_tuples, max_tracks;

  // Derived from the above.
  conch_layer_cuts layers[CONCH_PIXEL_LAYERS];
  u32 start_pairs;      // those of the mode
  f32 least_diameter2;  // the squared diameter of a track with `doublet_min_pt`
  f32 max_kink2[2];     // the squares of `connection_max_theta` over `connection_min_pt`
} conch_tracking_settings;
