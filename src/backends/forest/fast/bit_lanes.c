#include "backends/forest/fast/bit_lanes.h"

#include "base/memory.h"

enum {
  MAX_LEAVES = 1 << CONCH_BIT_LANES_MAX_BITS,
  MAX_MASKS = 1 << 18,  // 16 MiB a thread at the widest
};

// The leaves under a node.
typedef struct leaf_range {
  uint32_t first, count;
} leaf_range;

typedef struct lanes_builder {
  conch_bit_lanes *lanes;
  const conch_forest *forest;
  const conch_ranks *ranks;
  const conch_ranked_split *splits;
  uint32_t *first_masks;  // by slot; after the last slot's comes the first union's
  leaf_range *ranges;     // by node of the tree at hand
  size_t union_capacity;
} lanes_builder;

static void find_ranges(const conch_forest_node *nodes, uint32_t count, leaf_range *out_ranges) {
  for (uint32_t i = count; i-- > 0;) {
    const leaf_range *children =
        nodes[i].kind == CONCH_NODE_LEAF ? NULL : &out_ranges[nodes[i].left];
    out_ranges[i] = (leaf_range){0, children ? children[0].count + children[1].count : 1};
  }
  for (uint32_t i = 0; i < count; i++) {
    if (nodes[i].kind == CONCH_NODE_LEAF) continue;
    leaf_range *children = &out_ranges[nodes[i].left];
    children[0].first = out_ranges[i].first;
    children[1].first = out_ranges[i].first + children[0].count;
  }
}

static conch_status add_unions(lanes_builder *builder, const conch_forest_node *node, uint32_t slot,
                               uint32_t result) {
  conch_bit_lanes *lanes = builder->lanes;
  const conch_ranked_feature *feature =
      &builder->ranks->features[builder->ranks->slots[slot].owner];
  conch_forest_span set = node->categories;
  uint32_t member = 0, members = set.count + node->missing_right;
  do {
    if (!CONCH_GROW(lanes->unions, builder->union_capacity, lanes->union_count + 1)) {
      return conch_out_of_memory();
    }
    conch_mask_union *step = &lanes->unions[lanes->union_count++];
    *step = (conch_mask_union){.result = result * CONCH_MASK_UNIT};
    size_t part = 0;
    if (member) step->parts[part++] = step->result;
    for (; part < CONCH_UNION_SIZE && member < members; part++, member++) {
      uint32_t rank =
          member < set.count
              ? conch_category_rank(feature, builder->forest->categories[set.first + member])
              : conch_top_rank(feature);
      step->parts[part] = (builder->first_masks[slot] + rank) * CONCH_MASK_UNIT;
    }
  } while (member < members);
  return CONCH_OK;
}

static conch_status add_tree(lanes_builder *builder, const conch_forest_tree *source,
                             conch_bit_tree *tree) {
  conch_bit_lanes *lanes = builder->lanes;
  const conch_forest_node *nodes = builder->forest->nodes + source->first_node;
  find_ranges(nodes, source->node_count, builder->ranges);
  uint32_t next_union_mask = builder->first_masks[builder->ranks->slot_count];
  size_t first_union = lanes->union_count;

  for (uint32_t i = 0; i < source->node_count; i++) {
    leaf_range range = builder->ranges[i];
    if (nodes[i].kind == CONCH_NODE_LEAF) {
      uint32_t gray_code = range.first ^ range.first >> 1;
      conch_leaf_table_set(&tree->leaves, lanes->leaves, builder->forest, source, gray_code,
                           &nodes[i]);
      continue;
    }
    conch_ranked_split split = builder->splits[source->first_node + i];
    uint32_t mask = builder->first_masks[split.slot] + split.index + 1;
    if (nodes[i].kind == CONCH_NODE_CATEGORICAL) {
      mask = next_union_mask++;
      CONCH_TRY(add_unions(builder, &nodes[i], split.slot, mask));
    }
    lanes->splits[lanes->split_count++] = (conch_bit_split){
        .mask = mask * CONCH_MASK_UNIT,
        .gap = (uint16_t)(builder->ranges[nodes[i].left + 1].first * CONCH_MASK_UNIT),
        .gap_before = (uint16_t)(range.first * CONCH_MASK_UNIT),
        .gap_after = (uint16_t)((range.first + range.count) * CONCH_MASK_UNIT),
    };
  }
  tree->union_count = (uint32_t)(lanes->union_count - first_union);
  lanes->mask_count = CONCH_MAX(lanes->mask_count, next_union_mask);
  return CONCH_OK;
}

