// The parts of the tile kernels that do not depend on the type of the sums.
#pragma once

#include "backends/forest/gpu/shapes.h"
#include "backends/forest/nodes.h"
#include "backends/forest/values.h"
#include "device/dialect/kernel.h"

// Where a row's byte is in each column. The four bytes of a word belong to rows 32 apart, so the
// members that run in step use different banks of shared memory whichever columns they read.
FUNCTION u32 place_in_column(u32 row, u32 tile_bits) {
  return (row & ~127u) + ((row & 31) << (min_u32(tile_bits, 7) - 5)) + (row >> 5 & 3);
}

FUNCTION u32 category_byte(f64 x, f64 lowest_category) {
  if (x != x) return CONCH_BYTE_MISSING;
  return x >= lowest_category && x < CONCH_BYTE_UNLISTED ? (u32)(i32)x : (u32)CONCH_BYTE_UNLISTED;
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
    u32 row = i & ((1u << launch.tile_bits) - 1);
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
  const LOCAL u8 *bytes;  // the row's, in column 0
  u32 column_size, column_mask, column_bits, first_categorical;
} tile_walker;

FUNCTION tile_walker walker_for(u32 row, const LOCAL u8 *columns, conch_forest_shape forest,
                                conch_launch_shape launch) {
  tile_walker walker = {columns + place_in_column(row, launch.tile_bits), 1u << launch.tile_bits,
                        (1u << forest.column_bits) - 1, forest.column_bits,
                        forest.first_categorical};
  return walker;
}

FUNCTION u32 next_node(bool has_sets, tile_walker walker, const GLOBAL u32 *root, u32 node) {
  u32 column = node & walker.column_mask, byte = walker.bytes[column * walker.column_size];
  u32 child_shift = walker.column_bits + 8;
  u32 next = (node + byte * (walker.column_mask + 1)) >> child_shift;
  if (!has_sets) return next;
  // Without a branch, which would keep the loads of a bundle's trees from overlapping.
  bool categorical = column >= walker.first_categorical;
  i32 word = (i32)(byte / 32) - 1 - CONCH_SET_WORDS * (i32)((node >> walker.column_bits & 255) + 1);
  u32 in_set = root[categorical ? word : 0] >> byte % 32 & 1;
  return categorical ? (node >> child_shift) + in_set : next;
}

#ifndef TUNE_WALK
#define TUNE_WALK 0
#endif
FUNCTION void walk_trees(bool has_sets, tile_walker walker, const GLOBAL u32 *nodes,
                         const conch_tile_bundle *bundle, u32 *out_leaves) {
  const GLOBAL u32 *roots[CONCH_BUNDLE_TREES];
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) {
    roots[j] = nodes + bundle->roots[j];
    out_leaves[j] = 0;
#if defined(KERNEL_FOR_CUDA) && defined(TUNE_OPAQUE)
    asm volatile("" : "+l"(roots[j]));
    __builtin_assume(__isGlobal(roots[j]));
#endif
  }
  u32 steps = 0;
  for (; steps < bundle->blind_steps; steps++) {
    UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) out_leaves[j] =
        next_node(has_sets, walker, roots[j], roots[j][out_leaves[j]]);
  }
#if TUNE_WALK == 0
  for (u32 moved = 1; moved && steps < bundle->depth; steps++) {
    moved = 0;
    UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) {
      u32 next = next_node(has_sets, walker, roots[j], roots[j][out_leaves[j]]);
      moved |= next ^ out_leaves[j];
      out_leaves[j] = next;
    }
  }
#else
  if (steps == bundle->depth) return;
  u32 node[CONCH_BUNDLE_TREES];
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) node[j] = roots[j][out_leaves[j]];
  for (bool moved = true; moved;) {
    moved = false;
    UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) {
      u32 next = next_node(has_sets, walker, roots[j], node[j]);
      if (next != out_leaves[j]) node[j] = roots[j][next];
      moved |= next != out_leaves[j];
      out_leaves[j] = next;
    }
  }
#endif
}

// Gives the index of each tree's value.
FUNCTION void walk_bundle(tile_walker walker, bool has_sets, const GLOBAL u32 *nodes,
                          conch_tile_bundle bundle, u32 *out_values) {
  if (has_sets) {
    walk_trees(true, walker, nodes, &bundle, out_values);
  } else {
    walk_trees(false, walker, nodes, &bundle, out_values);
  }
  UNROLL for (u32 j = 0; j < CONCH_BUNDLE_TREES; j++) out_values[j] += bundle.values[j];
}
