// The parts of the tile kernels that do not depend on the type of the sums.
#pragma once

#include "backends/forest/category.h"
#include "backends/forest/gpu/shapes.h"
#include "backends/forest/nodes.h"
#include "backends/forest/values.h"
#include "device/dialect/kernel.h"

// Where a row's byte is in each column. The four bytes of a word belong to rows 32 apart, so the
// members that run in step use different banks of shared memory whichever columns they read.
FUNCTION u32 place_in_column(u32 row, u32 tile_bits) {
  return (row % 32 << (tile_bits - 5)) + row / 32;
}

FUNCTION u32 category_byte(f64 x, f64 lowest_category) {
  if (x != x) return CONCH_BYTE_MISSING;
  return min_u32(conch_category_of(x, lowest_category), CONCH_BYTE_UNLISTED);
}

// One row's columns for a bundle of searches, whose heaps hold float32 if `narrow`.
FUNCTION void rank_bundle(bool narrow, const GLOBAL conch_tile_search *searches,
                          const GLOBAL void *heaps, const GLOBAL void *rows, u64 row_start,
                          conch_forest_shape forest, conch_launch_shape launch, LOCAL u8 *bytes) {
  conch_tile_search search[CONCH_BUNDLE_SEARCHES];
  f32 floats[CONCH_BUNDLE_SEARCHES];
  f64 doubles[CONCH_BUNDLE_SEARCHES];
  u32 at[CONCH_BUNDLE_SEARCHES];
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_SEARCHES; j++) {
    search[j] = searches[j];
    u64 index = row_start + search[j].feature;
    doubles[j] = launch.rows_in_float32 ? 0 : ((const GLOBAL f64 *)rows)[index];
    floats[j] = launch.rows_in_float32 ? ((const GLOBAL f32 *)rows)[index] : (f32)doubles[j];
    at[j] = 1;
  }
  UNROLL for (u32 level = 0; level < CONCH_HEAP_DEPTH; level++) {
    UNROLL for (u32 j = 0; j < CONCH_BUNDLE_SEARCHES; j++) {
      u32 key = j * CONCH_HEAP_SIZE + at[j];
      at[j] += at[j] + (narrow ? floats[j] >= ((const GLOBAL f32 *)heaps)[key]
                               : doubles[j] >= ((const GLOBAL f64 *)heaps)[key]);
    }
  }
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_SEARCHES; j++) {
    bool nan = floats[j] != floats[j];
    bool zero = narrow ? abs_f32(floats[j]) <= (f32)CONCH_FOREST_ZERO_BAND
                       : abs_f64(doubles[j]) <= CONCH_FOREST_ZERO_BAND;
    u32 rank = at[j] - CONCH_HEAP_SIZE, column = search[j].first_column;
    if (search[j].ways & CONCH_WAY_CATEGORICAL)
      rank = category_byte(narrow ? floats[j] : doubles[j], forest.lowest_category);
    for (u32 ways = search[j].ways; ways; ways >>= CONCH_WAY_BITS) {
      bool missing = nan | (zero & ((ways & CONCH_WAY_ZERO_IS_MISSING) != 0));
      u32 side = ways & CONCH_WAY_MISSING_RIGHT ? CONCH_BYTE_MISSING : 0;
      bytes[column << launch.tile_bits] = (u8)(missing ? side : rank);
      column += search[j].column_step;
    }
  }
}

// Rows past the batch's end repeat its last.
FUNCTION void rank_tile(u32 tile, u32 member, u32 members, const GLOBAL conch_tile_search *searches,
                        const GLOBAL void *heaps, const GLOBAL void *rows,
                        conch_forest_shape forest, conch_launch_shape launch, LOCAL u8 *columns) {
  EACH_SHARE(i, forest.search_bundles << launch.tile_bits) {
    u32 first = (i >> launch.tile_bits) * CONCH_BUNDLE_SEARCHES;
    u32 row = i & (launch.tile_rows - 1);
    u64 start = (u64)min_u32((tile << launch.tile_bits) + row, launch.rows - 1) * forest.features;
    LOCAL u8 *bytes = columns + place_in_column(row, launch.tile_bits);
    if (launch.rows_in_float32 || forest.rounds_inputs) {
      rank_bundle(true, searches + first, (const GLOBAL f32 *)heaps + first * CONCH_HEAP_SIZE, rows,
                  start, forest, launch, bytes);
    } else {
      rank_bundle(false, searches + first, (const GLOBAL f64 *)heaps + first * CONCH_HEAP_SIZE,
                  rows, start, forest, launch, bytes);
    }
  }
}

// What a step needs besides its tree.
typedef struct tile_walker {
  const GLOBAL u32 *nodes;
  const LOCAL u8 *columns;
  u32 place, column_size, first_categorical;
  bool has_sets;
} tile_walker;

FUNCTION tile_walker walker_for(u32 row, const GLOBAL u32 *nodes, const LOCAL u8 *columns,
                                conch_forest_shape forest, conch_launch_shape launch) {
  tile_walker walker = {nodes,
                        columns,
                        place_in_column(row, launch.tile_bits),
                        launch.tile_rows,
                        forest.first_categorical,
                        forest.first_categorical < forest.columns};
  return walker;
}

// How far the row moves from `node`, in the tree that starts at `root`.
FUNCTION u32 step_from(bool has_sets, tile_walker walker, u32 root, u32 node) {
  u32 column = node % (1u << CONCH_COLUMN_BITS);
  u32 byte = walker.columns[column * walker.column_size + walker.place];
  if (has_sets) {
    // Without a branch, which would keep the loads of a bundle's trees from overlapping.
    bool categorical = column >= walker.first_categorical;
    u32 set = root - 1 - (256 - (node >> CONCH_COLUMN_BITS & 255)) * CONCH_SET_WORDS;
    u32 word = categorical ? walker.nodes[set + byte / 32] : 0;
    byte = word >> byte % 32 & 1 ? 255 : categorical ? 0 : byte;
  }
  return (node + (byte << CONCH_COLUMN_BITS)) >> CONCH_DISTANCE_SHIFT;
}

// Gives whether the row moved in any tree.
FUNCTION u32 step_all(bool has_sets, tile_walker walker, const u32 *roots, u32 *at) {
  u32 moved = 0;
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) {
    u32 distance = step_from(has_sets, walker, roots[j], walker.nodes[at[j]]);
    moved |= distance;
    at[j] += distance;
  }
  return moved;
}

FUNCTION void walk_trees(bool has_sets, tile_walker walker, conch_tile_bundle bundle, u32 *at) {
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) at[j] =
      bundle.roots[j] + step_from(has_sets, walker, bundle.roots[j], bundle.root_nodes[j]);
  u32 steps = 1;
  for (; steps < min_u32(bundle.depth, CONCH_BLIND_STEPS); steps++)
    step_all(has_sets, walker, bundle.roots, at);
  while (steps++ < bundle.depth && step_all(has_sets, walker, bundle.roots, at)) {
  }
}

FUNCTION void walk_bundle(tile_walker walker, conch_tile_bundle bundle, u32 *out_leaves) {
  if (walker.has_sets) {
    walk_trees(true, walker, bundle, out_leaves);
  } else {
    walk_trees(false, walker, bundle, out_leaves);
  }
}
