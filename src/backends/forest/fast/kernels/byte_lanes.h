// The kernel of fast/byte_lanes.h. Its scratch holds the sums, and then all columns for the first
// vector of rows, all for the second, and so on.
#pragma once

#include "backends/forest/fast/kernels/blend.h"
#include "backends/forest/fast/kernels/leaves.h"

static size_t byte_lanes_scratch_size(const conch_forest_plan *plan, size_t row_count) {
  return sums_size(plan->forest, row_count) + plan->ranks.column_count * padded_rows(row_count);
}

INLINE void narrow_ranks(const uint32_t *restrict codes, conch_rank_slot slot, uint32_t lowest,
                         int8_t *restrict out_bytes) {
  for (size_t i = 0; i < VECTOR_SIZE; i++) {
    out_bytes[i] = conch_column_value(conch_rank_in_slot(&slot, codes[i]), lowest);
  }
}

static void fill_columns(const conch_forest_plan *plan, const conch_forest_block *block,
                         int8_t *column) {
  column_coder coder;
  size_t column_count = plan->ranks.column_count;
  for (size_t i = 0; i < plan->ranks.feature_count; i++) {
    const conch_ranked_feature *feature = &plan->ranks.features[i];
    const uint32_t *codes = code_column(plan, i, block, &coder);
    for (uint32_t j = 0; j < feature->slot_count; j++) {
      conch_rank_slot slot = plan->ranks.slots[feature->first_slot + j];
      for (uint32_t lowest = 0; lowest < feature->count; lowest += CONCH_COLUMN_THRESHOLDS) {
        for (size_t row = 0; row < block->row_count; row += VECTOR_SIZE) {
          narrow_ranks(codes + row, slot, lowest, column + row * column_count);
        }
        column += VECTOR_SIZE;
      }
    }
  }
}

#define DESCEND(level)                                                     \
  if (CONCH_UNLIKELY(depth == (level))) return places;                     \
  turns[level] = greater(blend_##level(source, 1 << (level), 1, turns),    \
                         look_up(bounds + (1 << (level)), level, places)); \
  places = append_bit(places, turns[level])

// Not inlined: among its caller's values, gcc runs out of registers for the columns' addresses.
__attribute__((noinline)) static byte_vector find_leaves(const int8_t *columns,
                                                         const uint16_t *nodes,
                                                         const int8_t *bounds, uint32_t depth) {
  lane_mask turns[CONCH_BYTE_LANES_MAX_DEPTH];
  const blend_source source = {columns, true, nodes};
  byte_vector places = {0};
  FIRST_SIX_LEVELS(DESCEND);
  DESCEND(6);
  DESCEND(7);
  return places;
}
#undef DESCEND

// Level by level, for all the vectors of rows, which lie `stride` bytes apart.
static void find_oblivious_leaves(const conch_byte_lanes *lanes, const conch_byte_tree *tree,
                                  const int8_t *columns, size_t stride, size_t vectors,
                                  byte_vector *restrict out_places) {
  enum { VECTORS = CONCH_BYTE_LANES_ROWS / VECTOR_SIZE };
  byte_vector places[VECTORS] = {0};
  for (size_t place = 1; place < (size_t)1 << tree->depth; place *= 2) {
    size_t node = tree->first_node + place;
    const int8_t *column =
        columns + (size_t)lanes->columns[node] * (VECTOR_SIZE / CONCH_COLUMN_UNIT);
    byte_vector bound = lanes->bounds[node] - (byte_vector){0};
    UNROLL for (size_t i = 0; i < VECTORS; i++) {
      if (i == vectors) break;
      places[i] =
          append_bit(places[i], greater(*(const byte_vector *)(column + i * stride), bound));
    }
  }
  UNROLL for (size_t i = 0; i < VECTORS; i++) out_places[i] = places[i];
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
  rows_ahead ahead = find_rows_ahead(forest, block);
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_byte_tree *tree = &lanes->trees[i];
    fetch_ahead(&ahead);
    if (tree->oblivious) {
      find_oblivious_leaves(lanes, tree, columns, plan->ranks.column_count * VECTOR_SIZE,
                            padded_rows(rows) / VECTOR_SIZE, (byte_vector *)numbers.low);
    }
    for (size_t row = 0; !tree->oblivious && row < rows; row += VECTOR_SIZE) {
      *(byte_vector *)(numbers.low + row) =
          find_leaves(columns + row * plan->ranks.column_count, lanes->columns + tree->first_node,
                      lanes->bounds + tree->first_node, tree->depth);
    }
    add_leaves(forest, &tree->leaves, lanes->leaves, &numbers, block, sums);
  }
  write_sums(forest, sums, block);
}
