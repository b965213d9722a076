// The kernel of fast/bit_lanes.h, included once for each type of mask: MASK is the type, and
// NAMED(name) adds its suffix. Its scratch holds the sums, the table of masks, and `past`.
//
// Row r is bit r / sizeof(MASK) of byte r % sizeof(MASK). So transposing the 8 by 8 bits of the
// same byte in eight masks leaves the rows' numbers in order, and no byte ever changes its place.

#include "backends/forest/fast/kernels/leaves.h"

static size_t NAMED(bit_lanes_scratch_size)(const conch_forest_plan *plan, size_t row_count) {
  const conch_bit_lanes *lanes = &plan->bit_lanes;
  return sums_size(plan->forest, row_count) +
         (lanes->mask_count + lanes->most_leaves + CONCH_GAP_GROUP) * sizeof(MASK);
}

INLINE MASK *NAMED(mask_at)(MASK *masks, size_t scaled_index) {
  return (MASK *)((char *)masks + scaled_index * (sizeof(MASK) / CONCH_MASK_UNIT));
}

static void NAMED(fill_slot)(const conch_ranked_feature *feature, conch_rank_slot slot,
                             const uint32_t *codes, size_t rows, MASK *masks) {
  uint32_t top = conch_top_rank(feature);
  memset(masks, 0, (top + 1) * sizeof(MASK));
  for (size_t first = 0, bit = 1; first < rows; first += sizeof(MASK), bit *= 2) {
    uint32_t starts[sizeof(MASK)];
    for (size_t i = 0; i < sizeof(MASK); i++) {
      starts[i] = conch_rank_in_slot(&slot, codes[first + i]) * (uint32_t)sizeof(MASK);
    }
    UNROLL for (size_t i = 0; i < sizeof(MASK); i++)((uint8_t *)masks + i)[starts[i]] |=
        (uint8_t)bit;
  }
  if (feature->categorical) return;
  MASK higher = masks[top];
  for (MASK *mask = masks + top; mask-- > masks;) *mask = higher |= *mask;
}

static void NAMED(fill_masks)(const conch_forest_plan *plan, const conch_forest_block *block,
                              MASK *masks) {
  column_coder coder;
  *masks++ = (MASK){0};
  for (size_t i = 0; i < plan->ranks.feature_count; i++) {
    const conch_ranked_feature *feature = &plan->ranks.features[i];
    const uint32_t *codes = code_column(plan, i, block, &coder);
    for (uint32_t j = 0; j < feature->slot_count; j++) {
      conch_rank_slot slot = plan->ranks.slots[feature->first_slot + j];
      NAMED(fill_slot)(feature, slot, codes, block->row_count, masks);
      masks += conch_top_rank(feature) + 1;
    }
  }
}

INLINE void NAMED(unite)(const conch_mask_union *unions, size_t count, MASK *masks) {
  for (const conch_mask_union *step = unions; count--; step++) {
    MASK all = {0};
    UNROLL for (int i = 0; i < CONCH_UNION_SIZE; i++) all |= *NAMED(mask_at)(masks, step->parts[i]);
    *NAMED(mask_at)(masks, step->result) = all;
  }
}

INLINE void NAMED(find_gaps)(const conch_bit_split *splits, size_t count, MASK *masks, MASK *past) {
  UNROLL for (size_t i = 1; i <= CONCH_GAP_GROUP; i++) past[count + i] = (MASK){0};
  _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) {
    const conch_bit_split *split = &splits[i];
    if (sizeof(MASK) > 8) __builtin_prefetch(NAMED(mask_at)(masks, split[CONCH_SPLITS_AHEAD].mask));
    MASK right = *NAMED(mask_at)(past, split->gap_before) & *NAMED(mask_at)(masks, split->mask);
    *NAMED(mask_at)(past, split->gap) = *NAMED(mask_at)(past, split->gap_after) | right;
  }
}

// Bits 0 to 7 of the Gray code of how many of `past[1]` to `past[count]` hold each row.
INLINE void NAMED(fold_gaps)(const MASK *past, size_t count, MASK *out_bits) {
  UNROLL for (int bit = 0; bit < 8; bit++) out_bits[bit] = (MASK){0};
  for (size_t group = 0; group <= count; group += CONCH_GAP_GROUP) {
    const MASK *gaps = past + group;
    out_bits[0] ^= gaps[1] ^ gaps[3] ^ gaps[5] ^ gaps[7];
    out_bits[1] ^= gaps[2] ^ gaps[6];
    out_bits[2] ^= gaps[4];
  }
  UNROLL for (int bit = 3; bit < 8; bit++) {
    for (size_t gap = (size_t)1 << bit; gap <= count; gap += (size_t)2 << bit) {
      out_bits[bit] ^= past[gap];
    }
  }
}

INLINE void NAMED(transpose_bits)(MASK *bits, uint8_t *out_numbers) {
  static const uint64_t stays[] = {0, 0x5555555555555555, 0x3333333333333333, 0,
                                   0x0f0f0f0f0f0f0f0f};
  UNROLL for (int span = 1; span < 8; span *= 2) {
    UNROLL for (int i = 0; i < 8; i++) {
      if (i & span) continue;
      MASK change = (bits[i] >> span ^ bits[i + span]) & stays[span];
      bits[i + span] ^= change;
      bits[i] ^= change << span;
    }
  }
  UNROLL for (int i = 0; i < 8; i++) memcpy(out_numbers + i * sizeof(MASK), &bits[i], sizeof(MASK));
}

static void NAMED(find_high_numbers)(const MASK *past, size_t count, uint8_t *out_numbers) {
  MASK bits[8] = {0};
  for (size_t gap = 256; gap <= count; gap += 256) bits[__builtin_ctzll(gap) - 8] ^= past[gap];
  NAMED(transpose_bits)(bits, out_numbers);
}

static void NAMED(run_bit_lanes)(const conch_forest_plan *plan, const conch_forest_block *block) {
  const conch_forest *forest = plan->forest;
  const conch_bit_lanes *lanes = &plan->bit_lanes;
  uint8_t *sums = block->scratch;
  MASK *masks = (MASK *)(sums + sums_size(forest, block->row_count));
  MASK *past = masks + lanes->mask_count;
  NAMED(fill_masks)(plan, block, masks);
  start_sums(forest, block->row_count, sums);
  past[0] = ~(MASK){0};

  leaf_numbers numbers;
  rows_ahead ahead = find_rows_ahead(forest, block);
  const conch_bit_split *splits = lanes->splits;
  size_t first_union = 0;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_bit_tree *tree = &lanes->trees[i];
    size_t count = tree->split_count;
    fetch_ahead(&ahead);
    if (tree->union_count) NAMED(unite)(lanes->unions + first_union, tree->union_count, masks);
    NAMED(find_gaps)(splits, count, masks, past);
    MASK bits[8];
    NAMED(fold_gaps)(past, count, bits);
    NAMED(transpose_bits)(bits, numbers.low);
    if (tree->leaves.bits > 8) NAMED(find_high_numbers)(past, count, numbers.high);
    add_leaves(forest, &tree->leaves, lanes->leaves, &numbers, block, sums);
    splits += count;
    first_union += tree->union_count;
  }
  write_sums(forest, sums, block);
}

#undef MASK
#undef NAMED
