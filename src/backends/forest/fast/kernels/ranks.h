// Values to codes (fast/ranks.h).
#pragma once

#include <math.h>

#include "backends/forest/fast/kernels.h"

INLINE double value_at(const conch_forest_block *block, size_t index) {
  return block->rows_are_float64 ? ((const double *)block->rows)[index]
                                 : ((const float *)block->rows)[index];
}

INLINE uint32_t search(const conch_ranked_feature *feature, float x) {
  const float *keys = feature->keys;
  size_t place = (size_t)count_passed(keys, x) * CONCH_RANK_FAN;
  place += count_passed(keys + CONCH_RANK_FAN + place, x);
  for (unsigned level = 2; CONCH_UNLIKELY(level < feature->levels); level++) {
    place *= CONCH_RANK_FAN;
    place += count_passed(keys + feature->level_starts[level] + place, x);
  }
  return (uint32_t)place;
}

// Whether code_of_float is all that a feature's float32 values need.
INLINE bool is_simple(const conch_ranked_feature *feature) {
  return !feature->categorical && !feature->flags_zero;
}

INLINE uint32_t code_of_float(const conch_ranked_feature *feature, float x) {
  return search(feature, x) | (isnan(x) ? CONCH_RANK_NAN : 0);
}

INLINE uint32_t code_of(const conch_forest *forest, const conch_ranked_feature *feature, double x) {
  if (forest->rounds_inputs) x = (float)x;
  uint32_t flags = isnan(x) ? CONCH_RANK_NAN : 0;
  if (feature->categorical) {
    bool valid = x >= forest->lowest_category && x < 0x1p31;
    return valid ? conch_category_rank(feature, (uint32_t)(int32_t)x) : flags;
  }
  // The nearest float32 nearly always ranks the same.
  uint32_t rank = search(feature, (float)x);
  while (CONCH_UNLIKELY(x >= feature->thresholds[rank + 1])) rank++;
  while (CONCH_UNLIKELY(x < feature->thresholds[rank])) rank--;
  return rank | flags | (fabs(x) <= CONCH_FOREST_ZERO_BAND ? CONCH_RANK_ZERO : 0);
}

// The block's rows, rounded up to whole vectors of bytes.
INLINE size_t padded_rows(size_t row_count) {
  return conch_round_up(row_count, VECTOR_SIZE);
}

// One feature's codes for padded_rows rows.
static void code_column(const conch_forest *forest, const conch_ranked_feature *shared,
                        const conch_forest_block *block, uint32_t *restrict out_codes) {
  const conch_ranked_feature feature = *shared;
  size_t count = block->row_count, width = forest->feature_count;
  if (is_simple(&feature) && !block->rows_are_float64) {
    const float *values = (const float *)block->rows + feature.feature;
    for (size_t row = 0; row < count; row++) {
      out_codes[row] = code_of_float(&feature, values[row * width]);
    }
  } else {
    for (size_t row = 0; row < count; row++) {
      out_codes[row] = code_of(forest, &feature, value_at(block, row * width + feature.feature));
    }
  }
  for (size_t row = count; row < padded_rows(count); row++) out_codes[row] = 0;
}
