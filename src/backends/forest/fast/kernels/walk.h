// The kernel of fast/walk.h. Its scratch holds the rows' keys. It works on a tile of all the
// block's rows by as many trees as make MOST_CURSORS, so a tree's nodes serve every row while in
// the cache.
#pragma once

#include "backends/forest/fast/kernels/leaves.h"
#include "backends/forest/reference.h"

enum { MOST_CURSORS = 512 };

// Cursor row * tree_count + tree is at that row's node in that tree.
typedef struct walk_tile {
  size_t first_tree, tree_count, row_count;
  uint32_t nodes[MOST_CURSORS];
  const uint32_t *keys[MOST_CURSORS];  // of its row; not set if there is only one
} walk_tile;

// Copies of what a step needs, which the compiler can keep in registers.
typedef struct walker {
  const conch_forest_plan *plan;
  conch_walk_form form;
  bool lone_row;
  const void *nodes;
  const uint64_t *sets;
  const uint32_t *keys;
  unsigned slot_shift, rank_shift;
} walker;

static size_t walk_scratch_size(const conch_forest_plan *plan, size_t row_count) {
  return row_count * plan->ranks.slot_count * sizeof(uint32_t);
}

INLINE void fill_keys(const walker *w, const conch_forest_block *block, size_t row,
                      uint32_t *restrict out_keys) {
  const conch_forest *forest = w->plan->forest;
  const conch_ranks *ranks = &w->plan->ranks;
  const conch_rank_slot *slots = ranks->slots;
  size_t first_value = row * forest->feature_count, slot = 0;
  bool is_float32 = !block->rows_are_float64;
  out_keys[slot++] = 0;
  for (size_t i = 0; i < ranks->feature_count; i++) {
    const conch_ranked_feature *feature = &ranks->features[i];
    size_t at = first_value + feature->feature;
    uint32_t code = CONCH_LIKELY(is_float32 && is_simple(feature))
                        ? code_of_float(feature, ((const float *)block->rows)[at])
                        : code_of(forest, feature, value_at(block, at));
    size_t end = slot + feature->slot_count;
    do {
      uint32_t rank = conch_rank_in_slot(&slots[slot], code);
      out_keys[slot] = w->form == CONCH_WALK_PACKED
                           ? (uint32_t)slot << w->slot_shift | rank << w->rank_shift
                           : rank;
    } while (++slot < end);
  }
}

static bool in_sparse_set(const conch_forest_plan *plan, size_t node, uint32_t slot,
                          uint32_t rank) {
  const conch_ranked_feature *feature = &plan->ranks.features[plan->ranks.slots[slot].owner];
  if (!rank) return false;
  double x = rank <= feature->count ? (double)feature->categories[rank - 1] : NAN;
  return conch_forest_goes_right(plan->forest, &plan->forest->nodes[node], x);
}

INLINE uint32_t distance_to_child(const walker *w, uint32_t at) {
  if (w->form != CONCH_WALK_PACKED) return ((const conch_walk_node *)w->nodes)[at].distance;
  return ((const uint32_t *)w->nodes)[at] & ((1u << w->rank_shift) - 1);
}

INLINE uint32_t number_of_leaf(const walker *w, uint32_t at) {
  if (w->form != CONCH_WALK_PACKED) return ((const conch_walk_node *)w->nodes)[at].test;
  return ((const uint32_t *)w->nodes)[at] >> w->rank_shift;
}

INLINE uint32_t step(const walker *w, const uint32_t *keys, uint32_t at) {
  uint32_t left = at + distance_to_child(w, at);
  if (w->form == CONCH_WALK_PACKED) {
    uint32_t node = ((const uint32_t *)w->nodes)[at];
    return left + (node < keys[node >> w->slot_shift]);
  }
  const conch_walk_node *node = (const conch_walk_node *)w->nodes + at;
  uint32_t rank = keys[node->slot];
  if (w->form == CONCH_WALK_WIDE) return left + (node->test < rank);
  if (CONCH_UNLIKELY(node->test == CONCH_WALK_SPARSE_SET)) {
    return left + in_sparse_set(w->plan, at, node->slot, rank);
  }
  uint32_t bit = node->test + rank;
  return left + (uint32_t)(w->sets[bit / 64] >> bit % 64 & 1);
}

INLINE uint32_t advance(const walker *w, walk_tile *tile, size_t cursor, int steps) {
  const uint32_t *keys = w->lone_row ? w->keys : tile->keys[cursor];
  uint32_t at = tile->nodes[cursor];
  UNROLL for (int i = 0; i < steps; i++) at = step(w, keys, at);
  return tile->nodes[cursor] = at;
}

