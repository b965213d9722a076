// Adding leaves to margins (fast/leaves.h). Lanes keep their sums output by output, padded_rows
// apart, in the type of the margins.
#pragma once

#include "backends/forest/fast/kernels/ranks.h"

INLINE double load_margin(const void *margins, size_t index, size_t size) {
  return size == sizeof(float) ? ((const float *)margins)[index] : ((const double *)margins)[index];
}

INLINE void store_margin(void *margins, size_t index, size_t size, double value) {
  if (size == sizeof(float)) {
    ((float *)margins)[index] = (float)value;
  } else {
    ((double *)margins)[index] = value;
  }
}

INLINE void add_margin(void *margins, size_t index, size_t size, double value) {
  if (size == sizeof(float)) {
    ((float *)margins)[index] += (float)value;
  } else {
    ((double *)margins)[index] += value;
  }
}

static double linear_value(const conch_forest *forest, uint32_t index,
                           const conch_forest_block *block, size_t row) {
  const conch_linear_leaf *leaf = &forest->linear_leaves[index];
  double sum = leaf->intercept;
  bool missing = false;
  for (uint32_t i = leaf->terms.first; i < leaf->terms.first + leaf->terms.count; i++) {
    double x = value_at(block, row * forest->feature_count + forest->linear_terms[i].feature);
    missing |= isnan(x);
    sum += forest->linear_terms[i].coefficient * (fabs(x) <= CONCH_FOREST_ZERO_BAND ? 0 : x);
  }
  return missing ? leaf->fallback : sum;
}

static size_t sums_size(const conch_forest *forest, size_t row_count) {
  return forest->output_count * padded_rows(row_count) * conch_margin_size(forest);
}

static void start_sums(const conch_forest *forest, size_t row_count, void *out_sums) {
  size_t size = conch_margin_size(forest), vectors = padded_rows(row_count) * size / VECTOR_SIZE;
  byte_vector *next = out_sums;
  for (size_t k = 0; k < forest->output_count; k++) {
    byte_vector base;
    // Taking zero away spreads a value to every lane, and keeps the sign of a zero.
    if (size == sizeof(float)) {
      base = (byte_vector)((float)forest->base_margins[k] - (float_vector){0});
    } else {
      base = (byte_vector)(forest->base_margins[k] - (double_vector){0});
    }
    for (size_t i = 0; i < vectors; i++) *next++ = base;
  }
}

INLINE void transpose_sums(const uint8_t *sums, size_t outputs, size_t rows, size_t size,
                           uint8_t *out_margins) {
  for (size_t k = 0; k < outputs; k++, sums += padded_rows(rows) * size) {
    for (size_t row = 0; row < rows; row++) {
      memcpy(out_margins + (row * outputs + k) * size, sums + row * size, size);
    }
  }
}

static void write_sums(const conch_forest *forest, const void *sums,
                       const conch_forest_block *block) {
  size_t outputs = forest->output_count, rows = block->row_count;
  if (outputs == 1) {
    memcpy(block->out_margins, sums, rows * conch_margin_size(forest));
  } else if (forest->sums_in_float32) {
    transpose_sums(sums, outputs, rows, sizeof(float), block->out_margins);
  } else {
    transpose_sums(sums, outputs, rows, sizeof(double), block->out_margins);
  }
}

// Each row's leaf number, in two bytes. The high ones are read only for tables that need them.
typedef struct leaf_numbers {
  _Alignas(VECTOR_SIZE) uint8_t low[CONCH_BLOCK_ROWS], high[CONCH_BLOCK_ROWS];
} leaf_numbers;

INLINE size_t leaf_number(const leaf_numbers *numbers, size_t row, bool has_high) {
  return numbers->low[row] | (has_high ? (size_t)numbers->high[row] << 8 : 0);
}

#if MOST_PLANE_BITS
// Interleaves elements of `width` bytes into two vectors.
INLINE void zip(byte_vector a, byte_vector b, size_t width, byte_vector *out_pair) {
  out_pair[0] = width == 1   ? UNPACK(lo_epi8, a, b)
                : width == 2 ? UNPACK(lo_epi16, a, b)
                             : UNPACK(lo_epi32, a, b);
  out_pair[1] = width == 1   ? UNPACK(hi_epi8, a, b)
                : width == 2 ? UNPACK(hi_epi16, a, b)
                             : UNPACK(hi_epi32, a, b);
}

