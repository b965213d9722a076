#include "backends/forest/gpu/tiles.h"

#include <math.h>

#include "backends/forest/fast/ranks.h"
#include "backends/forest/values.h"
#include "base/memory.h"

enum {
  MOST_SETS = 255,                                         // in one tree
  MOST_DISTANCE = (1 << (32 - CONCH_DISTANCE_SHIFT)) - 2,  // which leaves room for the carry
  MOST_NODES = 1 << 24,  // which keeps every index in 32 bits, however much the trees are padded
  LINE_WORDS = 32,       // of a device's cache
};

typedef struct builder {
  const conch_forest *forest;
  conch_tiles *tiles;
  conch_forest_shape shape;
  conch_ranks ranks;
  conch_ranked_split *splits;
  uint32_t *slot_columns;  // the first of each slot
  uint32_t *nodes, words;
  uint32_t *roots;  // of each tree
} builder;

// Zeroed; NULL without memory.
static void *add_array(const builder *b, conch_tile_array which, size_t count, size_t size) {
  b->tiles->sizes[which] = count * size;
  return b->tiles->arrays[which] = conch_calloc(count, size);
}

static uint32_t searches_of(const conch_ranked_feature *feature) {
  return feature->categorical ? 1 : (feature->count - 1) / CONCH_COLUMN_THRESHOLDS + 1;
}

static void number_columns(builder *b) {
  // A leaf reads column 0, so that must be numerical.
  uint32_t columns = b->shape.first_categorical = (uint32_t)CONCH_MAX(b->ranks.column_count, 1);
  for (size_t i = 1; i < b->ranks.slot_count; i++) {
    const conch_rank_slot *slot = &b->ranks.slots[i];
    b->slot_columns[i] =
        b->ranks.features[slot->owner].categorical ? columns++ : slot->first_column;
  }
  b->shape.columns = columns;
}

static uint32_t count_sets(const conch_forest *forest, const conch_forest_tree *tree) {
  uint32_t sets = 0;
  for (uint32_t i = 0; i < tree->node_count; i++)
    sets += forest->nodes[tree->first_node + i].kind == CONCH_NODE_CATEGORICAL;
  return sets;
}

static bool tree_suits_tiles(const conch_forest *forest, const conch_forest_tree *tree) {
  for (uint32_t i = 0; i < tree->node_count; i++) {
    const conch_forest_node *node = &forest->nodes[tree->first_node + i];
    if (node->kind != CONCH_NODE_LEAF && node->left - i > MOST_DISTANCE) return false;
  }
  return tree->leaf_kind != CONCH_LEAF_LINEAR && count_sets(forest, tree) <= MOST_SETS;
}

static bool suits_tiles(const builder *b) {
  const conch_forest *forest = b->forest;
  if (b->shape.columns > CONCH_TILE_MOST_COLUMNS || forest->node_count > MOST_NODES ||
      (b->shape.has_vector_leaves && forest->output_count > CONCH_TILE_MOST_VECTOR_SIZE)) {
    return false;
  }
  for (size_t i = 0; i < b->ranks.feature_count; i++) {
    const conch_ranked_feature *feature = &b->ranks.features[i];
    if (feature->categorical && feature->count &&
        feature->categories[feature->count - 1] >= CONCH_BYTE_UNLISTED) {
      return false;
    }
  }
  for (size_t i = 0; i < forest->tree_count; i++) {
    if (!tree_suits_tiles(forest, &forest->trees[i])) return false;
  }
  return true;
}

static uint32_t ways_of(const conch_ranks *ranks, const conch_ranked_feature *feature) {
  uint32_t ways = 0;
  for (uint32_t i = 0; i < feature->slot_count; i++) {
    const conch_rank_slot *slot = &ranks->slots[feature->first_slot + i];
    uint32_t way = CONCH_WAY_PRESENT | (slot->missing_rank ? CONCH_WAY_MISSING_RIGHT : 0) |
                   (slot->missing_flags & CONCH_RANK_ZERO ? CONCH_WAY_ZERO_IS_MISSING : 0) |
                   (feature->categorical ? CONCH_WAY_CATEGORICAL : 0);
    ways |= way << i * CONCH_WAY_BITS;
  }
  return ways;
}

static void fill_heap(const conch_ranked_feature *feature, uint32_t lowest, float *out_floats,
                      double *out_doubles) {
  for (uint32_t place = 1; place < CONCH_HEAP_SIZE; place++) {
    uint32_t index = lowest + conch_heap_index(place, CONCH_HEAP_DEPTH);
    out_doubles[place] = index < feature->count ? feature->thresholds[index + 1] : NAN;
    out_floats[place] = conch_forest_float_threshold(out_doubles[place]);
  }
}

