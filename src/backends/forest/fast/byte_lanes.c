#include "backends/forest/fast/byte_lanes.h"

#include "base/memory.h"

enum {
  MAX_COLUMNS = UINT16_MAX / CONCH_COLUMN_UNIT,
  MAX_PADDING = 8,  // beyond this factor bit lanes always win, and the memory would be wasted
  FREE_NODES = 1 << 14,
};

typedef struct tree_filler {
  conch_byte_lanes *lanes;
  const conch_forest *forest;
  const conch_ranks *ranks;
  const conch_ranked_split *splits;
  const conch_forest_tree *source;
  const conch_byte_tree *tree;
} tree_filler;

// A leaf above the last level becomes splits that never go right.
static void fill(const tree_filler *filler, uint32_t node_number, uint32_t place) {
  const conch_byte_tree *tree = filler->tree;
  size_t at = filler->source->first_node + node_number;
  const conch_forest_node *node = &filler->forest->nodes[at];
  if (place >> tree->depth) {
    conch_leaf_table_set(&tree->leaves, filler->lanes->leaves, filler->forest, filler->source,
                         place - (1u << tree->depth), node);
  } else if (node->kind == CONCH_NODE_LEAF) {
    filler->lanes->bounds[tree->first_node + place] = INT8_MAX;
    fill(filler, node_number, 2 * place);
  } else {
    conch_ranked_split split = filler->splits[at];
    filler->lanes->columns[tree->first_node + place] =
        (uint16_t)(conch_split_column(filler->ranks, split) * CONCH_COLUMN_UNIT);
    filler->lanes->bounds[tree->first_node + place] = conch_split_bound(split);
    fill(filler, node->left, 2 * place);
    fill(filler, node->left + 1, 2 * place + 1);
  }
}

static bool is_oblivious(const conch_byte_lanes *lanes, const conch_byte_tree *tree) {
  const uint16_t *columns = lanes->columns + tree->first_node;
  const int8_t *bounds = lanes->bounds + tree->first_node;
  for (size_t place = 3; place < (size_t)1 << tree->depth; place++) {
    bool starts_level = !(place & (place - 1));
    if (!starts_level &&
        (columns[place] != columns[place - 1] || bounds[place] != bounds[place - 1]))
      return false;
  }
  return true;
}

static bool suits(const conch_forest *forest, const conch_ranks *ranks) {
  size_t padded = 0;
  for (size_t i = 0; i < forest->tree_count; i++) {
    if (forest->trees[i].depth > CONCH_BYTE_LANES_MAX_DEPTH) return false;
    padded += (size_t)2 << forest->trees[i].depth;
  }
  return !ranks->has_categories && ranks->column_count <= MAX_COLUMNS &&
         padded <= FREE_NODES + MAX_PADDING * forest->node_count;
}

conch_status conch_byte_lanes_build(conch_byte_lanes *lanes, const conch_forest *forest,
                                    const conch_ranks *ranks, const conch_ranked_split *splits,
                                    unsigned most_plane_bits) {
  if (!suits(forest, ranks)) return CONCH_OK;
  lanes->trees = conch_calloc(forest->tree_count, sizeof(*lanes->trees));
  if (!lanes->trees) return conch_out_of_memory();
  size_t leaf_size = 0;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    lanes->trees[i] = (conch_byte_tree){
        lanes->node_count, tree->depth,
        conch_leaf_table_reserve(forest, tree, tree->depth, most_plane_bits, &leaf_size)};
    lanes->node_count += (size_t)1 << tree->depth;
  }
  lanes->columns = conch_calloc_aligned(lanes->node_count, sizeof(*lanes->columns));
  lanes->bounds = conch_calloc_aligned(lanes->node_count + CONCH_ALIGNMENT, 1);
  lanes->leaves = conch_calloc_aligned(leaf_size + CONCH_ALIGNMENT, 1);
  if (!lanes->columns || !lanes->bounds || !lanes->leaves) return conch_out_of_memory();

  for (size_t i = 0; i < forest->tree_count; i++) {
    fill(&(tree_filler){lanes, forest, ranks, splits, &forest->trees[i], &lanes->trees[i]}, 0, 1);
    lanes->trees[i].oblivious = is_oblivious(lanes, &lanes->trees[i]);
  }
  return CONCH_OK;
}

void conch_byte_lanes_clear(conch_byte_lanes *lanes) {
  conch_free(lanes->trees);
  conch_free(lanes->columns);
  conch_free(lanes->bounds);
  conch_free(lanes->leaves);
  *lanes = (conch_byte_lanes){0};
}
