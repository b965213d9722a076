#include "backends/forest/gpu/tiles.h"

#include <math.h>

#include "backends/forest/fast/ranks.h"
#include "backends/forest/values.h"
#include "base/memory.h"

enum {
  MOST_SETS = 256,  // in one tree
  LINE_WORDS = 32,  // of a device's cache
  BLIND_DEPTH = 8,  // few rows stop short of this in a tree that is no deeper
};

typedef struct builder {
  const conch_forest *forest;
  conch_tiles *tiles;
  conch_forest_shape shape;
  conch_ranks ranks;
  conch_ranked_split *splits;
  uint32_t *slot_columns;  // the first of each slot
  uint32_t *roots;         // of each tree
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
  b->shape.column_bits = conch_bits_for(columns - 1);
}

static uint32_t count_sets(const conch_forest *forest, const conch_forest_tree *tree) {
  uint32_t sets = 0;
  for (uint32_t i = 0; i < tree->node_count; i++)
    sets += forest->nodes[tree->first_node + i].kind == CONCH_NODE_CATEGORICAL;
  return sets;
}

static bool suits_tiles(const builder *b) {
  const conch_forest *forest = b->forest;
  // This keeps every index in 32 bits, however much the trees are padded or repeated.
  if (b->shape.columns > CONCH_TILE_MOST_COLUMNS || forest->node_count >> 27) return false;
  for (size_t i = 0; i < b->ranks.feature_count; i++) {
    const conch_ranked_feature *feature = &b->ranks.features[i];
    if (feature->categorical && feature->count &&
        feature->categories[feature->count - 1] >= CONCH_BYTE_UNLISTED) {
      return false;
    }
  }
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    bool too_wide =
        tree->leaf_kind == CONCH_LEAF_VECTOR && forest->output_count > CONCH_TILE_MOST_VECTOR_SIZE;
    if (too_wide || tree->leaf_kind == CONCH_LEAF_LINEAR || count_sets(forest, tree) > MOST_SETS ||
        conch_bits_for(tree->node_count - 1) + 8 + b->shape.column_bits > 32) {
      return false;
    }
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
    uint32_t child = node->kind == CONCH_NODE_LEAF ? i : node->left, bound = 0;
    uint32_t column = b->slot_columns[split.slot] + split.index / CONCH_COLUMN_THRESHOLDS;
    if (node->kind == CONCH_NODE_NUMERICAL) bound = 255 - split.index % CONCH_COLUMN_THRESHOLDS;
    if (node->kind == CONCH_NODE_CATEGORICAL) {
      bound = sets++;
      fill_set(b->forest, node, root - 1 - (size_t)sets * CONCH_SET_WORDS);
    }
    root[i] = (child << 8 | bound) << b->shape.column_bits | column;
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
  uint32_t *nodes = add_array(b, CONCH_TILE_NODES, count, sizeof(*nodes));
  if (!nodes) return conch_out_of_memory();
  for (size_t i = 0; i < forest->tree_count; i++)
    pack_tree(b, &forest->trees[i], nodes + b->roots[i]);
  return CONCH_OK;
}

static uint32_t outputs_of(const conch_forest *forest, const conch_forest_tree *tree) {
  return tree->leaf_kind == CONCH_LEAF_VECTOR ? forest->output_count : 1;
}

static void copy_values(const conch_forest *forest, const conch_forest_tree *tree, uint32_t k,
                        void *values, uint32_t first) {
  for (uint32_t i = 0; i < tree->node_count; i++) {
    const conch_forest_node *node = &forest->nodes[tree->first_node + i];
    if (node->kind != CONCH_NODE_LEAF) continue;
    bool vector = tree->leaf_kind == CONCH_LEAF_VECTOR;
    conch_store_value(forest->sums_in_float32, values, first + i,
                      vector ? forest->leaf_values[node->values.first + k] : node->value);
  }
}

// `places` has each output's next place, counted in trees. Value 0 is the -0 that fills bundles.
static void fill_bundles(const builder *b, uint32_t *places, conch_tile_bundle *bundles,
                         void *values) {
  const conch_forest *forest = b->forest;
  conch_store_value(forest->sums_in_float32, values, 0, -0.0);
  for (uint32_t i = 0, first = 1; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    for (uint32_t k = 0; k < outputs_of(forest, tree); k++, first += tree->node_count) {
      uint32_t place = places[tree->output + k]++;
      conch_tile_bundle *bundle = &bundles[place / CONCH_BUNDLE_TREES];
      bundle->roots[place % CONCH_BUNDLE_TREES] = b->roots[i];
      bundle->values[place % CONCH_BUNDLE_TREES] = first;
      bundle->depth = CONCH_MAX(bundle->depth, tree->depth);
      bundle->blind_steps = CONCH_MIN(bundle->depth, BLIND_DEPTH);
      copy_values(forest, tree, k, values, first);
    }
  }
}

static conch_status add_bundles(builder *b, uint32_t *places) {
  const conch_forest *forest = b->forest;
  uint32_t *starts = add_array(b, CONCH_TILE_STARTS, forest->output_count + 1, sizeof(*starts));
  if (!starts) return conch_out_of_memory();
  size_t value_count = 1;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *tree = &forest->trees[i];
    for (uint32_t k = 0; k < outputs_of(forest, tree); k++) places[tree->output + k]++;
    value_count += (size_t)outputs_of(forest, tree) * tree->node_count;
  }
  for (uint32_t k = 0; k < forest->output_count; k++) {
    starts[k + 1] = starts[k] + (places[k] + CONCH_BUNDLE_TREES - 1) / CONCH_BUNDLE_TREES;
    places[k] = starts[k] * CONCH_BUNDLE_TREES;
  }
  conch_tile_bundle *bundles =
      add_array(b, CONCH_TILE_BUNDLES, starts[forest->output_count], sizeof(*bundles));
  void *values =
      add_array(b, CONCH_TILE_VALUES, value_count, conch_value_size(forest->sums_in_float32));
  if (!bundles || !values) return conch_out_of_memory();
  fill_bundles(b, places, bundles, values);
  return CONCH_OK;
}

static conch_status build(builder *b, conch_arena *arena, conch_forest_shape *out_shape) {
  const conch_forest *forest = b->forest;
  CONCH_TRY(conch_ranks_build(&b->ranks, forest, b->splits));
  b->slot_columns = CONCH_ARENA_NEW(arena, uint32_t, b->ranks.slot_count);
  b->roots = CONCH_ARENA_NEW(arena, uint32_t, forest->tree_count);
  uint32_t *places = CONCH_ARENA_NEW(arena, uint32_t, forest->output_count);
  if (!b->slot_columns || !b->roots || !places) return conch_out_of_memory();
  number_columns(b);
  if (!suits_tiles(b)) return CONCH_OK;
  CONCH_TRY(add_searches(b));
  CONCH_TRY(add_nodes(b));
  CONCH_TRY(add_bundles(b, places));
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