static conch_status add_searches(builder *b) {
  size_t count = 0;
  for (size_t i = 0; i < b->ranks.feature_count; i++) count += searches_of(&b->ranks.features[i]);
  count = conch_round_up(count, CONCH_BUNDLE_SEARCHES);
  b->shape.search_bundles = (uint32_t)count / CONCH_BUNDLE_SEARCHES;
  conch_tile_search *search = add_array(b, CONCH_TILE_SEARCHES, count, sizeof(*search));
  float *floats = add_array(b, CONCH_TILE_FLOAT_HEAPS, count * CONCH_HEAP_SIZE, sizeof(float));
  double *doubles = add_array(b, CONCH_TILE_DOUBLE_HEAPS, count * CONCH_HEAP_SIZE, sizeof(double));
  if (!search || !floats || !doubles) return conch_out_of_memory();
  for (size_t i = 0; i < b->ranks.feature_count; i++) {
    const conch_ranked_feature *feature = &b->ranks.features[i];
    for (uint32_t part = 0, parts = searches_of(feature); part < parts; part++) {
      *search++ = (conch_tile_search){feature->feature, b->slot_columns[feature->first_slot] + part,
                                      parts, ways_of(&b->ranks, feature)};
      if (!feature->categorical)
        fill_heap(feature, part * CONCH_COLUMN_THRESHOLDS, floats, doubles);
      floats += CONCH_HEAP_SIZE;
      doubles += CONCH_HEAP_SIZE;
    }
  }
  return CONCH_OK;
}

static void fill_set(const conch_forest *forest, const conch_forest_node *node, uint32_t *words) {
  for (uint32_t i = 0; i < node->categories.count; i++) {
    uint32_t category = forest->categories[node->categories.first + i];
    words[category / 32] |= 1u << category % 32;
  }
  words[CONCH_BYTE_MISSING / 32] |= (uint32_t)node->missing_right << CONCH_BYTE_MISSING % 32;
}

static void pack_tree(const builder *b, const conch_forest_tree *tree, uint32_t *root) {
  for (uint32_t i = 0, sets = 0; i < tree->node_count; i++) {
    const conch_forest_node *node = &b->forest->nodes[tree->first_node + i];
    conch_ranked_split split = b->splits[tree->first_node + i];
    if (node->kind == CONCH_NODE_LEAF) continue;
    uint32_t column = b->slot_columns[split.slot] + split.index / CONCH_COLUMN_THRESHOLDS;
    uint32_t bound = 255 - split.index % CONCH_COLUMN_THRESHOLDS;
    if (node->kind == CONCH_NODE_CATEGORICAL) {
      bound = 255 - sets++;
      fill_set(b->forest, node, root - 1 - (size_t)sets * CONCH_SET_WORDS);
    }
    root[i] = (node->left - i) << CONCH_DISTANCE_SHIFT | bound << CONCH_COLUMN_BITS | column;
  }
}

// Word 0 is the leaf that fills bundles. A root follows a boundary by one word, so that the levels
// of a full tree start on boundaries.
static conch_status add_nodes(builder *b) {
  const conch_forest *forest = b->forest;
  size_t count = 1;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    count += (size_t)count_sets(forest, tree) * CONCH_SET_WORDS;
    count = conch_round_up(count, tree->node_count > LINE_WORDS ? LINE_WORDS : CONCH_SET_WORDS) + 1;
    b->roots[i] = (uint32_t)count;
    count += tree->node_count;
  }
  b->words = (uint32_t)count;
  b->nodes = add_array(b, CONCH_TILE_NODES, count, sizeof(*b->nodes));
  if (!b->nodes) return conch_out_of_memory();
  for (size_t i = 0; i < forest->tree_count; i++)
    pack_tree(b, &forest->trees[i], b->nodes + b->roots[i]);
  return CONCH_OK;
}

static uint32_t outputs_of(const conch_forest *forest, const conch_forest_tree *tree) {
  return tree->leaf_kind == CONCH_LEAF_VECTOR ? forest->output_count : 1;
}

static void copy_values(const conch_forest *forest, const conch_forest_tree *tree, uint32_t k,
                        void *values, size_t first) {
  for (uint32_t i = 0; i < tree->node_count; i++) {
    const conch_forest_node *node = &forest->nodes[tree->first_node + i];
    if (node->kind != CONCH_NODE_LEAF) continue;
    bool vector = tree->leaf_kind == CONCH_LEAF_VECTOR;
    conch_store_value(forest->sums_in_float32, values, first + i,
                      vector ? forest->leaf_values[node->values.first + k] : node->value);
  }
}

