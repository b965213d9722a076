// The kernel of fast/walk.h. Its scratch holds the rows' keys, and one row's codes. It works on
// tiles of MOST_CURSORS, which have as many rows as they can, so a tree's nodes serve every row
// while in the cache.
#pragma once

#include "backends/forest/fast/kernels/crowns.h"
#include "backends/forest/fast/kernels/leaves.h"
#include "backends/forest/walk_row.h"

enum { MOST_CURSORS = 512, MOST_TILE_ROWS = 128 };

// Cursor row * tree_count + tree is at that row's node in that tree.
typedef struct walk_tile {
  size_t first_tree, tree_count, first_row, row_count;
  uint32_t nodes[MOST_CURSORS];
  const uint32_t *keys[MOST_CURSORS];                        // of its row; not set for crowns
  _Alignas(VECTOR_SIZE) int8_t columns[MOST_CROWN_COLUMNS];  // only for crowns
} walk_tile;

// Copies of what a step needs, which the compiler can keep in registers.
typedef struct walker {
  const conch_forest_plan *plan;
  conch_walk_form form;
  bool crowns;  // then there is only one row
  const void *nodes;
  const uint64_t *sets;
  const uint32_t *keys;
  unsigned slot_shift, rank_shift;
  uint32_t distance_mask;
} walker;

static size_t walk_scratch_size(const conch_forest_plan *plan, size_t row_count) {
  return (row_count * plan->ranks.slot_count + plan->ranks.feature_count) * sizeof(uint32_t);
}

INLINE void fill_keys(const walker *w, const uint32_t *codes, uint32_t *restrict out_keys) {
  const conch_rank_slot *slots = w->plan->ranks.slots;
  out_keys[0] = 0;
  for (uint32_t i = 1, count = (uint32_t)w->plan->ranks.slot_count; i < count; i++) {
    uint32_t rank = conch_rank_in_slot(&slots[i], codes[slots[i].owner]);
    out_keys[i] = w->form == CONCH_WALK_PACKED ? i << w->slot_shift | rank << w->rank_shift : rank;
  }
}

static bool in_sparse_set(const conch_forest_plan *plan, size_t node, uint32_t slot,
                          uint32_t rank) {
  const conch_ranked_feature *feature = &plan->ranks.features[plan->ranks.slots[slot].owner];
  if (!rank) return false;
  const conch_forest_node *split = &plan->forest->nodes[node];
  if (rank > feature->count) return split->missing_right;
  return is_in_set(plan->forest->categories, split->categories, feature->categories[rank - 1]);
}

INLINE size_t distance_to_child(const walker *w, size_t at) {
  if (w->form == CONCH_WALK_SETS) return ((const conch_walk_node *)w->nodes)[at].distance;
  if (w->form == CONCH_WALK_WIDE)
    return ((const conch_wide_node *)w->nodes)[at].slot_and_distance & w->distance_mask;
  return ((const uint32_t *)w->nodes)[at] & w->distance_mask;
}

INLINE uint32_t number_of_leaf(const walker *w, size_t at) {
  if (w->form == CONCH_WALK_SETS) return ((const conch_walk_node *)w->nodes)[at].test;
  if (w->form == CONCH_WALK_WIDE) return ((const conch_wide_node *)w->nodes)[at].test;
  return ((const uint32_t *)w->nodes)[at] >> w->rank_shift;
}

// at + distance + (test < *key). Compilers spend five instructions on it, and this is the inner
// loop.
INLINE size_t child(size_t at, size_t distance, uint32_t test, const uint32_t *key) {
#if defined(__AVX2__)
  __asm__("cmpl %3, %2; adcq %1, %0" : "+r"(at) : "r"(distance), "r"(test), "m"(*key) : "cc");
  return at;
#else
  return at + distance + (test < *key);
#endif
}

INLINE size_t step(const walker *w, const uint32_t *keys, size_t at) {
  size_t distance = distance_to_child(w, at);
  if (w->form == CONCH_WALK_PACKED) {
    uint32_t node = ((const uint32_t *)w->nodes)[at];
    return child(at, distance, node, &keys[node >> w->slot_shift]);
  }
  if (w->form == CONCH_WALK_WIDE) {
    const conch_wide_node *wide = (const conch_wide_node *)w->nodes + at;
    return child(at, distance, wide->test, &keys[wide->slot_and_distance >> w->rank_shift]);
  }
  const conch_walk_node *node = (const conch_walk_node *)w->nodes + at;
  if (CONCH_UNLIKELY(node->test == CONCH_WALK_SPARSE_SET)) {
    return at + distance + in_sparse_set(w->plan, at, node->slot, keys[node->slot]);
  }
  uint32_t bit = node->test + keys[node->slot];
  return at + distance + (w->sets[bit / 64] >> bit % 64 & 1);
}