INLINE void walk_to_leaves(const walker *w, walk_tile *tile) {
  const conch_walk *walk = &w->plan->walk;
  size_t count = 0;
  for (size_t row = 0; row < tile->row_count; row++) {
    const uint32_t *keys = w->keys + row * w->plan->ranks.slot_count;
    for (size_t i = 0; i < tile->tree_count; i++, count++) {
      tile->nodes[count] = step(w, keys, walk->trees[tile->first_tree + i].root);
      if (!w->lone_row) tile->keys[count] = keys;
    }
  }
  for (uint32_t taken = 1; taken < walk->blind_steps; taken++) {
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) advance(w, tile, i, 1);
  }
  if (walk->blind_steps_suffice) return;

  uint16_t moving[MOST_CURSORS];
  for (size_t i = 0; i < count; i++) moving[i] = (uint16_t)i;
  while (count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
      uint16_t cursor = moving[kept] = moving[i];
      kept += distance_to_child(w, tile->nodes[cursor]) != 0;
    }
    count = kept;
    for (size_t i = 0; i < count; i++) advance(w, tile, moving[i], 2);
  }
}

static void add_any_leaves(const conch_forest *forest, const walk_tile *tile,
                           const conch_forest_block *block) {
  size_t size = conch_margin_size(forest), outputs = forest->output_count;
  for (size_t row = 0, cursor = 0; row < tile->row_count; row++) {
    void *margins = (char *)block->out_margins + row * outputs * size;
    for (size_t i = 0; i < tile->tree_count; i++) {
      const conch_forest_tree *tree = &forest->trees[tile->first_tree + i];
      const conch_forest_node *leaf = &forest->nodes[tile->nodes[cursor++]];
      if (tree->leaf_kind == CONCH_LEAF_VECTOR) {
        const double *values = forest->leaf_values + leaf->values.first;
        for (size_t k = 0; k < outputs; k++) add_margin(margins, k, size, values[k]);
      } else {
        bool linear = tree->leaf_kind == CONCH_LEAF_LINEAR;
        add_margin(margins, tree->output, size,
                   linear ? linear_value(forest, leaf->linear, block, row) : leaf->value);
      }
    }
  }
}

INLINE void add_scalar_leaves(const walker *w, const walk_tile *tile, size_t size,
                              void *restrict margins) {
  const conch_forest *forest = w->plan->forest;
  const conch_walk_tree *trees = w->plan->walk.trees + tile->first_tree;
  const conch_forest_tree *sources = forest->trees + tile->first_tree;
  const void *leaves = w->plan->walk.leaves;
  size_t outputs = forest->output_count, count = tile->tree_count;
  for (size_t row = 0; row < tile->row_count; row++) {
    const uint32_t *nodes = tile->nodes + row * count;
    if (outputs == 1) {
      // The same loop, but the compiler can see that the sum may stay in a register.
      for (size_t i = 0; i < count; i++) {
        size_t leaf = trees[i].first_leaf + number_of_leaf(w, nodes[i]);
        add_margin(margins, row, size, load_margin(leaves, leaf, size));
      }
      continue;
    }
    for (size_t i = 0; i < count; i++) {
      size_t leaf = trees[i].first_leaf + number_of_leaf(w, nodes[i]);
      add_margin(margins, row * outputs + sources[i].output, size, load_margin(leaves, leaf, size));
    }
  }
}

INLINE void walk_block(const conch_forest_plan *plan, const conch_forest_block *block,
                       conch_walk_form form, bool lone_row) {
  const conch_forest *forest = plan->forest;
  const conch_walk *walk = &plan->walk;
  const walker w = {plan,       form,           lone_row,         walk->nodes,
                    walk->sets, block->scratch, walk->slot_shift, walk->rank_shift};
  size_t size = conch_margin_size(forest), outputs = forest->output_count;
  walk_tile tile;
  tile.row_count = lone_row ? 1 : block->row_count;
  for (size_t row = 0; row < tile.row_count; row++) {
    fill_keys(&w, block, row, (uint32_t *)block->scratch + row * plan->ranks.slot_count);
    for (size_t k = 0; k < outputs; k++) {
      store_margin(block->out_margins, row * outputs + k, size, forest->base_margins[k]);
    }
  }
  size_t most_trees = MOST_CURSORS / tile.row_count;
  for (tile.first_tree = 0; tile.first_tree < forest->tree_count; tile.first_tree += most_trees) {
    tile.tree_count = CONCH_MIN(most_trees, forest->tree_count - tile.first_tree);
    walk_to_leaves(&w, &tile);
    if (!walk->all_scalar) {
      add_any_leaves(forest, &tile, block);
    } else if (size == sizeof(float)) {
      add_scalar_leaves(&w, &tile, sizeof(float), block->out_margins);
    } else {
      add_scalar_leaves(&w, &tile, sizeof(double), block->out_margins);
    }
  }
}

static void run_walk(const conch_forest_plan *plan, const conch_forest_block *block) {
  if (plan->walk.form == CONCH_WALK_SETS) {
    walk_block(plan, block, CONCH_WALK_SETS, false);
  } else if (plan->walk.form == CONCH_WALK_WIDE) {
    walk_block(plan, block, CONCH_WALK_WIDE, false);
  } else if (block->row_count > 1) {
    walk_block(plan, block, CONCH_WALK_PACKED, false);
  } else {
    walk_block(plan, block, CONCH_WALK_PACKED, true);
  }
}