static conch_status add_values(builder *b) {
  const conch_forest *forest = b->forest;
  size_t step = b->shape.value_step = b->shape.has_vector_leaves ? b->words : 0;
  void *values = add_array(b, CONCH_TILE_VALUES, (forest->output_count - 1) * step + b->words,
                           conch_value_size(forest->sums_in_float32));
  if (!values) return conch_out_of_memory();
  for (uint32_t k = 0; k < forest->output_count; k++)
    conch_store_value(forest->sums_in_float32, values, k * step, -0.0);
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    for (uint32_t k = 0; k < outputs_of(forest, tree); k++)
      copy_values(forest, tree, k, values, (tree->output + k) * step + b->roots[i]);
  }
  return CONCH_OK;
}

static uint32_t bundles_for(uint32_t trees) {
  return trees ? (trees - 1) / CONCH_BUNDLE_TREES + 1 : 1;
}

// `places` has each output's next place, counted in trees.
static void fill_bundles(const builder *b, uint32_t *places, conch_tile_bundle *bundles) {
  for (size_t i = 0; i < b->forest->tree_count; i++) {
    const conch_forest_tree *tree = &b->forest->trees[i];
    for (uint32_t k = 0; k < outputs_of(b->forest, tree); k++) {
      uint32_t place = places[tree->output + k]++;
      conch_tile_bundle *bundle = &bundles[place / CONCH_BUNDLE_TREES];
      bundle->roots[place % CONCH_BUNDLE_TREES] = b->roots[i];
      bundle->root_nodes[place % CONCH_BUNDLE_TREES] = b->nodes[b->roots[i]];
      bundle->depth = CONCH_MAX(bundle->depth, tree->depth);
    }
  }
}

// `counts` is zeroed room for each output.
static conch_status add_bundles(builder *b, uint32_t *counts) {
  const conch_forest *forest = b->forest;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    for (uint32_t k = 0; k < outputs_of(forest, tree); k++) counts[tree->output + k]++;
  }
  for (uint32_t k = 0; k < forest->output_count; k++) b->shape.bundles += bundles_for(counts[k]);
  conch_tile_bundle *bundles = add_array(b, CONCH_TILE_BUNDLES, b->shape.bundles, sizeof(*bundles));
  if (!bundles) return conch_out_of_memory();
  for (uint32_t k = 0, next = 0; k < forest->output_count; k++) {
    uint32_t own = bundles_for(counts[k]);
    counts[k] = next * CONCH_BUNDLE_TREES;
    for (uint32_t i = 0; i < own; i++)
      bundles[next++] = (conch_tile_bundle){.output = k, .before = i, .after = own - 1 - i};
  }
  fill_bundles(b, counts, bundles);
  return CONCH_OK;
}

static conch_status build(builder *b, conch_arena *arena, conch_forest_shape *out_shape) {
  const conch_forest *forest = b->forest;
  CONCH_TRY(conch_ranks_build(&b->ranks, forest, b->splits));
  b->slot_columns = CONCH_ARENA_NEW(arena, uint32_t, b->ranks.slot_count);
  b->roots = CONCH_ARENA_NEW(arena, uint32_t, forest->tree_count);
  uint32_t *counts = CONCH_ARENA_NEW(arena, uint32_t, forest->output_count);
  if (!b->slot_columns || !b->roots || !counts) return conch_out_of_memory();
  number_columns(b);
  if (!suits_tiles(b)) return CONCH_OK;
  CONCH_TRY(add_searches(b));
  CONCH_TRY(add_nodes(b));
  CONCH_TRY(add_values(b));
  CONCH_TRY(add_bundles(b, counts));
  *out_shape = b->shape;
  return CONCH_OK;
}

conch_status conch_tiles_build(conch_tiles *tiles, const conch_forest *forest,
                               conch_forest_shape *shape) {
  builder b = {forest, tiles, *shape,
               .splits = conch_calloc(forest->node_count, sizeof(*b.splits))};
  conch_arena arena = {0};
  conch_status status = b.splits ? build(&b, &arena, shape) : conch_out_of_memory();
  conch_arena_clear(&arena);
  conch_ranks_clear(&b.ranks);
  conch_free(b.splits);
  return status;
}

void conch_tiles_clear(conch_tiles *tiles) {
  for (size_t i = 0; i < CONCH_TILE_ARRAY_COUNT; i++) conch_free(tiles->arrays[i]);
  *tiles = (conch_tiles){0};
}
