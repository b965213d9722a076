// In the older operators leaves are nodes, named by a tree's id and their own, and have any number
// of weights. In opset 5 nodes name each other by index, and a leaf is one weight. Here a place is
// a node's index, or the count of nodes plus that of such a leaf.
//
// Branches may meet again, so a tree is copied out from its root. Converters write a set of
// categories as a chain of tests for equality with one true branch, which becomes one split again.
#include "backends/forest/formats/onnx_trees.h"

#include <math.h>
#include <stdlib.h>

#include "backends/forest/category.h"
#include "backends/forest/formats/draft.h"

// The copies may be this many times the file's nodes and weights, and so many more.
enum { MOST_GROWTH = 16, FREE_STEPS = 1 << 16 };

typedef struct named_node {
  int64_t tree, id;
  size_t index;
} named_node;

typedef struct copier {
  const conch_ensemble_graph *graph;
  conch_forest_builder *builder;
  conch_arena arena;
  bool by_index;  // opset 5
  size_t node_count, weight_count, steps_left;
  named_node *by_name;                   // sorted
  size_t *first_weights, *next_weights;  // lists by node; each is an index plus 1, or 0
  size_t *first_members;                 // by node
  conch_draft draft;
  conch_numbers places;  // of the draft's nodes
} copier;

static size_t count_of(const copier *self, conch_ensemble_attribute attribute) {
  return self->graph->attributes[attribute].count;
}

static double real_at(const copier *self, conch_ensemble_attribute attribute, size_t i) {
  return i < count_of(self, attribute) ? self->graph->attributes[attribute].items[i] : 0;
}

// -1 if it is NaN, or too large to cast.
static int64_t integer_at(const copier *self, conch_ensemble_attribute attribute, size_t i) {
  double value = real_at(self, attribute, i);
  return fabs(value) <= UINT32_MAX ? (int64_t)value : -1;
}

static conch_status expect(const copier *self, conch_ensemble_attribute first,
                           conch_ensemble_attribute last, size_t count) {
  for (conch_ensemble_attribute each = first; each <= last; each++) {
    CONCH_TRY(conch_numbers_expect(&self->graph->attributes[each],
                                   conch_ensemble_attribute_name(self->graph->op, each), count));
  }
  return CONCH_OK;
}

static conch_status spend(copier *self, size_t steps) {
  if (steps > self->steps_left)
    return conch_invalid("it has a cycle, or shares its branches too often");
  self->steps_left -= steps;
  return CONCH_OK;
}

// Finding places.

static int compare_names(const void *left, const void *right) {
  const named_node *a = left, *b = right;
  return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree)
                            : (a->id > b->id) - (a->id < b->id);
}

static conch_status find_node(const copier *self, int64_t tree, int64_t id, size_t *out_place) {
  const named_node *found = bsearch(&(named_node){tree, id}, self->by_name, self->node_count,
                                    sizeof(*found), compare_names);
  if (!found) return conch_invalid("there is no node %lld", (long long)id);
  *out_place = found->index;
  return CONCH_OK;
}

static conch_status place_by_index(const copier *self, int64_t index, bool is_leaf,
                                   size_t *out_place) {
  if (index < 0 || (size_t)index >= (is_leaf ? self->weight_count : self->node_count))
    return conch_invalid("there is no %s %lld", is_leaf ? "leaf" : "node", (long long)index);
  *out_place = (size_t)index + (is_leaf ? self->node_count : 0);
  return CONCH_OK;
}

static conch_status find_branch(const copier *self, size_t node, bool truth, size_t *out_place) {
  int64_t id = integer_at(self, truth ? CONCH_ONNX_TRUE_IDS : CONCH_ONNX_FALSE_IDS, node);
  if (!self->by_index)
    return find_node(self, integer_at(self, CONCH_ONNX_NODE_TREES, node), id, out_place);
  bool is_leaf = integer_at(self, truth ? CONCH_ONNX_TRUE_IS_LEAF : CONCH_ONNX_FALSE_IS_LEAF, node);
  return place_by_index(self, id, is_leaf, out_place);
}

