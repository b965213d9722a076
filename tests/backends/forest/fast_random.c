#include "backends/forest/fast_random.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"
#include "support/test.h"

enum { MOST_MEMBERS = 24, MOST_TERMS = 3 };

static uint32_t below(uint32_t limit, uint64_t *seed) {
  return (uint32_t)((test_random(seed) >> 32) * limit >> 32);
}

// Of many sizes, so that adding in another order would round otherwise.
static double random_leaf(const forest_recipe *recipe, uint64_t *seed) {
  double value = ldexp((double)(int64_t)test_random(seed), -60 - (int)below(12, seed));
  return recipe->like_xgboost ? (float)value : value;
}

static double random_threshold(const forest_recipe *recipe, uint64_t *seed) {
  static const double extremes[] = {
      0,       INFINITY, NAN,    FLT_MAX, FLT_TRUE_MIN,          1e300,
      FLT_MIN, 1e-300,   0x1p31, 0.5,     CONCH_FOREST_ZERO_BAND};
  double value = (below(recipe->thresholds, seed) - recipe->thresholds / 2.0) / 7;
  if (!below(16, seed)) {
    value = extremes[below(CONCH_COUNT_OF(extremes), seed)] * (below(2, seed) ? 1 : -1);
  }
  return below(32, seed) ? value : nextafter(value, INFINITY);
}

// The upper half are far apart, and the last is nearly 2^31.
static uint32_t category_of_index(const forest_recipe *recipe, uint32_t index) {
  return index <= recipe->categories / 2 ? index : index * (INT32_MAX / recipe->categories & ~255u);
}

double random_value(const forest_recipe *recipe, uint64_t *seed) {
  double value = random_threshold(recipe, seed);
  if (recipe->categories && below(2, seed)) {
    value = category_of_index(recipe, below(recipe->categories, seed));
  }
  switch (below(16, seed)) {
  case 0: return nextafter(value, INFINITY);
  case 1: return nextafter(value, -INFINITY);
  case 2: return nextafterf((float)value, INFINITY);
  case 3: return nextafterf((float)value, -INFINITY);
  case 4: return value - 0.5;
  case 5: return NAN;
  case 6: return 0;
  default: return value;
  }
}

static void make_split(conch_forest *forest, const forest_recipe *recipe, conch_forest_node *node,
                       uint64_t *seed) {
  node->feature = below(recipe->features, seed);
  node->missing_right = below(2, seed);
  if (recipe->categories && below(2, seed)) {
    node->kind = CONCH_NODE_CATEGORICAL;
    node->categories = (conch_forest_span){(uint32_t)forest->category_count, 0};
    uint32_t stride = 1 + 2 * recipe->categories / (1 + below(MOST_MEMBERS, seed));
    for (uint32_t i = below(stride, seed);
         i < recipe->categories && node->categories.count < MOST_MEMBERS;
         i += 1 + below(stride, seed), node->categories.count++) {
      forest->categories[forest->category_count++] = category_of_index(recipe, i);
    }
    return;
  }
  node->kind = CONCH_NODE_NUMERICAL;
  node->threshold = random_threshold(recipe, seed);
  if (recipe->like_xgboost) node->threshold = (float)node->threshold;
  node->zero_is_missing = recipe->zero_is_missing && below(2, seed);
}

static void make_leaf(conch_forest *forest, const forest_recipe *recipe, conch_leaf_kind kind,
                      conch_forest_node *node, uint64_t *seed) {
  if (kind == CONCH_LEAF_SCALAR) {
    node->value = random_leaf(recipe, seed);
  } else if (kind == CONCH_LEAF_VECTOR) {
    node->values = (conch_forest_span){(uint32_t)forest->leaf_value_count, recipe->outputs};
    for (uint32_t k = 0; k < recipe->outputs; k++) {
      forest->leaf_values[forest->leaf_value_count++] = random_leaf(recipe, seed);
    }
  } else {
    node->linear = (uint32_t)forest->linear_leaf_count++;
    conch_linear_leaf *leaf = &forest->linear_leaves[node->linear];
    leaf->intercept = random_leaf(recipe, seed);
    leaf->fallback = random_leaf(recipe, seed);
    leaf->terms.first = (uint32_t)forest->linear_term_count;
    leaf->terms.count = below(MOST_TERMS + 1, seed);
    for (uint32_t i = 0; i < leaf->terms.count; i++) {
      conch_linear_term *term = &forest->linear_terms[forest->linear_term_count++];
      term->coefficient = random_leaf(recipe, seed);
      term->feature = below(recipe->features, seed);
    }
  }
}

