// What the host lays out and the kernels read. docs/forest-gpu.md explains the methods.
//
// A tile is 32 to 128 rows, whose values a group first replaces with ranks of one byte, in its
// shared memory. The columns are those of fast/ranks.h, then one for each categorical feature.
// A tree's nodes are in breadth-first order, one word each:
//
//   | distance to the left child: 14 bits | bound: 8 bits | column: 10 bits |
//
// Adding a row's byte to the bound carries into the distance just when the row goes right, so a
// step has neither a comparison nor a branch. A leaf is 0, and so leads to itself; its value has
// the same index in another array. A categorical split's bound, from 255 down to 1, names a set of
// 256 bits. A tree's sets end just before its root.
#pragma once

#include "device/dialect/types.h"

enum {
  CONCH_COLUMN_BITS = 10,
  CONCH_DISTANCE_SHIFT = CONCH_COLUMN_BITS + 8,
  CONCH_BUNDLE_TREES = 4,     // that a member walks together, so that their loads overlap
  CONCH_BUNDLE_SEARCHES = 4,  // likewise
  CONCH_BLIND_STEPS = 8,      // that a row takes before it looks whether it has arrived
  CONCH_HEAP_DEPTH = 8,
  CONCH_HEAP_SIZE = 1 << CONCH_HEAP_DEPTH,
  CONCH_SET_WORDS = 8,
  CONCH_BYTE_UNLISTED = 254,  // a categorical column holds a lower category, this, or the next
  CONCH_BYTE_MISSING = 255,
  CONCH_ROW_CHUNK_TREES = 1024,  // whose leaves a group keeps for one row at a time
  CONCH_ROW_RUN_TREES = 16,      // whose leaves are fetched together, to be added in turn
};

// How a column treats its feature's values.
enum {
  CONCH_WAY_PRESENT = 1,
  CONCH_WAY_MISSING_RIGHT = 2,
  CONCH_WAY_ZERO_IS_MISSING = 4,
  CONCH_WAY_CATEGORICAL = 8,
  CONCH_WAY_BITS = 4,
};

// Ranks one feature among up to 255 thresholds, which are a perfect tree in heap order, padded with
// NaN. It fills a column for each of up to four `ways`, the first of which is in the lowest bits.
typedef struct __attribute__((aligned(16))) conch_tile_search {
  u32 feature, first_column, column_step, ways;
} conch_tile_search;

// Consecutive trees of one output. Each output has at least one bundle, and its last is filled with
// leaves of -0, which change no sum.
typedef struct __attribute__((aligned(16))) conch_tile_bundle {
  u32 roots[CONCH_BUNDLE_TREES], root_nodes[CONCH_BUNDLE_TREES];
  u32 depth;  // of the deepest
  u32 output;
  u32 before, after;  // how many of the output's bundles are
} conch_tile_bundle;

typedef struct conch_forest_shape {
  f64 lowest_category;
  u32 features, outputs, trees;
  u32 rounds_inputs, sums_in_float32, has_vector_leaves;
  // For tiles.
  u32 search_bundles, bundles, columns, first_categorical;
  u32 value_step;  // from one output's values to the next's; 0 without vector leaves
} conch_forest_shape;

typedef struct conch_launch_shape {
  u32 rows, rows_in_float32;
  u32 tile_rows, tile_bits;  // the one is 1 << the other
  u32 teams;                 // of one member for each of a tile's rows; they share out the trees
} conch_launch_shape;