static conch_status index_names(copier *self) {
  CONCH_TRY(expect(self, CONCH_ONNX_NODE_TREES, CONCH_ONNX_FALSE_IDS, self->node_count));
  CONCH_TRY(expect(self, CONCH_ONNX_WEIGHT_TREES, CONCH_ONNX_WEIGHTS, self->weight_count));
  self->by_name = CONCH_ARENA_NEW(&self->arena, named_node, self->node_count);
  self->first_weights = CONCH_ARENA_NEW(&self->arena, size_t, self->node_count);
  self->next_weights = CONCH_ARENA_NEW(&self->arena, size_t, self->weight_count);
  if (!self->by_name || !self->first_weights || !self->next_weights) return conch_out_of_memory();
  for (size_t i = 0; i < self->node_count; i++) {
    self->by_name[i] = (named_node){integer_at(self, CONCH_ONNX_NODE_TREES, i),
                                    integer_at(self, CONCH_ONNX_NODE_IDS, i), i};
  }
  qsort(self->by_name, self->node_count, sizeof(*self->by_name), compare_names);
  for (size_t i = self->weight_count, node; i-- > 0;) {
    CONCH_TRY(conch_status_wrap(find_node(self, integer_at(self, CONCH_ONNX_WEIGHT_TREES, i),
                                          integer_at(self, CONCH_ONNX_WEIGHT_NODES, i), &node),
                                "weight %zu", i));
    self->next_weights[i] = self->first_weights[node];
    self->first_weights[node] = i + 1;
  }
  return CONCH_OK;
}

// Each set ends with a NaN.
static conch_status index_members(copier *self) {
  CONCH_TRY(expect(self, CONCH_ONNX_FEATURES, CONCH_ONNX_FALSE_IS_LEAF, self->node_count));
  CONCH_TRY(expect(self, CONCH_ONNX_WEIGHT_OUTPUTS, CONCH_ONNX_WEIGHTS, self->weight_count));
  self->first_members = CONCH_ARENA_NEW(&self->arena, size_t, self->node_count);
  if (!self->first_members) return conch_out_of_memory();
  for (size_t i = 0, next = 0; i < self->node_count; i++) {
    if (integer_at(self, CONCH_ONNX_MODES, i) != CONCH_ONNX_MEMBER) continue;
    self->first_members[i] = next;
    do {
      if (next == count_of(self, CONCH_ONNX_MEMBERS))
        return conch_invalid("membership_values has no set for node %zu", i);
    } while (!isnan(real_at(self, CONCH_ONNX_MEMBERS, next++)));
  }
  return CONCH_OK;
}

// Splits.

static int64_t mode_at(const copier *self, size_t place) {
  return place < self->node_count ? integer_at(self, CONCH_ONNX_MODES, place) : CONCH_ONNX_LEAF;
}

static double in_type(const copier *self, double value) {
  return self->graph->input_is_float64 ? value : (float)value;
}

static conch_status add_place(copier *self, size_t place, int64_t *out_id) {
  size_t id;
  CONCH_TRY(spend(self, 1));
  CONCH_TRY(conch_draft_append(&self->draft, &id));
  *out_id = (int64_t)id;
  return conch_numbers_append(&self->places, (double)place) ? CONCH_OK : conch_out_of_memory();
}

static conch_status add_members(copier *self, size_t node) {
  if (mode_at(self, node) != CONCH_ONNX_MEMBER) {
    CONCH_TRY(spend(self, 1));
    return conch_forest_add_exact_category(self->builder,
                                           in_type(self, real_at(self, CONCH_ONNX_LIMITS, node)));
  }
  if (!self->by_index) return conch_invalid("only opset 5 has BRANCH_MEMBER");
  for (size_t i = self->first_members[node];; i++) {
    double member = in_type(self, real_at(self, CONCH_ONNX_MEMBERS, i));
    CONCH_TRY(spend(self, 1));
    if (isnan(member)) return CONCH_OK;
    CONCH_TRY(conch_forest_add_exact_category(self->builder, member));
  }
}

