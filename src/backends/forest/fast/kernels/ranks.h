// Values to codes (fast/ranks.h).
#pragma once

#include <math.h>

#include "backends/forest/category.h"
#include "backends/forest/fast/kernels.h"
#include "base/memory.h"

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
    uint32_t category = conch_category_of(x, forest->lowest_category);
    return category == CONCH_NO_CATEGORY ? flags : conch_category_rank(feature, category);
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

// One row's codes, by ranked feature.
static void code_row(const conch_forest_plan *plan, const conch_forest_block *block, size_t row,
                     uint32_t *restrict out_codes) {
  const conch_ranks *ranks = &plan->ranks;
  const conch_ranked_feature *features = ranks->features;
  size_t first = row * plan->forest->feature_count, count = ranks->feature_count;
  if (block->rows_are_float64 || ranks->has_categories || ranks->flags_zero) {
    for (size_t i = 0; i < count; i++) {
      out_codes[i] =
          code_of(plan->forest, &features[i], value_at(block, first + features[i].feature));
    }
    return;
  }
  // A search is a chain of slow steps. The shorter this loop, the more searches overlap.
  const float *values = (const float *)block->rows + first;
  for (size_t i = 0; i < count; i++) {
    out_codes[i] = code_of_float(&features[i], values[features[i].feature]);
  }
}

enum { GATHERED_FEATURES = 16, QUAD = 4, MOST_COUNTED_THRESHOLDS = 32 };
typedef float float_quad __attribute__((vector_size(QUAD * sizeof(float))));
typedef int32_t count_vector __attribute__((vector_size(VECTOR_SIZE)));

// Gives the codes of one ranked feature after another, for all of a block's rows. Values are
// gathered a cache line's worth of features at a time, since a block's rows do not all stay in the
// nearest cache. The padding keeps the features out of each other's sets there.
typedef struct column_coder {
  _Alignas(VECTOR_SIZE) float values[GATHERED_FEATURES][CONCH_BLOCK_ROWS + CONCH_ALIGNMENT / 4];
  uint32_t codes[CONCH_BLOCK_ROWS];
} column_coder;

// Of neighbouring float32 features, four rows at a time. Returns how many rows it has done.
static size_t transpose_neighbours(const float *rows, size_t width, size_t count,
                                   column_coder *restrict coder) {
  size_t row = 0;
  for (; row + QUAD <= count; row += QUAD, rows += QUAD * width) {
    UNROLL for (size_t i = 0; i < QUAD; i++)
        __builtin_prefetch(rows + i * width + 2 * GATHERED_FEATURES);
    UNROLL for (size_t first = 0; first < GATHERED_FEATURES; first += QUAD) {
      float_quad in[QUAD];
      UNROLL for (size_t i = 0; i < QUAD; i++)
          memcpy(&in[i], rows + i * width + first, sizeof(*in));
      UNROLL for (size_t i = 0; i < QUAD; i++) {
        float_quad out = {in[0][i], in[1][i], in[2][i], in[3][i]};
        memcpy(coder->values[first + i] + row, &out, sizeof(out));
      }
    }
  }
  return row;
}

INLINE void gather_as(const conch_forest_plan *plan, size_t first, const conch_forest_block *block,
                      bool float64, column_coder *restrict coder) {
  size_t features[GATHERED_FEATURES], width = plan->forest->feature_count, count = block->row_count;
  size_t used = CONCH_MIN(plan->ranks.feature_count - first, (size_t)GATHERED_FEATURES), done = 0;
  bool neighbours = !float64 && used == GATHERED_FEATURES;
  for (size_t i = 0; i < GATHERED_FEATURES; i++) {
    features[i] = plan->ranks.features[first + CONCH_MIN(i, used - 1)].feature;
    neighbours &= features[i] == features[0] + i;
    memset(coder->values[i] + padded_rows(count) - VECTOR_SIZE, 0, VECTOR_SIZE * sizeof(float));
  }
  const void *rows = block->rows;
  if (neighbours) done = transpose_neighbours((const float *)rows + *features, width, count, coder);
  for (size_t quad = 0; quad < used; quad += QUAD) {
    for (size_t row = done; row < count; row++) {
      UNROLL for (size_t i = quad; i < quad + QUAD; i++) {
        size_t at = row * width + features[i];
        coder->values[i][row] =
            float64 ? (float)((const double *)rows)[at] : ((const float *)rows)[at];
      }
    }
  }
}

