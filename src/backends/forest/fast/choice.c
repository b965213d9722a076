#include "backends/forest/fast/choice.h"

enum {
  MOST_LANE_OUTPUTS = 4096,  // lanes keep a block's sums for all of them
  THREAD_WORTH_NS = 50000,
  CACHED_NODES = 1 << 17,  // a forest with more is worth long shares
  MOST_SHARE_KEYS = 1 << 20,
};

// Nanoseconds, fitted on Zen 4. Only their ratios matter, and only near a tie.
typedef struct level_costs {
  double level, blend;  // one level, and one node, of byte lanes for a vector of rows
  double vector_split;  // one split of bit lanes, for a vector's bits of rows
  double shuffle;       // 16 leaves' bytes, for a vector of rows
  double search;        // one value's code, in lanes
} level_costs;

static const level_costs costs_by_level[] = {
    [CONCH_CPU_PLAIN] = {9, 0.3, 1.1, 0, 4},
    [CONCH_CPU_AVX2] = {1.2, 0.22, 1.1, 0.2, 2.3},
    [CONCH_CPU_AVX512] = {2.3, 0.27, 1.7, 0.35, 1},
    [CONCH_CPU_AVX512VBMI] = {2.3, 0.27, 1.7, 0.12, 1},
};

// A kernel's time is per_row for each row, and per_group for each `group` rows begun.
typedef struct kernel_cost {
  double per_row, per_group;
  size_t group;
} kernel_cost;

bool conch_forest_plan_has(const conch_forest_plan *plan, conch_kernel_id id) {
  if (id == CONCH_KERNEL_WALK) return true;
  if (plan->forest->output_count > MOST_LANE_OUTPUTS) return false;
  return id == CONCH_KERNEL_BYTE_LANES ? plan->byte_lanes.trees != NULL
                                       : plan->bit_lanes.trees != NULL;
}

static double leaf_cost_per_row(const conch_forest_plan *plan, const conch_leaf_table *table) {
  if (table->form != CONCH_LEAVES_PLANES) return 0.45 * table->output_count;
  double per_plane = 0.6 + costs_by_level[plan->kernels->level].shuffle * (1 << table->bits) / 16;
  return per_plane * (double)(table->output_count * conch_margin_size(plan->forest)) /
         (double)plan->kernels->vector_size;
}

static double search_cost(const conch_forest_plan *plan) {
  return costs_by_level[plan->kernels->level].search * (double)plan->ranks.feature_count;
}

static kernel_cost walk_cost(const conch_forest_plan *plan) {
  const conch_forest *forest = plan->forest;
  const conch_walk *walk = &plan->walk;
  double trees = (double)forest->tree_count;
  double steps =
      walk->blind_steps_suffice ? trees * walk->blind_steps : walk->mean_steps + 5 * trees;
  // Crossing a crown takes about as long as a step and a half.
  if (plan->crowns) steps = CONCH_MAX(steps - trees * CONCH_CROWN_DEPTH, 0) + 1.5 * trees;
  double cost = steps * (walk->form == CONCH_WALK_PACKED ? 1 : 1.3);
  for (size_t i = 0; i < forest->tree_count; i++) {
    cost += forest->trees[i].leaf_kind == CONCH_LEAF_VECTOR ? 2 + 0.5 * forest->output_count : 1.2;
  }
  cost += search_cost(plan) + 3 * (double)plan->ranks.slot_count;
  return (kernel_cost){.per_row = cost, .group = 1};
}

static kernel_cost byte_lanes_cost(const conch_forest_plan *plan) {
  const conch_byte_lanes *lanes = &plan->byte_lanes;
  const level_costs *costs = &costs_by_level[plan->kernels->level];
  kernel_cost cost = {.per_row = search_cost(plan), .group = plan->kernels->vector_size};
  cost.per_group = 5 * (double)plan->ranks.column_count;
  for (size_t i = 0; i < plan->forest->tree_count; i++) {
    const conch_byte_tree *tree = &lanes->trees[i];
    cost.per_group += tree->oblivious
                          ? 2 * costs->blend * tree->depth
                          : costs->blend * (1 << tree->depth) + costs->level * tree->depth;
    cost.per_group += leaf_cost_per_row(plan, &tree->leaves) * (double)cost.group;
  }
  return cost;
}

static kernel_cost bit_lanes_cost(const conch_forest_plan *plan, conch_kernel_id id) {
  const conch_bit_lanes *lanes = &plan->bit_lanes;
  double split =
      id == CONCH_KERNEL_WORD_BIT_LANES ? 1 : costs_by_level[plan->kernels->level].vector_split;
  kernel_cost cost = {.group = plan->kernels->by_id[id].most_rows};
  // Filling a mask is half a split's work, a union two splits', and transposing a tree's bits 16.
  size_t splits = lanes->split_count + lanes->mask_count / 2 + 2 * lanes->union_count +
                  16 * plan->forest->tree_count;
  cost.per_group = split * (double)splits;
  cost.per_row = search_cost(plan) + 0.6 * (double)plan->ranks.slot_count;
  for (size_t i = 0; i < plan->forest->tree_count; i++) {
    cost.per_row += leaf_cost_per_row(plan, &lanes->trees[i].leaves);
  }
  return cost;
}

static kernel_cost cost_of(const conch_forest_plan *plan, conch_kernel_id id) {
  if (id == CONCH_KERNEL_WALK) return walk_cost(plan);
  return id == CONCH_KERNEL_BYTE_LANES ? byte_lanes_cost(plan) : bit_lanes_cost(plan, id);
}

void conch_forest_plan_choose(conch_forest_plan *plan) {
  kernel_cost costs[CONCH_KERNEL_COUNT] = {{0}};
  for (conch_kernel_id id = 0; id < CONCH_KERNEL_COUNT; id++) {
    if (conch_forest_plan_has(plan, id)) costs[id] = cost_of(plan, id);
  }
  // A kernel takes as many rows as it can, and the rest go the cheapest way for their number.
  double least[CONCH_BLOCK_ROWS + 1] = {0};
  for (size_t rows = 1; rows <= CONCH_BLOCK_ROWS; rows++) {
    for (conch_kernel_id id = 0; id < CONCH_KERNEL_COUNT; id++) {
      if (!costs[id].group) continue;
      size_t taken = CONCH_MIN(rows, plan->kernels->by_id[id].most_rows);
      size_t groups = (taken + costs[id].group - 1) / costs[id].group;
      double cost = costs[id].per_row * (double)taken + costs[id].per_group * (double)groups +
                    least[rows - taken];
      if (id != CONCH_KERNEL_WALK && cost >= least[rows]) continue;
      least[rows] = cost;
      plan->choices[rows] = (uint8_t)id;
    }
  }
  plan->row_time = least[CONCH_BLOCK_ROWS] / CONCH_BLOCK_ROWS + 1;
  plan->share_rows = CONCH_BLOCK_ROWS;
  if (plan->choices[CONCH_BLOCK_ROWS] == CONCH_KERNEL_WALK &&
      plan->forest->node_count > CACHED_NODES) {
    size_t fitting = CONCH_MIN(MOST_SHARE_KEYS / plan->ranks.slot_count, CONCH_WALK_ROWS);
    plan->share_rows = CONCH_MAX(fitting, plan->share_rows);
  }
  size_t least_rows = costs[plan->choices[CONCH_BLOCK_ROWS]].group;
  plan->rows_per_thread = CONCH_MAX((size_t)(THREAD_WORTH_NS / plan->row_time), least_rows);
}
