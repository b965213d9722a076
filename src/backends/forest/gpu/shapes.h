// What the host lays out and the kernels read. docs/forest-gpu.md explains the methods.
//
// A tile is 32 to 256 rows, whose values a group first replaces with ranks of one byte, in its
// shared memory. The columns are those of fast/ranks.h, then one for each categorical feature.
// A tree's nodes are in breadth-first order, one word each:
//
//   | left child, from the root | bound: 8 bits | column: `column_bits` bits |
//
// Adding a row's byte to the bound carries into the child just when the row goes right, so a step
// has neither a comparison nor a branch. A leaf is its own child, with a bound of 0. A categorical
// split has the number of its set for a bound; a tree's sets lie before its root, last set first.
#pragma once

#include "device/dialect/types.h"

#ifndef TUNE_BUNDLE
#define TUNE_BUNDLE 4
#endif
enum {
  CONCH_BUNDLE_TREES = TUNE_BUNDLE,  // that a member walks together, so that their loads overlap
  CONCH_BUNDLE_SEARCHES = 4,         // likewise
  CONCH_HEAP_DEPTH = 8,
  CONCH_HEAP_SIZE = 1 << CONCH_HEAP_DEPTH,
  CONCH_SET_WORDS = 8,
  CONCH_BYTE_UNLISTED = 254,  // a categorical column holds a lower category, this, or the next
  CONCH_BYTE_MISSING = 255,
  CONCH_ROW_CHUNK_TREES = 1024,  // whose leaves a group keeps for one row at a time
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

// Consecutive trees of one output. The last is filled with leaves of -0, which change no sum.
typedef struct __attribute__((aligned(16))) conch_tile_bundle {
  u32 roots[CONCH_BUNDLE_TREES];
  u32 values[CONCH_BUNDLE_TREES];  // where each tree's values start, one for each node
  u32 depth;                       // of the deepest
  u32 blind_steps;                 // that a row takes before it looks whether it has arrived
} conch_tile_bundle;

typedef struct conch_forest_shape {
  f64 lowest_category;
  u32 features, outputs, trees;
  u32 rounds_inputs, sums_in_float32;
  u32 search_bundles, columns, column_bits, first_categorical;  // for tiles
} conch_forest_shape;

typedef struct conch_launch_shape {
  u32 rows, rows_in_float32;
  u32 tile_bits;  // a tile has 1 << tile_bits rows
  u32 teams;      // of one member for each of a tile's rows; they share out the trees
} conch_launch_shape;
