#include "backends/forest/fast/crowns.h"

#include "base/memory.h"

enum { LEAST_TREES = 16 };  // fewer are walked sooner than one group is crossed

typedef struct crown_filler {
  const conch_ranks *ranks;
  const conch_forest_node *nodes;  // of one tree, as are the splits
  const conch_ranked_split *splits;
  int8_t *lane;
  size_t vector_size;
} crown_filler;

// A leaf becomes splits that never go right, and is its own left child.
static void fill(const crown_filler *filler, uint32_t node_number, size_t place) {
  const conch_forest_node *node = &filler->nodes[node_number];
  conch_ranked_split split = filler->splits[node_number];
  bool leaf = node->kind == CONCH_NODE_LEAF;
  uint32_t left = leaf ? node_number : node->left;
  size_t size = filler->vector_size, last_level = CONCH_CROWN_BOUNDS / 2;
  filler->lane[place * size] = (int8_t)(leaf ? 0 : conch_split_column(filler->ranks, split));
  filler->lane[(CONCH_CROWN_BOUNDS + place) * size] = leaf ? INT8_MAX : conch_split_bound(split);
  if (place >= last_level) {
    filler->lane[(CONCH_CROWN_CHILDREN + place - last_level) * size] = (int8_t)left;
    return;
  }
  fill(filler, left, 2 * place);
  if (!leaf) fill(filler, left + 1, 2 * place + 1);
}

conch_status conch_crowns_build(const conch_forest *forest, const conch_ranks *ranks,
                                const conch_ranked_split *splits, size_t vector_size,
                                unsigned most_table_bits, int8_t **out_groups) {
  *out_groups = NULL;
  if (forest->tree_count < LEAST_TREES || ranks->has_categories || !most_table_bits ||
      ranks->column_count > (size_t)1 << most_table_bits) {
    return CONCH_OK;
  }
  size_t lanes = conch_round_up(forest->tree_count, vector_size);
  int8_t *groups = *out_groups = conch_calloc_aligned(lanes, CONCH_CROWN_VECTORS);
  if (!groups) return conch_out_of_memory();
  for (size_t i = 0; i < forest->tree_count; i++) {
    size_t root = forest->trees[i].first_node, lane = i % vector_size;
    int8_t *group = groups + (i - lane) * CONCH_CROWN_VECTORS;
    fill(&(crown_filler){ranks, forest->nodes + root, splits + root, group + lane, vector_size}, 0,
         1);
  }
  return CONCH_OK;
}
