// The kernel of fast/crowns.h.
#pragma once

#include "backends/forest/fast/crowns.h"
#include "backends/forest/fast/kernels/blend.h"

enum { MOST_CROWN_COLUMNS = 256 };

static void fill_row_columns(const conch_ranks *ranks, const uint32_t *codes,
                             int8_t *restrict out_columns) {
  const conch_rank_slot *slot = ranks->slots + 1, *end = ranks->slots + ranks->slot_count;
  if (ranks->most_thresholds <= CONCH_COLUMN_THRESHOLDS) {
    for (; slot < end; slot++) {
      *out_columns++ = (int8_t)((int32_t)conch_rank_in_slot(slot, codes[slot->owner]) + INT8_MIN);
    }
    return;
  }
  for (; slot < end; slot++) {
    uint32_t rank = conch_rank_in_slot(slot, codes[slot->owner]);
    uint32_t count = ranks->features[slot->owner].count;
    for (uint32_t lowest = 0; lowest < count; lowest += CONCH_COLUMN_THRESHOLDS) {
      *out_columns++ = conch_column_value(rank, lowest);
    }
  }
}

#define DESCEND(level)                                                                         \
  turns[level] = greater(look_up(columns, bits, blend_##level(group, 1 << (level), 1, turns)), \
                         blend_##level(group, CONCH_CROWN_BOUNDS + (1 << (level)), 1, turns))

INLINE byte_vector cross_group(blend_source group, const int8_t *columns, unsigned bits) {
  lane_mask turns[CONCH_CROWN_DEPTH];
  FIRST_SIX_LEVELS(DESCEND);
  return blend_5(group, CONCH_CROWN_CHILDREN, 1, turns) + append_bit((byte_vector){0}, turns[5]);
}
#undef DESCEND

// Gives the node, counted from its root, at which a row leaves each tree's crown. `columns` holds
// the row's values. `first_tree` starts a group, and the results fill whole vectors.
static void cross_crowns(const conch_forest_plan *plan, const int8_t *columns, size_t first_tree,
                         size_t tree_count, uint8_t *out_nodes) {
  unsigned bits = conch_bits_for(CONCH_MAX(plan->ranks.column_count, 1) - 1);
  for (size_t i = 0; i < tree_count; i += VECTOR_SIZE) {
    blend_source group = {plan->crowns + (first_tree + i) * CONCH_CROWN_VECTORS};
    *(byte_vector *)(out_nodes + i) = cross_group(group, columns, bits);
  }
}