// One vector of rows. Each round of zips doubles the width of the elements, up to `size`.
INLINE void add_planes(const uint8_t *planes, unsigned bits, size_t size, byte_vector numbers,
                       byte_vector *sums) {
  byte_vector parts[sizeof(double)], zipped[sizeof(double)];
  numbers = order_for_zips(numbers, size);
  UNROLL for (size_t i = 0; i < size; i++) parts[i] = look_up(planes + (i << bits), bits, numbers);
  UNROLL for (size_t width = 1; width < size; width *= 2) {
    UNROLL for (size_t pair = 0; pair < size / 2; pair++) {
      size_t first = pair / width * 2 * width + pair % width;
      zip(parts[first], parts[first + width], width, &zipped[2 * pair]);
    }
    UNROLL for (size_t i = 0; i < size; i++) parts[i] = zipped[i];
  }
  UNROLL for (size_t i = 0; i < size; i++) {
    sums[i] = size == sizeof(float)
                  ? (byte_vector)((float_vector)sums[i] + (float_vector)parts[i])
                  : (byte_vector)((double_vector)sums[i] + (double_vector)parts[i]);
  }
}

INLINE void add_all_planes(const uint8_t *restrict planes, unsigned bits, size_t size,
                           const leaf_numbers *numbers, size_t rows, uint8_t *restrict sums) {
  for (size_t row = 0; row < rows; row += VECTOR_SIZE) {
    add_planes(planes, bits, size, load_bytes(numbers->low + row),
               (byte_vector *)(sums + row * size));
  }
}
#endif

INLINE void add_values(const void *restrict values, bool has_high, size_t size,
                       const leaf_numbers *restrict numbers, size_t rows, void *restrict sums) {
  for (size_t first = 0; first < rows; first += 8) {
    UNROLL for (size_t i = 0; i < 8; i++) {
      size_t number = leaf_number(numbers, first + i, has_high);
      add_margin(sums, first + i, size, load_margin(values, number, size));
    }
  }
}

INLINE void add_output(const conch_leaf_table *table, const uint8_t *entries, size_t size,
                       const leaf_numbers *numbers, size_t rows, uint8_t *sums) {
#if MOST_PLANE_BITS
  UNROLL for (unsigned bits = CONCH_LEAST_PLANE_BITS; bits <= MOST_PLANE_BITS; bits++) {
    if (table->bits != bits) continue;
    add_all_planes(entries, bits, size, numbers, rows, sums);
    return;
  }
#endif
  if (table->bits > 8) {
    add_values(entries, true, size, numbers, rows, sums);
  } else {
    add_values(entries, false, size, numbers, rows, sums);
  }
}

// `numbers` holds a valid one for each of padded_rows rows.
static void add_leaves(const conch_forest *forest, const conch_leaf_table *table,
                       const uint8_t *memory, const leaf_numbers *numbers,
                       const conch_forest_block *block, uint8_t *sums) {
  size_t size = conch_margin_size(forest), rows = block->row_count;
  const uint8_t *entries = memory + table->start;
  sums += table->first_output * padded_rows(rows) * size;
  if (CONCH_UNLIKELY(table->form == CONCH_LEAVES_LINEAR)) {
    for (size_t row = 0; row < rows; row++) {
      uint32_t leaf = ((const uint32_t *)entries)[leaf_number(numbers, row, table->bits > 8)];
      add_margin(sums, row, size, linear_value(forest, leaf, block, row));
    }
    return;
  }
  for (uint32_t k = 0; k < table->output_count; k++) {
    if (size == sizeof(float)) {
      add_output(table, entries, sizeof(float), numbers, rows, sums);
    } else {
      add_output(table, entries, sizeof(double), numbers, rows, sums);
    }
    entries += size << table->bits;
    sums += padded_rows(rows) * size;
  }
}
