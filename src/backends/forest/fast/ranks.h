// Every method first replaces a row's values by small integers, and so never meets a float, a NaN
// or a trainer's convention again.
//
// A numerical value's rank is the count of its feature's thresholds at or below it, so "x >= the
// threshold of index j" becomes "rank > j". A category's rank is its place, from 1, among those
// that the feature's splits name, or else 0. Splits differ in what is missing and where that goes,
// so a feature has a slot for each way in use, in which a missing value ranks lowest or highest.
//
//   thresholds       0.5   1.5   4.0         x         0.1  1.5  9.0  NaN
//   index             0     1     2          slot 1     0    2    3    0     missing goes left
//                                            slot 2     0    2    3    3     missing goes right
//
// Vectors of bytes see a numerical slot as one column for every 255 thresholds, which holds that
// part of the rank, less 128, since AVX2 compares signed bytes.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/forest/forest.h"
#include "base/status.h"

enum {
  CONCH_RANK_FAN = 16,  // keys compared at once
  CONCH_RANK_MAX_LEVELS = 8,
  CONCH_RANK_MAX_HEAP_DEPTH = 8,
  CONCH_COLUMN_THRESHOLDS = 255,
};

// A code is a rank with these flags, found once for all of a feature's slots.
#define CONCH_RANK_NAN (UINT32_C(1) << 31)
#define CONCH_RANK_ZERO (UINT32_C(1) << 30)
#define CONCH_RANK_MASK (CONCH_RANK_ZERO - 1)

// A feature that splits use. One that is used both as a number and as a category has two.
typedef struct conch_ranked_feature {
  uint32_t feature;
  uint32_t count;  // of thresholds or categories
  uint32_t first_slot, slot_count;
  bool categorical;
  bool flags_zero;  // some slot takes zero for missing
  // A search tree over the float32 thresholds, of at least two levels, root first. The last level
  // is the thresholds, padded with NaN; a key above is the last of the block that it leads to.
  uint8_t levels;
  uint32_t level_starts[CONCH_RANK_MAX_LEVELS];
  float *keys;
  // The same thresholds as a perfect binary tree in heap order, for searching many values at once.
  // NULL if they are too many for registers.
  float *heap;
  double *thresholds;    // rising, between two NaNs: that of index j is at j + 1
  uint32_t *categories;  // rising
} conch_ranked_feature;

typedef struct conch_rank_slot {
  uint32_t missing_flags, missing_rank;
  uint32_t owner;  // among the ranked features
  uint32_t first_column;
} conch_rank_slot;

typedef struct conch_ranks {
  conch_ranked_feature *features;
  conch_rank_slot *slots;  // slot 0 has no feature, and its rank is always 0
  size_t feature_count, slot_count, column_count;
  uint32_t most_thresholds;         // of one feature
  bool has_categories, flags_zero;  // some feature does
} conch_ranks;

// What a split has become. A categorical one has no index.
typedef struct conch_ranked_split {
  uint32_t slot, index;
} conch_ranked_split;

// `out_splits` has an item for each of the forest's nodes. Clear `ranks` even after a failure.
conch_status conch_ranks_build(conch_ranks *ranks, const conch_forest *forest,
                               conch_ranked_split *out_splits);
void conch_ranks_clear(conch_ranks *ranks);

static inline uint32_t conch_rank_in_slot(const conch_rank_slot *slot, uint32_t code) {
  // Without a branch, since missing values come at random.
  uint32_t missing = -(uint32_t)((code & slot->missing_flags) != 0);
  return (slot->missing_rank & missing) | (code & CONCH_RANK_MASK & ~missing);
}

// The value in a slot's column whose thresholds start at index `lowest`.
static inline int8_t conch_column_value(uint32_t rank, uint32_t lowest) {
  int32_t part = CONCH_MAX((int32_t)(rank - lowest), 0);
  return (int8_t)(CONCH_MIN(part, CONCH_COLUMN_THRESHOLDS) + INT8_MIN);
}

// A numerical split sends right the rows whose value in its column is above its bound.
static inline uint32_t conch_split_column(const conch_ranks *ranks, conch_ranked_split split) {
  return ranks->slots[split.slot].first_column + split.index / CONCH_COLUMN_THRESHOLDS;
}

static inline int8_t conch_split_bound(conch_ranked_split split) {
  return conch_column_value(split.index % CONCH_COLUMN_THRESHOLDS, 0);
}

// The highest rank in the feature's slots. For categories, it is that of a missing value.
static inline uint32_t conch_top_rank(const conch_ranked_feature *feature) {
  return feature->count + feature->categorical;
}

static inline uint32_t conch_category_rank(const conch_ranked_feature *feature, uint32_t category) {
  const uint32_t *at = feature->categories;
  if (category < feature->count && at[category] == category) return category + 1;
  if (!feature->count) return 0;
  for (uint32_t left = feature->count; left > 1; left -= left / 2) {
    at += at[left / 2] <= category ? left / 2 : 0;
  }
  return *at == category ? (uint32_t)(at - feature->categories) + 1 : 0;
}

// The bits that hold every number up to `highest`.
static inline unsigned conch_bits_for(uint64_t highest) {
  return highest ? 64 - (unsigned)__builtin_clzll(highest) : 0;
}

// The index, in rising order, of the key at `place` in a perfect tree whose root is at place 1.
static inline uint32_t conch_heap_index(uint32_t place, unsigned depth) {
  return ((2 * place + 1) << (depth - conch_bits_for(place))) - (1u << depth) - 1;
}
