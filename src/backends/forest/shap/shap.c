#include "backends/forest/shap/shap.h"

#include <math.h>

#include "backends/forest/shap/quadrature.h"
#include "backends/forest/values.h"
#include "base/float_mode.h"
#include "base/memory.h"

// In place of a share of 0, by which the kernel could not divide.
#define LEAST_SHARE 1e-100

struct conch_shap {
  const conch_forest *forest;
  conch_shap_kernel *add_tree;
  conch_shap_tree *trees;
  conch_shap_split *splits;
  conch_shap_points *rules[CONCH_SHAP_MOST_VECTORS + 1];  // by their length, where one is needed
  double *biases;
  size_t most_nodes;  // in a tree
};

// What preparing a tree keeps for each of its nodes.
typedef struct visit {
  double share, weight;  // z on the edge to it; the part of all training weight that reaches it
  uint32_t parent, features_above;
} visit;

typedef struct preparation {
  conch_shap *shap;
  visit *visits;
  uint32_t *last_edges;  // by feature, on the way to the node at hand
} preparation;

static void add_to_biases(conch_shap *shap, const conch_forest_tree *tree,
                          const conch_forest_node *leaf, double weight) {
  const conch_forest *forest = shap->forest;
  if (tree->leaf_kind == CONCH_LEAF_SCALAR) shap->biases[tree->output] += weight * leaf->value;
  for (uint32_t k = 0; tree->leaf_kind == CONCH_LEAF_VECTOR && k < forest->output_count; k++)
    shap->biases[k] += weight * forest->leaf_values[leaf->values.first + k];
}

static conch_status enter_split(const preparation *work, const conch_forest_node *nodes,
                                uint32_t at, conch_shap_split *out_split) {
  uint32_t left = nodes[at].left, earlier = work->last_edges[nodes[at].feature];
  double total = (double)nodes[left].cover + nodes[left + 1].cover;
  if (!(nodes[left].cover >= 0 && nodes[left + 1].cover >= 0 && total < INFINITY)) {
    return conch_fail(CONCH_UNSUPPORTED,
                      "the file does not say how much training weight reached each node");
  }
  *out_split = (conch_shap_split){.node = at, .earlier = earlier};
  const visit *here = &work->visits[at];
  for (uint32_t side = 0; side < 2; side++) {
    double part = total > 0 ? nodes[left + side].cover / total : 0.5;
    out_split->shares[side] = CONCH_MAX(work->visits[earlier].share * part, LEAST_SHARE);
    work->visits[left + side] =
        (visit){out_split->shares[side], here->weight * part, at, here->features_above + !earlier};
  }
  return CONCH_OK;
}

// Goes through the tree depth first, by its parents rather than a stack. Gives the most features
// that a path has.
static conch_status prepare_splits(const preparation *work, const conch_forest_tree *tree,
                                   conch_shap_split *out_splits, uint32_t *out_features) {
  const conch_forest_node *nodes = work->shap->forest->nodes + tree->first_node;
  work->visits[0] = (visit){1, 1};
  *out_features = 0;
  for (uint32_t at = 0;; at++) {
    for (;; at = nodes[at].left) {
      if (at) work->last_edges[nodes[work->visits[at].parent].feature] = at;
      if (nodes[at].kind == CONCH_NODE_LEAF) break;
      CONCH_TRY(enter_split(work, nodes, at, &out_splits[nodes[at].left / 2]));
    }
    add_to_biases(work->shap, tree, &nodes[at], work->visits[at].weight);
    *out_features = CONCH_MAX(*out_features, work->visits[at].features_above);
    while (at && at % 2 == 0) {  // a right child, whose parent is then done too
      uint32_t earlier = out_splits[at / 2 - 1].earlier;
      at = work->visits[at].parent;
      work->last_edges[nodes[at].feature] = earlier;
    }
    if (!at) return CONCH_OK;
  }
}

// Paths of over a thousand features get the longest rule, whose error is still below rounding's.
static conch_status choose_rule(conch_shap *shap, uint32_t features, conch_shap_tree *tree) {
  uint32_t per_vector = 2 * CONCH_SHAP_LANES;
  tree->vectors = CONCH_MIN((features + per_vector - 1) / per_vector, CONCH_SHAP_MOST_VECTORS);
  conch_shap_points **rule = &shap->rules[tree->vectors];
  if (!*rule) {
    if (!(*rule = conch_calloc_aligned(tree->vectors, sizeof(**rule))))
      return conch_out_of_memory();
    conch_quadrature_fill(tree->vectors, *rule);
  }
  tree->rule = *rule;
  return CONCH_OK;
}