// With few thresholds, comparing whole vectors of rows with each beats a search for each row.
INLINE void count_thresholds(const conch_ranked_feature *feature, const float *values, size_t count,
                             uint32_t *restrict out_codes) {
  enum { VECTORS = sizeof(float), LANES = VECTOR_SIZE / VECTORS };
  const float *thresholds = feature->keys + CONCH_RANK_FAN;
  for (size_t row = 0; row < count; row += VECTOR_SIZE) {
    const float_vector *x = (const float_vector *)(values + row);
    count_vector codes[VECTORS];
    UNROLL for (size_t i = 0; i < VECTORS; i++) codes[i] = ~(x[i] >= -INFINITY) & INT32_MIN;
    for (size_t k = 0; k < feature->count; k++) {
      UNROLL for (size_t i = 0; i < VECTORS; i++) codes[i] -= x[i] >= thresholds[k];
    }
    UNROLL for (size_t i = 0; i < VECTORS; i++)
        memcpy(out_codes + row + i * LANES, &codes[i], VECTOR_SIZE);
  }
}

static void code_floats(const conch_ranked_feature *shared, const float *values, size_t count,
                        uint32_t *restrict out_codes) {
  const conch_ranked_feature feature = *shared;
#ifdef HAS_HEAP_SEARCH
  if (feature.heap) {
    for (size_t row = 0; row < count; row += VECTOR_SIZE) {
      search_heap(feature.heap, conch_bits_for(feature.count), values + row, CONCH_RANK_NAN,
                  out_codes + row);
    }
    return;
  }
#endif
  if (feature.count <= MOST_COUNTED_THRESHOLDS) {
    count_thresholds(&feature, values, count, out_codes);
    return;
  }
  for (size_t row = 0; row < count; row++) out_codes[row] = code_of_float(&feature, values[row]);
}

// Call it with each `index` in turn. It gives a valid code for each of padded_rows rows.
static const uint32_t *code_column(const conch_forest_plan *plan, size_t index,
                                   const conch_forest_block *block, column_coder *coder) {
  const conch_forest *forest = plan->forest;
  const conch_ranked_feature *feature = &plan->ranks.features[index];
  size_t count = block->row_count;
  bool as_float32 = !block->rows_are_float64 || forest->rounds_inputs;
  if (index % GATHERED_FEATURES == 0 && !block->rows_are_float64) {
    gather_as(plan, index, block, false, coder);
  } else if (index % GATHERED_FEATURES == 0 && as_float32) {
    gather_as(plan, index, block, true, coder);
  }
  memset(coder->codes + padded_rows(count) - VECTOR_SIZE, 0, VECTOR_SIZE * sizeof(uint32_t));
  if (as_float32 && is_simple(feature)) {
    code_floats(feature, coder->values[index % GATHERED_FEATURES], count, coder->codes);
    return coder->codes;
  }
  for (size_t row = 0; row < count; row++) {
    double x = value_at(block, row * forest->feature_count + feature->feature);
    coder->codes[row] = code_of(forest, feature, x);
  }
  return coder->codes;
}

// The next block's rows come from memory a few cache lines with each tree, while the trees run.
typedef struct rows_ahead {
  const char *next;
  size_t lines;
} rows_ahead;

INLINE rows_ahead find_rows_ahead(const conch_forest *forest, const conch_forest_block *block) {
  size_t row_size =
      forest->feature_count * (block->rows_are_float64 ? sizeof(double) : sizeof(float));
  return (rows_ahead){(const char *)block->rows + block->row_count * row_size,
                      CONCH_MIN(block->rows_after, block->row_count) * row_size / CONCH_ALIGNMENT};
}

INLINE void fetch_ahead(rows_ahead *ahead) {
  enum { LINES = 12, INTO_L2 = 2 };
  if (ahead->lines < LINES) return;
  UNROLL for (size_t i = 0; i < LINES; i++)
      __builtin_prefetch(ahead->next + i * CONCH_ALIGNMENT, 0, INTO_L2);
  ahead->next += LINES * CONCH_ALIGNMENT;
  ahead->lines -= LINES;
}
