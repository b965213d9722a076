#include "backends/forest/fast/walk.h"

#include "backends/forest/fast/leaves.h"
#include "backends/forest/values.h"
#include "base/memory.h"

// A set gets a bit for every rank if that takes no more than this, so memory stays in proportion.
enum { FREE_SET_BITS = 4096, SET_BITS_PER_MEMBER = 256 };

// How many splits a row meets, if rows divide as the training weight did. `shares` is scratch.
static double expected_steps(const conch_forest_node *nodes, uint32_t count, float *shares) {
  double steps = 0;
  shares[0] = 1;
  for (uint32_t i = 0; i < count; i++) {
    if (nodes[i].kind == CONCH_NODE_LEAF) continue;
    uint32_t left = nodes[i].left;
    float part = nodes[left].cover / (nodes[left].cover + nodes[left + 1].cover);
    shares[left] = shares[i] * (part >= 0 && part <= 1 ? part : 0.5f);
    shares[left + 1] = shares[i] - shares[left];
    steps += shares[i];
  }
  return steps;
}

static conch_status choose_steps(conch_walk *walk, const conch_forest *forest,
                                 uint32_t most_nodes) {
  float *shares = conch_calloc(most_nodes + 1, sizeof(*shares));
  if (!shares) return conch_out_of_memory();
  uint32_t depth = 0;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    walk->mean_steps += expected_steps(forest->nodes + tree->first_node, tree->node_count, shares);
    depth = CONCH_MAX(depth, tree->depth);
  }
  conch_free(shares);
  // Looking for arrivals costs about as much as three wasted steps.
  double mean = walk->mean_steps / (double)CONCH_MAX(forest->tree_count, 1);
  walk->blind_steps_suffice = depth <= mean + 3;
  walk->blind_steps = walk->blind_steps_suffice ? depth : (uint32_t)mean;
  return CONCH_OK;
}

static void choose_form(conch_walk *walk, const conch_ranks *ranks, uint32_t most_nodes) {
  // The nodes between a node and its child head disjoint subtrees, so they are fewer than leaves.
  uint32_t most_leaves = most_nodes / 2 + 1;
  unsigned rank_shift = conch_bits_for(most_leaves);
  unsigned slot_shift = rank_shift + conch_bits_for(CONCH_MAX(ranks->most_thresholds, most_leaves));
  unsigned slot_bits = conch_bits_for(ranks->slot_count);
  walk->rank_shift = rank_shift;
  if (ranks->has_categories || rank_shift + slot_bits > 32) {
    walk->form = CONCH_WALK_SETS;
  } else if (slot_shift + slot_bits > 32) {
    walk->form = CONCH_WALK_WIDE;
  } else {
    walk->form = CONCH_WALK_PACKED;
    walk->slot_shift = slot_shift;
  }
}

static void set_bit(uint64_t *bits, uint64_t number) {
  bits[number / 64] |= UINT64_C(1) << number % 64;
}

// Turns the nodes' tests into places in `sets`. `zeros` covers every test and leaf number.
static conch_status build_sets(conch_walk *walk, const conch_forest *forest,
                               const conch_ranks *ranks, uint32_t zeros) {
  conch_walk_node *nodes = walk->nodes;
  uint64_t size = (uint64_t)zeros + ranks->most_thresholds;
  for (size_t i = 0; i < forest->node_count; i++) {
    const conch_forest_node *node = &forest->nodes[i];
    if (node->kind == CONCH_NODE_NUMERICAL) nodes[i].test = zeros - 1 - nodes[i].test;
    if (node->kind != CONCH_NODE_CATEGORICAL) continue;
    uint64_t bits = (uint64_t)ranks->slots[nodes[i].slot].missing_rank + 1;
    bool sparse = bits > FREE_SET_BITS + (uint64_t)SET_BITS_PER_MEMBER * node->categories.count ||
                  size + bits >= CONCH_WALK_SPARSE_SET;
    nodes[i].test = sparse ? CONCH_WALK_SPARSE_SET : (uint32_t)size;
    if (!sparse) size += bits;
  }
  if (!(walk->sets = conch_calloc(size / 64 + 1, sizeof(uint64_t)))) return conch_out_of_memory();

  for (uint32_t i = 0; i < ranks->most_thresholds; i++) set_bit(walk->sets, zeros + i);
  for (size_t i = 0; i < forest->node_count; i++) {
    const conch_forest_node *node = &forest->nodes[i];
    if (node->kind != CONCH_NODE_CATEGORICAL || nodes[i].test == CONCH_WALK_SPARSE_SET) continue;
    const conch_rank_slot *slot = &ranks->slots[nodes[i].slot];
    for (uint32_t j = 0; j < node->categories.count; j++) {
      uint32_t category = forest->categories[node->categories.first + j];
      set_bit(walk->sets,
              nodes[i].test + conch_category_rank(&ranks->features[slot->owner], category));
    }
    if (node->missing_right) set_bit(walk->sets, nodes[i].test + slot->missing_rank);
  }
  return CONCH_OK;
}