static conch_status prepare_trees(const preparation *work) {
  conch_shap *shap = work->shap;
  const conch_forest *forest = shap->forest;
  memcpy(shap->biases, forest->base_margins, forest->output_count * sizeof(double));
  conch_shap_split *splits = shap->splits;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_tree *source = &forest->trees[i];
    if (source->leaf_kind == CONCH_LEAF_LINEAR)
      return conch_fail(CONCH_UNSUPPORTED, "TreeSHAP is not defined for linear leaves");
    uint32_t features;
    CONCH_TRY(prepare_splits(work, source, splits, &features));
    CONCH_TRY(choose_rule(shap, features, &shap->trees[i]));
    shap->trees[i].splits = splits;
    splits += source->node_count / 2;
  }
  return CONCH_OK;
}

conch_status conch_shap_create(const conch_forest *forest, conch_cpu_level level,
                               conch_shap **out_shap) {
  conch_shap *shap = conch_calloc(1, sizeof(*shap));
  if (!shap) return conch_out_of_memory();
  *shap = (conch_shap){forest, conch_shap_add_tree_plain,
                       conch_calloc(forest->tree_count, sizeof(*shap->trees)),
                       conch_calloc(forest->node_count / 2, sizeof(*shap->splits)),
                       .biases = conch_calloc(forest->output_count, sizeof(double))};
#if defined(__x86_64__)
  if (level >= CONCH_CPU_AVX2) shap->add_tree = conch_shap_add_tree_avx2;
#else
  (void)level;
#endif
  for (size_t i = 0; i < forest->tree_count; i++)
    shap->most_nodes = CONCH_MAX(shap->most_nodes, forest->trees[i].node_count);
  preparation work = {shap, conch_calloc(shap->most_nodes, sizeof(visit)),
                      conch_calloc(forest->feature_count, sizeof(uint32_t))};
  conch_float_mode mode = conch_float_mode_enter();
  bool has_memory = shap->trees && shap->splits && shap->biases && work.visits && work.last_edges;
  conch_status status = has_memory ? prepare_trees(&work) : conch_out_of_memory();
  conch_float_mode_leave(mode);
  conch_free(work.visits);
  conch_free(work.last_edges);
  if (status) {
    conch_shap_free(shap);
    return status;
  }
  *out_shap = shap;
  return CONCH_OK;
}

void conch_shap_free(conch_shap *shap) {
  if (!shap) return;
  for (size_t i = 0; i < CONCH_COUNT_OF(shap->rules); i++) conch_free(shap->rules[i]);
  conch_free(shap->trees);
  conch_free(shap->splits);
  conch_free(shap->biases);
  conch_free(shap);
}

static size_t sum_count(const conch_forest *forest) {
  return (size_t)forest->output_count * forest->feature_count;
}

size_t conch_shap_scratch_size(const conch_shap *shap) {
  return conch_round_up(sum_count(shap->forest) * sizeof(conch_at_points) +
                            shap->most_nodes * (sizeof(conch_shap_edge) + 1),
                        CONCH_ALIGNMENT);
}

void conch_shap_explain(const conch_shap *shap, const void *row, bool row_in_float32, void *scratch,
                        void *out_values, bool values_in_float32) {
  const conch_forest *forest = shap->forest;
  conch_shap_edge *edges = scratch;
  conch_at_points *sums = (conch_at_points *)(edges + shap->most_nodes);
  const conch_shap_scratch parts = {sums, edges, (uint8_t *)(sums + sum_count(forest))};
  memset(sums, 0, sum_count(forest) * sizeof(*sums));
  for (size_t i = 0; i < forest->tree_count; i++)
    shap->add_tree(forest, &forest->trees[i], &shap->trees[i], row, row_in_float32, &parts);

  double divisor = forest->margins_are_averages ? CONCH_MAX(forest->round_count, 1) : 1;
  for (size_t k = 0, next = 0; k < forest->output_count; k++) {
    for (size_t f = 0; f <= forest->feature_count; f++) {
      double value = shap->biases[k];
      if (f < forest->feature_count) {
        conch_at_points sum = *sums++;
        value = (sum[0] + sum[1]) + (sum[2] + sum[3]);
      }
      conch_store_value(values_in_float32, out_values, next++,
                        isnan(value) ? NAN : value / divisor);
    }
  }
}
