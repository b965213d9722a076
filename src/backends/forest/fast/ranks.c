#include "backends/forest/fast/ranks.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

typedef struct sorted_split {
  uint64_t order;  // of the threshold
  uint32_t group;  // twice the feature, plus 1 if categorical
  uint32_t node;
} sorted_split;

// Integers that sort as the thresholds do, with both zeros alike and NaN last.
static uint64_t threshold_order(double threshold) {
  if (isnan(threshold)) return UINT64_MAX;
  if (threshold == 0) threshold = 0;
  uint64_t bits;
  memcpy(&bits, &threshold, sizeof(bits));
  return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static int compare_splits(const void *left, const void *right) {
  const sorted_split *a = left, *b = right;
  if (a->group != b->group) return a->group < b->group ? -1 : 1;
  return (a->order > b->order) - (a->order < b->order);
}

static size_t sort_splits(const conch_forest *forest, sorted_split *out_sorted) {
  size_t count = 0;
  for (uint32_t i = 0; i < forest->node_count; i++) {
    const conch_forest_node *node = &forest->nodes[i];
    if (node->kind == CONCH_NODE_LEAF) continue;
    bool categorical = node->kind == CONCH_NODE_CATEGORICAL;
    out_sorted[count++] = (sorted_split){categorical ? 0 : threshold_order(node->threshold),
                                         node->feature * 2 + categorical, i};
  }
  qsort(out_sorted, count, sizeof(*out_sorted), compare_splits);
  return count;
}

static conch_status build_search_tree(conch_ranked_feature *feature) {
  // From the bottom. Each level ends in NaN, which stops a search from running off it.
  uint32_t sizes[CONCH_RANK_MAX_LEVELS], levels = 0, total = 0;
  for (uint32_t keys = feature->count + 1; levels < 2 || keys > 1; levels++) {
    sizes[levels] = (uint32_t)conch_round_up(keys, CONCH_RANK_FAN);
    keys = sizes[levels] / CONCH_RANK_FAN;
    total += sizes[levels];
  }
  feature->levels = (uint8_t)levels;
  if (!(feature->keys = conch_calloc_aligned(total, sizeof(float)))) return conch_out_of_memory();

  uint64_t step = 1;
  for (uint32_t up = 0; up < levels; up++, step *= CONCH_RANK_FAN) {
    total -= sizes[up];
    feature->level_starts[levels - 1 - up] = total;
    for (uint32_t i = 0; i < sizes[up]; i++) {
      uint64_t place = (i + 1) * step;
      feature->keys[total + i] =
          place <= feature->count ? conch_forest_float_threshold(feature->thresholds[place]) : NAN;
    }
  }
  return CONCH_OK;
}

static conch_status build_heap(conch_ranked_feature *feature) {
  unsigned depth = conch_bits_for(feature->count);
  if (depth > CONCH_RANK_MAX_HEAP_DEPTH) return CONCH_OK;
  feature->heap = conch_calloc_aligned(CONCH_MAX(1 << depth, CONCH_RANK_FAN), sizeof(float));
  if (!feature->heap) return conch_out_of_memory();
  const float *sorted = feature->keys + feature->level_starts[feature->levels - 1];
  for (uint32_t place = 1; place < 1u << depth; place++) {
    uint32_t index = conch_heap_index(place, depth);
    feature->heap[place] = index < feature->count ? sorted[index] : NAN;
  }
  return CONCH_OK;
}

static uint32_t add_slot(conch_ranks *ranks, conch_ranked_feature *feature, uint32_t flags,
                         uint32_t missing_rank) {
  ranks->slots[ranks->slot_count] = (conch_rank_slot){
      flags, missing_rank, (uint32_t)(feature - ranks->features), (uint32_t)ranks->column_count};
  if (!feature->categorical) {
    ranks->column_count += (feature->count - 1) / CONCH_COLUMN_THRESHOLDS + 1;
  }
  feature->slot_count++;
  return (uint32_t)ranks->slot_count++;
}

static conch_status rank_numbers(conch_ranks *ranks, conch_ranked_feature *feature,
                                 const conch_forest *forest, const sorted_split *splits,
                                 size_t count, conch_ranked_split *out_splits) {
  for (size_t i = 0; i < count; i++) {
    feature->count += i == 0 || splits[i].order != splits[i - 1].order;
    out_splits[splits[i].node].index = feature->count - 1;
  }
  ranks->most_thresholds = CONCH_MAX(ranks->most_thresholds, feature->count);
  feature->thresholds = conch_calloc(feature->count + 2, sizeof(double));
  if (!feature->thresholds) return conch_out_of_memory();
  feature->thresholds[0] = feature->thresholds[feature->count + 1] = NAN;

  uint32_t slots[2][2] = {{0}};
  for (size_t i = 0; i < count; i++) {
    const conch_forest_node *node = &forest->nodes[splits[i].node];
    uint32_t *slot = &slots[node->zero_is_missing][node->missing_right];
    if (!*slot) {
      uint32_t flags = CONCH_RANK_NAN | (node->zero_is_missing ? CONCH_RANK_ZERO : 0);
      *slot = add_slot(ranks, feature, flags, node->missing_right ? feature->count : 0);
    }
    feature->flags_zero |= node->zero_is_missing;
    ranks->flags_zero |= node->zero_is_missing;
    out_splits[splits[i].node].slot = *slot;
    feature->thresholds[out_splits[splits[i].node].index + 1] = node->threshold;
  }
  CONCH_TRY(build_search_tree(feature));
  return build_heap(feature);
}

static conch_status rank_categories(conch_ranks *ranks, conch_ranked_feature *feature,
                                    const conch_forest *forest, const sorted_split *splits,
                                    size_t count, conch_ranked_split *out_splits) {
  size_t named = 0;
  for (size_t i = 0; i < count; i++) named += forest->nodes[splits[i].node].categories.count;
  if (named >= CONCH_RANK_MASK) {
    return conch_fail(CONCH_UNSUPPORTED, "the splits on feature %u name over %u categories",
                      feature->feature, CONCH_RANK_MASK - 1);
  }
  uint32_t *all = conch_calloc(named, sizeof(*all)), *end = all;
  if (!all) return conch_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    conch_forest_span set = forest->nodes[splits[i].node].categories;
    for (uint32_t j = 0; j < set.count; j++) *end++ = forest->categories[set.first + j];
  }
  feature->count = (uint32_t)conch_forest_sort_categories(all, named);
  feature->categories = conch_calloc(feature->count, sizeof(*all));
  if (feature->categories) memcpy(feature->categories, all, feature->count * sizeof(*all));
  conch_free(all);

  ranks->has_categories = true;
  uint32_t slot = add_slot(ranks, feature, CONCH_RANK_NAN, conch_top_rank(feature));
  for (size_t i = 0; i < count; i++) out_splits[splits[i].node].slot = slot;
  return feature->categories ? CONCH_OK : conch_out_of_memory();
}