static void store_node(conch_walk *walk, size_t number, conch_walk_node node) {
  if (walk->form == CONCH_WALK_PACKED) {
    ((uint32_t *)walk->nodes)[number] =
        node.slot << walk->slot_shift | node.test << walk->rank_shift | node.distance;
  } else if (walk->form == CONCH_WALK_WIDE) {
    ((conch_wide_node *)walk->nodes)[number] =
        (conch_wide_node){node.test, node.slot << walk->rank_shift | node.distance};
  } else {
    ((conch_walk_node *)walk->nodes)[number] = node;
  }
}

static void store_tree(conch_walk *walk, const conch_forest *forest, const conch_forest_tree *tree,
                       const conch_ranked_split *splits, uint32_t first_leaf) {
  for (uint32_t i = 0, leaves = 0; i < tree->node_count; i++) {
    size_t at = tree->first_node + i;
    const conch_forest_node *node = &forest->nodes[at];
    if (node->kind != CONCH_NODE_LEAF) {
      store_node(walk, at, (conch_walk_node){splits[at].slot, splits[at].index, node->left - i});
      continue;
    }
    const double *values = tree->leaf_kind == CONCH_LEAF_VECTOR
                               ? forest->leaf_values + node->values.first
                               : &node->value;
    for (size_t k = 0; k < walk->leaf_width; k++) {
      conch_store_value(forest->sums_in_float32, walk->leaves,
                        (size_t)(first_leaf + leaves) * walk->leaf_width + k, values[k]);
    }
    store_node(walk, at, (conch_walk_node){.test = leaves++});
  }
}

conch_status conch_walk_build(conch_walk *walk, const conch_forest *forest,
                              const conch_ranks *ranks, const conch_ranked_split *splits) {
  uint32_t most_nodes = 0;
  bool all_scalar = true, all_vector = true;
  for (size_t i = 0; i < forest->tree_count; i++) {
    most_nodes = CONCH_MAX(most_nodes, forest->trees[i].node_count);
    all_scalar &= forest->trees[i].leaf_kind == CONCH_LEAF_SCALAR;
    all_vector &= forest->trees[i].leaf_kind == CONCH_LEAF_VECTOR;
  }
  walk->leaf_width = all_scalar ? 1 : all_vector ? forest->output_count : 0;
  CONCH_TRY(choose_steps(walk, forest, most_nodes));
  choose_form(walk, ranks, most_nodes);

  size_t leaf_count = (forest->node_count + forest->tree_count) / 2;
  walk->nodes = conch_calloc_table(forest->node_count, conch_walk_node_size(walk->form));
  walk->roots = conch_calloc_aligned(forest->tree_count + CONCH_ALIGNMENT, sizeof(uint32_t));
  walk->first_leaves = conch_calloc(forest->tree_count, sizeof(uint32_t));
  walk->leaves = conch_calloc_table(leaf_count * walk->leaf_width, conch_margin_size(forest));
  if (!walk->nodes || !walk->roots || !walk->first_leaves || !walk->leaves)
    return conch_out_of_memory();

  uint32_t first_leaf = 0;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    walk->roots[i] = tree->first_node;
    walk->first_leaves[i] = first_leaf;
    store_tree(walk, forest, tree, splits, first_leaf);
    first_leaf += tree->node_count / 2 + 1;
  }
  if (walk->form != CONCH_WALK_SETS) return CONCH_OK;
  return build_sets(walk, forest, ranks, CONCH_MAX(ranks->most_thresholds, most_nodes / 2 + 1));
}

void conch_walk_clear(conch_walk *walk) {
  conch_free(walk->nodes);
  conch_free(walk->roots);
  conch_free(walk->first_leaves);
  conch_free(walk->leaves);
  conch_free(walk->sets);
  *walk = (conch_walk){0};
}