static void grow_tree(conch_forest *forest, const forest_recipe *recipe, uint64_t *seed) {
  conch_forest_tree *tree = &forest->trees[forest->tree_count++];
  *tree = (conch_forest_tree){.first_node = (uint32_t)forest->node_count, .node_count = 1};
  if (recipe->only_vector_leaves || (recipe->vector_leaves && below(2, seed))) {
    tree->leaf_kind = CONCH_LEAF_VECTOR;
  } else {
    tree->leaf_kind = recipe->linear_leaves && !below(4, seed) ? CONCH_LEAF_LINEAR : 0;
    tree->output = below(recipe->outputs, seed);
  }
  for (uint32_t i = 0, level_end = 1; i < tree->node_count; i++) {
    if (i == level_end) tree->depth++, level_end = tree->node_count;
    conch_forest_node *node = &forest->nodes[tree->first_node + i];
    node->cover = below(8, seed) ? (float)below(100, seed) : NAN;
    bool wanted = recipe->chains ? i % 2 == 0 : recipe->full || below(6, seed);
    if (wanted && tree->depth < recipe->most_depth &&
        tree->node_count / 2 + 1 < recipe->most_leaves) {
      make_split(forest, recipe, node, seed);
      if (recipe->oblivious && i & (i + 1)) *node = node[-1];
      node->left = tree->node_count;
      tree->node_count += 2;
    } else {
      make_leaf(forest, recipe, tree->leaf_kind, node, seed);
    }
  }
  forest->node_count += tree->node_count;
}

conch_forest *random_forest(const forest_recipe *recipe, uint64_t *seed) {
  conch_forest *forest = conch_arena_create_owner(sizeof(*forest));
  require(forest);
  forest->feature_count = recipe->features;
  forest->output_count = recipe->outputs;
  forest->rounds_inputs = forest->sums_in_float32 = recipe->like_xgboost;
  forest->lowest_category = recipe->like_xgboost ? 0 : nextafter(-1, 0);

  size_t leaves = (size_t)recipe->trees * recipe->most_leaves;
  forest->base_margins = CONCH_ARENA_NEW(&forest->arena, double, recipe->outputs);
  forest->trees = conch_calloc(recipe->trees, sizeof(*forest->trees));
  forest->nodes = conch_calloc(2 * leaves, sizeof(*forest->nodes));
  forest->categories = conch_calloc(leaves * MOST_MEMBERS, sizeof(*forest->categories));
  forest->leaf_values = conch_calloc(leaves * recipe->outputs, sizeof(*forest->leaf_values));
  forest->linear_leaves = conch_calloc(leaves, sizeof(*forest->linear_leaves));
  forest->linear_terms = conch_calloc(leaves * MOST_TERMS, sizeof(*forest->linear_terms));
  require(forest->base_margins && forest->trees && forest->nodes && forest->categories &&
          forest->leaf_values && forest->linear_leaves && forest->linear_terms);

  for (uint32_t k = 0; k < recipe->outputs; k++) {
    forest->base_margins[k] = below(4, seed) ? random_leaf(recipe, seed) : -0.0;
  }
  while (forest->tree_count < recipe->trees) grow_tree(forest, recipe, seed);
  return forest;
}

forest_recipe random_recipe(uint64_t *seed) {
  forest_recipe recipe = {0};
  recipe.features = 1 + below(below(2, seed) ? 4 : 40, seed);
  recipe.outputs = below(2, seed) ? 1 : 1 + below(5, seed);
  recipe.trees = below(32, seed);
  recipe.most_depth = below(4, seed) ? below(9, seed) : 9 + below(8, seed);
  recipe.most_leaves = 1 + below(400, seed);
  recipe.full = below(2, seed);
  recipe.thresholds = 1 + below(below(2, seed) ? 30 : 1000, seed);
  recipe.categories = below(4, seed) ? 0 : 1 + below(300, seed);
  recipe.like_xgboost = below(2, seed);
  recipe.zero_is_missing = !below(4, seed);
  recipe.vector_leaves = !below(4, seed);
  recipe.linear_leaves = !below(4, seed);
  return recipe;
}