// Takes in the tests for equality that follow on the false branch, and lead where `node` does.
static conch_status absorb_chain(copier *self, size_t node, size_t if_true, size_t *if_false,
                                 bool *true_if_missing) {
  int64_t feature = integer_at(self, CONCH_ONNX_FEATURES, node);
  while (mode_at(self, *if_false) == CONCH_ONNX_EQ &&
         integer_at(self, CONCH_ONNX_FEATURES, *if_false) == feature) {
    size_t next = *if_false, its_true = 0;
    CONCH_TRY(find_branch(self, next, true, &its_true));
    if (its_true != if_true) break;
    CONCH_TRY(add_members(self, next));
    *true_if_missing |= integer_at(self, CONCH_ONNX_MISSING_IS_TRUE, next) != 0;
    CONCH_TRY(find_branch(self, next, false, if_false));
  }
  return CONCH_OK;
}

static conch_status copy_split(copier *self, size_t id, size_t node) {
  static const conch_comparison comparisons[] = {[CONCH_ONNX_LEQ] = CONCH_AT_MOST,
                                                 [CONCH_ONNX_LT] = CONCH_BELOW,
                                                 [CONCH_ONNX_GTE] = CONCH_AT_LEAST,
                                                 [CONCH_ONNX_GT] = CONCH_ABOVE};
  conch_forest *forest = self->builder->forest;
  int64_t mode = mode_at(self, node);
  if (mode < 0 || mode > CONCH_ONNX_MEMBER) return conch_invalid("a node's mode is unknown");
  // A test for inequality is one for equality turned round, which NaN fails.
  bool turned = mode == CONCH_ONNX_NEQ;
  conch_branches branches = {.true_if_missing =
                                 !turned && integer_at(self, CONCH_ONNX_MISSING_IS_TRUE, node)};
  size_t if_true = 0, if_false = 0, first_category = forest->category_count;
  CONCH_TRY(find_branch(self, node, !turned, &if_true));
  CONCH_TRY(find_branch(self, node, turned, &if_false));
  if (mode >= CONCH_ONNX_EQ) {
    CONCH_TRY(add_members(self, node));
    CONCH_TRY(absorb_chain(self, node, if_true, &if_false, &branches.true_if_missing));
  }
  CONCH_TRY(add_place(self, if_true, &branches.if_true));
  CONCH_TRY(add_place(self, if_false, &branches.if_false));
  conch_draft_node *split = &self->draft.nodes[id];
  split->node.feature = (uint32_t)integer_at(self, CONCH_ONNX_FEATURES, node);
  if (mode >= CONCH_ONNX_EQ) {
    conch_split_by_set(conch_forest_end_set(self->builder, first_category), branches, &split->node,
                       split->children);
  } else {
    conch_split_by_comparison(forest, comparisons[mode],
                              in_type(self, real_at(self, CONCH_ONNX_LIMITS, node)), branches,
                              &split->node, split->children);
  }
  return CONCH_OK;
}

// Leaves.

#define EACH_WEIGHT(weight, self, place)                                   \
  for (size_t weight = (self)->by_index ? (place) - (self)->node_count + 1 \
                                        : (self)->first_weights[place];    \
       weight--; (weight) = (self)->by_index ? 0 : (self)->next_weights[weight])

static int64_t output_of(const copier *self, size_t weight) {
  bool classifies_in_two =
      self->graph->op == CONCH_TREE_CLASSIFIER && self->builder->forest->output_count == 1;
  return classifies_in_two ? 0 : integer_at(self, CONCH_ONNX_WEIGHT_OUTPUTS, weight);
}

// The one output that the draft's leaves feed, or -1 if there are several.
static conch_status find_output(copier *self, int64_t *out_output) {
  size_t seen = 0;
  *out_output = 0;
  for (size_t id = 0; id < self->draft.count; id++) {
    if (self->draft.nodes[id].node.kind != CONCH_NODE_LEAF) continue;
    EACH_WEIGHT(weight, self, (size_t)self->places.items[id]) {
      int64_t output = output_of(self, weight);
      CONCH_TRY(spend(self, 1));
      if (output < 0 || output >= self->builder->forest->output_count)
        return conch_invalid("weight %zu is for an output that the model lacks", weight);
      *out_output = seen++ && output != *out_output ? -1 : output;
    }
  }
  return CONCH_OK;
}

