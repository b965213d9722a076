// The kernel of fast/byte_lanes.h. Its scratch holds the sums, and then all columns for the first
// vector of rows, all for the second, and so on.
#pragma once

#include "backends/forest/fast/kernels/leaves.h"

static size_t byte_lanes_scratch_size(const conch_forest_plan *plan, size_t row_count) {
  return sums_size(plan->forest, row_count) +
         plan->byte_lanes.column_count * padded_rows(row_count);
}

INLINE void narrow_ranks(const uint32_t *restrict codes, conch_rank_slot slot, int32_t lowest,
                         int8_t *restrict out_bytes) {
  for (size_t i = 0; i < VECTOR_SIZE; i++) {
    int32_t rank = (int32_t)conch_rank_in_slot(&slot, codes[i]) - lowest;
    rank = CONCH_MAX(rank, 0);
    out_bytes[i] = (int8_t)(CONCH_MIN(rank, CONCH_COLUMN_THRESHOLDS) + INT8_MIN);
  }
}

static void fill_columns(const conch_forest_plan *plan, const conch_forest_block *block,
                         int8_t *column) {
  _Alignas(VECTOR_SIZE) uint32_t codes[CONCH_BYTE_LANES_ROWS];
  size_t column_count = plan->byte_lanes.column_count;
  for (size_t i = 0; i < plan->ranks.feature_count; i++) {
    const conch_ranked_feature *feature = &plan->ranks.features[i];
    code_column(plan->forest, feature, block, codes);
    for (uint32_t j = 0; j < feature->slot_count; j++) {
      conch_rank_slot slot = plan->ranks.slots[feature->first_slot + j];
      for (uint32_t lowest = 0; lowest < feature->count; lowest += CONCH_COLUMN_THRESHOLDS) {
        for (size_t row = 0; row < block->row_count; row += VECTOR_SIZE) {
          narrow_ranks(codes + row, slot, (int32_t)lowest, column + row * column_count);
        }
        column += VECTOR_SIZE;
      }
    }
  }
}

// blend_N picks for each row one of 2^N nodes' columns, `stride` apart, by its first N turns. The
// newest turn is used last, so the other blends need not wait for it.
INLINE byte_vector blend_0(const int8_t *columns, const uint16_t *nodes, size_t stride,
                           const lane_mask *turns) {
  (void)stride, (void)turns;
  return *(const byte_vector *)(columns + (size_t)*nodes * (VECTOR_SIZE / CONCH_COLUMN_UNIT));
}

#define DEFINE_BLEND(n, fewer)                                                                   \
  INLINE byte_vector blend_##n(const int8_t *columns, const uint16_t *nodes, size_t stride,      \
                               const lane_mask *turns) {                                         \
    byte_vector left = blend_##fewer(columns, nodes, 2 * stride, turns);                         \
    return blend(turns[fewer], blend_##fewer(columns, nodes + stride, 2 * stride, turns), left); \
  }
DEFINE_BLEND(1, 0)
DEFINE_BLEND(2, 1)
DEFINE_BLEND(3, 2)
DEFINE_BLEND(4, 3)
DEFINE_BLEND(5, 4)
DEFINE_BLEND(6, 5)
DEFINE_BLEND(7, 6)

#define DESCEND(level)                                                             \
  if (depth == (level)) return places;                                             \
  turns[level] = greater(blend_##level(columns, nodes + (1 << (level)), 1, turns), \
                         look_up(bounds + (1 << (level)), level, places));         \
  places = append_bit(places, turns[level])

INLINE byte_vector find_leaves(const int8_t *columns, const uint16_t *nodes, const int8_t *bounds,
                               uint32_t depth) {
  lane_mask turns[CONCH_BYTE_LANES_MAX_DEPTH];
  byte_vector places = {0};
  DESCEND(0);
  DESCEND(1);
  DESCEND(2);
  DESCEND(3);
  DESCEND(4);
  DESCEND(5);
  DESCEND(6);
  DESCEND(7);
  return places;
}

static void run_byte_lanes(const conch_forest_plan *plan, const conch_forest_block *block) {
  const conch_forest *forest = plan->forest;
  const conch_byte_lanes *lanes = &plan->byte_lanes;
  size_t rows = block->row_count;
  uint8_t *sums = block->scratch;
  int8_t *columns = (int8_t *)sums + sums_size(forest, rows);
  fill_columns(plan, block, columns);
  start_sums(forest, rows, sums);

  leaf_numbers numbers;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_byte_tree *tree = &lanes->trees[i];
    for (size_t row = 0; row < rows; row += VECTOR_SIZE) {
      *(byte_vector *)(numbers.low + row) =
          find_leaves(columns + row * lanes->column_count, lanes->columns + tree->first_node,
                      lanes->bounds + tree->first_node, tree->depth);
    }
    add_leaves(forest, &tree->leaves, lanes->leaves, &numbers, block, sums);
  }
  write_sums(forest, sums, block);
}