static conch_status rank_features(conch_ranks *ranks, const conch_forest *forest,
                                  const sorted_split *sorted, size_t count,
                                  conch_ranked_split *out_splits) {
  size_t groups = 0;
  for (size_t i = 0; i < count; i++) groups += i == 0 || sorted[i].group != sorted[i - 1].group;
  ranks->features = conch_calloc(groups, sizeof(*ranks->features));
  ranks->slots = conch_calloc(1 + 4 * groups, sizeof(*ranks->slots));
  if (!ranks->features || !ranks->slots) return conch_out_of_memory();
  ranks->slot_count = 1;

  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && sorted[end].group == sorted[first].group) end++;
    conch_ranked_feature *feature = &ranks->features[ranks->feature_count++];
    feature->feature = sorted[first].group / 2;
    feature->categorical = sorted[first].group % 2;
    feature->first_slot = (uint32_t)ranks->slot_count;
    CONCH_TRY((feature->categorical ? rank_categories : rank_numbers)(
        ranks, feature, forest, sorted + first, end - first, out_splits));
  }
  return CONCH_OK;
}

conch_status conch_ranks_build(conch_ranks *ranks, const conch_forest *forest,
                               conch_ranked_split *out_splits) {
  sorted_split *sorted = conch_calloc(forest->node_count / 2, sizeof(*sorted));
  if (!sorted) return conch_out_of_memory();
  conch_status status =
      rank_features(ranks, forest, sorted, sort_splits(forest, sorted), out_splits);
  conch_free(sorted);
  return status;
}

void conch_ranks_clear(conch_ranks *ranks) {
  for (size_t i = 0; i < ranks->feature_count; i++) {
    conch_free(ranks->features[i].keys);
    conch_free(ranks->features[i].heap);
    conch_free(ranks->features[i].thresholds);
    conch_free(ranks->features[i].categories);
  }
  conch_free(ranks->features);
  conch_free(ranks->slots);
  *ranks = (conch_ranks){0};
}