static conch_status copy_leaf(copier *self, size_t id, bool is_vector) {
  conch_forest *forest = self->builder->forest;
  conch_forest_node *leaf = &self->draft.nodes[id].node;
  size_t place = (size_t)self->places.items[id];
  leaf->leaf_number = self->by_index ? (uint32_t)(place - self->node_count)
                                     : (uint32_t)integer_at(self, CONCH_ONNX_NODE_IDS, place);
  if (is_vector) {
    CONCH_TRY(spend(self, forest->output_count / MOST_GROWTH));
    leaf->values = (conch_forest_span){(uint32_t)forest->leaf_value_count, forest->output_count};
    for (size_t k = 0; k < forest->output_count; k++)
      CONCH_TRY(conch_forest_add_leaf_value(self->builder, 0));
  }
  EACH_WEIGHT(weight, self, place) {
    double *sum = is_vector ? &forest->leaf_values[leaf->values.first + output_of(self, weight)]
                            : &leaf->value;
    *sum = in_type(self, *sum + real_at(self, CONCH_ONNX_WEIGHTS, weight));
  }
  return CONCH_OK;
}

static conch_status copy_tree(copier *self, size_t root) {
  self->places.count = 0;
  CONCH_TRY(add_place(self, root, &(int64_t){0}));
  for (size_t id = 0; id < self->draft.count; id++) {
    size_t place = (size_t)self->places.items[id];
    bool is_leaf =
        self->by_index ? place >= self->node_count : mode_at(self, place) == CONCH_ONNX_LEAF;
    if (!is_leaf) CONCH_TRY(copy_split(self, id, place));
  }
  int64_t output;
  CONCH_TRY(find_output(self, &output));
  for (size_t id = 0; id < self->draft.count; id++) {
    if (self->draft.nodes[id].node.kind == CONCH_NODE_LEAF)
      CONCH_TRY(copy_leaf(self, id, output < 0));
  }
  CONCH_TRY(conch_draft_add_tree(&self->draft, output < 0 ? CONCH_LEAF_VECTOR : CONCH_LEAF_SCALAR,
                                 self->builder));
  conch_forest *forest = self->builder->forest;
  conch_forest_tree *tree = &forest->trees[forest->tree_count - 1];
  tree->output = (uint32_t)CONCH_MAX(output, 0);
  // The file has no rounds. One ends where the trees' outputs stop rising.
  if (tree > forest->trees) tree->round = tree[-1].round + (tree->output <= tree[-1].output);
  return CONCH_OK;
}

static conch_status copy_trees(copier *self) {
  const conch_forest *forest = self->builder->forest;
  CONCH_TRY(self->by_index ? index_members(self) : index_names(self));
  size_t count = self->by_index ? count_of(self, CONCH_ONNX_ROOTS) : self->node_count;
  for (size_t i = 0, root; i < count; i++) {
    root = i;
    if (self->by_index) {
      CONCH_TRY(place_by_index(self, integer_at(self, CONCH_ONNX_ROOTS, i), false, &root));
    } else if (i && integer_at(self, CONCH_ONNX_NODE_TREES, i) ==
                        integer_at(self, CONCH_ONNX_NODE_TREES, i - 1)) {
      continue;
    }
    size_t index = forest->tree_count;
    CONCH_TRY(conch_status_wrap(copy_tree(self, root), "tree %zu", index));
  }
  return CONCH_OK;
}

conch_status conch_onnx_add_trees(const conch_ensemble_graph *graph,
                                  conch_forest_builder *builder) {
  copier self = {graph, builder, .by_index = graph->op == CONCH_TREE_ENSEMBLE};
  self.node_count = count_of(&self, CONCH_ONNX_FEATURES);
  self.weight_count = count_of(&self, CONCH_ONNX_WEIGHTS);
  self.steps_left = FREE_STEPS + MOST_GROWTH * (self.node_count + self.weight_count +
                                                count_of(&self, CONCH_ONNX_MEMBERS));
  builder->forest->lowest_category = CONCH_EXACT_CATEGORIES;
  conch_status status = copy_trees(&self);
  conch_draft_clear(&self.draft);
  conch_numbers_free(&self.places, 1);
  conch_arena_clear(&self.arena);
  return status;
}