static conch_status add_trees(lanes_builder *builder, unsigned most_plane_bits) {
  conch_bit_lanes *lanes = builder->lanes;
  const conch_forest *forest = builder->forest;
  lanes->trees = conch_calloc(forest->tree_count, sizeof(*lanes->trees));
  if (!lanes->trees) return conch_out_of_memory();
  size_t leaf_size = 0;
  for (size_t i = 0; i < forest->tree_count; i++) {
    conch_bit_tree *tree = &lanes->trees[i];
    tree->split_count = forest->trees[i].node_count / 2;
    tree->leaves = conch_leaf_table_reserve(
        forest, &forest->trees[i], conch_bits_for(tree->split_count), most_plane_bits, &leaf_size);
  }
  lanes->splits =
      conch_calloc_aligned(forest->node_count / 2 + CONCH_SPLITS_AHEAD, sizeof(*lanes->splits));
  lanes->leaves = conch_calloc_aligned(leaf_size + CONCH_ALIGNMENT, 1);
  if (!lanes->splits || !lanes->leaves) return conch_out_of_memory();
  for (size_t i = 0; i < forest->tree_count; i++) {
    CONCH_TRY(add_tree(builder, &forest->trees[i], &lanes->trees[i]));
  }
  return CONCH_OK;
}

// False if there would be too many.
static bool place_masks(lanes_builder *builder) {
  const conch_ranks *ranks = builder->ranks;
  size_t count = 1;
  for (size_t slot = 1; slot < ranks->slot_count && count <= MAX_MASKS; slot++) {
    builder->first_masks[slot] = (uint32_t)count;
    count += conch_top_rank(&ranks->features[ranks->slots[slot].owner]) + 1;
  }
  builder->first_masks[ranks->slot_count] = (uint32_t)count;
  builder->lanes->mask_count = count;
  return count <= MAX_MASKS;
}

conch_status conch_bit_lanes_build(conch_bit_lanes *lanes, const conch_forest *forest,
                                   const conch_ranks *ranks, const conch_ranked_split *splits,
                                   unsigned most_plane_bits) {
  for (size_t i = 0; i < forest->tree_count; i++) {
    lanes->most_leaves = CONCH_MAX(lanes->most_leaves, forest->trees[i].node_count / 2 + 1);
  }
  if (lanes->most_leaves > MAX_LEAVES) return CONCH_OK;

  lanes_builder builder = {lanes, forest, ranks, splits};
  builder.first_masks = conch_calloc(ranks->slot_count + 1, sizeof(*builder.first_masks));
  builder.ranges = conch_calloc(2 * lanes->most_leaves, sizeof(*builder.ranges));
  conch_status status = CONCH_OK;
  if (!builder.first_masks || !builder.ranges) {
    status = conch_out_of_memory();
  } else if (place_masks(&builder)) {
    status = add_trees(&builder, most_plane_bits);
  }
  conch_free(builder.first_masks);
  conch_free(builder.ranges);
  return status;
}

void conch_bit_lanes_clear(conch_bit_lanes *lanes) {
  conch_free(lanes->trees);
  conch_free(lanes->splits);
  conch_free(lanes->unions);
  conch_free(lanes->leaves);
  *lanes = (conch_bit_lanes){0};
}