INLINE size_t advance(const walker *w, walk_tile *tile, size_t cursor, int steps) {
  const uint32_t *keys = w->crowns ? w->keys : tile->keys[cursor];
  size_t at = tile->nodes[cursor];
  UNROLL for (int i = 0; i < steps; i++) at = step(w, keys, at);
  tile->nodes[cursor] = (uint32_t)at;
  return at;
}

// Returns how many steps the cursors have taken.
INLINE uint32_t start_cursors(const walker *w, walk_tile *tile) {
  const uint32_t *roots = w->plan->walk.roots + tile->first_tree;
  if (w->crowns) {
    _Alignas(VECTOR_SIZE) uint8_t exits[MOST_CURSORS];
    cross_crowns(w->plan, tile->columns, tile->first_tree, tile->tree_count, exits);
    for (size_t first = 0; first < tile->tree_count; first += VECTOR_SIZE) {
      for (size_t i = 0; i < VECTOR_SIZE; i++)
        tile->nodes[first + i] = roots[first + i] + exits[first + i];
    }
    return CONCH_CROWN_DEPTH;
  }
  for (size_t row = 0, cursor = 0; row < tile->row_count; row++) {
    const uint32_t *keys = w->keys + (tile->first_row + row) * w->plan->ranks.slot_count;
    for (size_t i = 0; i < tile->tree_count; i++, cursor++) {
      tile->nodes[cursor] = (uint32_t)step(w, keys, step(w, keys, roots[i]));
      tile->keys[cursor] = keys;
    }
  }
  return 2;
}

INLINE void walk_to_leaves(const walker *w, walk_tile *tile) {
  const conch_walk *walk = &w->plan->walk;
  size_t count = tile->row_count * tile->tree_count;
  // Below the crowns, a lone row's nodes are seldom near, and single steps overlap more loads.
  const int stride = w->crowns ? 1 : 2;
  for (uint32_t taken = start_cursors(w, tile); taken < walk->blind_steps; taken += stride) {
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++) advance(w, tile, i, stride);
  }
  if (walk->blind_steps_suffice) return;

  // Dropping cursors is a loop of its own, so that no store's address waits for a slow load.
  uint16_t moving[MOST_CURSORS];
  bool goes_on[MOST_CURSORS];
  for (size_t i = 0; i < count; i++) {
    moving[i] = (uint16_t)i;
    goes_on[i] = distance_to_child(w, tile->nodes[i]) != 0;
  }
  while (count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
      moving[kept] = moving[i];
      kept += goes_on[i];
    }
    count = kept;
    for (size_t i = 0; i < count; i++) {
      goes_on[i] = distance_to_child(w, advance(w, tile, moving[i], 2)) != 0;
    }
  }
}

static void add_any_leaves(const conch_forest *forest, const walk_tile *tile,
                           const conch_forest_block *block) {
  size_t size = conch_margin_size(forest), outputs = forest->output_count;
  for (size_t row = tile->first_row, cursor = 0; row < tile->first_row + tile->row_count; row++) {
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
  const uint32_t *first_leaves = w->plan->walk.first_leaves + tile->first_tree;
  const conch_forest_tree *sources = forest->trees + tile->first_tree;
  const void *leaves = w->plan->walk.leaves;
  size_t outputs = forest->output_count, count = tile->tree_count;
  for (size_t row = 0; row < tile->row_count; row++) {
    const uint32_t *nodes = tile->nodes + row * count;
    if (outputs == 1) {
      // The same loop, but the compiler can see that the sum may stay in a register.
      for (size_t i = 0; i < count; i++) {
        size_t leaf = first_leaves[i] + number_of_leaf(w, nodes[i]);
        add_margin(margins, row, size, load_margin(leaves, leaf, size));
      }
      continue;
    }
    for (size_t i = 0; i < count; i++) {
      size_t leaf = first_leaves[i] + number_of_leaf(w, nodes[i]);
      add_margin(margins, row * outputs + sources[i].output, size, load_margin(leaves, leaf, size));
    }
  }
}

INLINE void add_vector_leaves(const walker *w, const walk_tile *tile, size_t size,
                              void *restrict margins) {
  const conch_walk *walk = &w->plan->walk;
  size_t width = walk->leaf_width;
  for (size_t row = 0, cursor = 0; row < tile->row_count; row++) {
    for (size_t i = 0; i < tile->tree_count; i++) {
      size_t leaf =
          walk->first_leaves[tile->first_tree + i] + number_of_leaf(w, tile->nodes[cursor++]);
      for (size_t k = 0; k < width; k++)
        add_margin(margins, row * width + k, size,
                   load_margin(walk->leaves, leaf * width + k, size));
    }
  }
}

INLINE void add_tabled_leaves(const walker *w, const walk_tile *tile, size_t size, char *margins) {
  margins += tile->first_row * w->plan->forest->output_count * size;
  if (w->plan->walk.leaf_width == 1) {
    add_scalar_leaves(w, tile, size, margins);
  } else {
    add_vector_leaves(w, tile, size, margins);
  }
}

// If the rows will touch most of a tree, it comes faster in order than as they ask for it.
static void fetch_tree(const conch_forest_plan *plan, size_t index, size_t row_count) {
  enum { INTO_L2 = 2, LINES_PER_ROW = 8 };
  const conch_forest_tree *tree = &plan->forest->trees[index];
  size_t node_size = conch_walk_node_size(plan->walk.form), size = tree->node_count * node_size;
  if (size > row_count * LINES_PER_ROW * CONCH_ALIGNMENT) return;
  const char *nodes = (const char *)plan->walk.nodes + tree->first_node * node_size;
  for (size_t at = 0; at < size; at += CONCH_ALIGNMENT) __builtin_prefetch(nodes + at, 0, INTO_L2);
}

INLINE void walk_block(const conch_forest_plan *plan, const conch_forest_block *block,
                       conch_walk_form form, bool crowns) {
  const conch_forest *forest = plan->forest;
  const conch_walk *walk = &plan->walk;
  const walker w = {plan,
                    form,
                    crowns,
                    walk->nodes,
                    walk->sets,
                    block->scratch,
                    walk->slot_shift,
                    walk->rank_shift,
                    (uint32_t)((UINT64_C(1) << walk->rank_shift) - 1)};
  size_t size = conch_margin_size(forest), outputs = forest->output_count;
  walk_tile tile;
  size_t rows = crowns ? 1 : block->row_count;
  uint32_t *keys = block->scratch, *codes = keys + rows * plan->ranks.slot_count;
  bool needs_keys = !crowns || !walk->blind_steps_suffice || walk->blind_steps > CONCH_CROWN_DEPTH;
  for (size_t row = 0; row < rows; row++) {
    code_row(plan, block, row, codes);
    if (crowns) fill_row_columns(&plan->ranks, codes, tile.columns);
    if (needs_keys) fill_keys(&w, codes, keys + row * plan->ranks.slot_count);
    for (size_t k = 0; k < outputs; k++) {
      store_margin(block->out_margins, row * outputs + k, size, forest->base_margins[k]);
    }
  }
  size_t most_rows = CONCH_MIN(rows, MOST_TILE_ROWS), most_trees = MOST_CURSORS / most_rows;
  if (rows > most_rows) most_trees = 1;
  for (tile.first_tree = 0; tile.first_tree < forest->tree_count; tile.first_tree += most_trees) {
    tile.tree_count = CONCH_MIN(most_trees, forest->tree_count - tile.first_tree);
    if (rows > most_rows) fetch_tree(plan, tile.first_tree, rows);
    for (tile.first_row = 0; tile.first_row < rows; tile.first_row += most_rows) {
      tile.row_count = CONCH_MIN(most_rows, rows - tile.first_row);
      walk_to_leaves(&w, &tile);
      if (!walk->leaf_width) {
        add_any_leaves(forest, &tile, block);
      } else if (size == sizeof(float)) {
        add_tabled_leaves(&w, &tile, sizeof(float), block->out_margins);
      } else {
        add_tabled_leaves(&w, &tile, sizeof(double), block->out_margins);
      }
    }
  }
}

static void run_walk(const conch_forest_plan *plan, const conch_forest_block *block) {
  if (plan->walk.form == CONCH_WALK_SETS) {
    walk_block(plan, block, CONCH_WALK_SETS, false);
  } else if (plan->walk.form == CONCH_WALK_WIDE) {
    walk_block(plan, block, CONCH_WALK_WIDE, false);
  } else if (!MOST_PLANE_BITS || !plan->crowns) {
    walk_block(plan, block, CONCH_WALK_PACKED, false);
  } else {
    for (size_t row = 0; row < block->row_count; row++) {
      conch_forest_block lone = conch_forest_block_part(plan->forest, block, row, 1);
      walk_block(plan, &lone, CONCH_WALK_PACKED, true);
    }
  }
}
