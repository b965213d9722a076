#include "backends/forest/formats/draft.h"

#include <math.h>

#include "base/memory.h"

conch_status conch_draft_append(conch_draft *draft, size_t *out_index) {
  if (!CONCH_GROW(draft->nodes, draft->capacity, draft->count + 1)) return conch_out_of_memory();
  *out_index = draft->count;
  draft->nodes[draft->count++] = (conch_draft_node){{.cover = NAN}, {-1, -1}};
  return CONCH_OK;
}

static conch_status describe(void *context, size_t id, conch_forest_node *out_node,
                             int64_t out_children[2]) {
  const conch_draft_node *drafted = &((const conch_draft *)context)->nodes[id];
  *out_node = drafted->node;
  memcpy(out_children, drafted->children, sizeof(drafted->children));
  return CONCH_OK;
}

conch_status conch_draft_add_tree(conch_draft *draft, conch_leaf_kind leaf_kind,
                                  conch_forest_builder *builder) {
  conch_tree_source source = {draft->count, leaf_kind, describe, draft};
  conch_status status = conch_forest_add_tree(builder, &source);
  draft->count = 0;
  return status;
}

void conch_draft_clear(conch_draft *draft) {
  conch_free(draft->nodes);
  *draft = (conch_draft){0};
}

static void set_branches(conch_branches branches, bool true_is_right, conch_forest_node *out_node,
                         int64_t out_children[2]) {
  out_children[true_is_right] = branches.if_true;
  out_children[!true_is_right] = branches.if_false;
  out_node->missing_right = branches.true_if_missing == true_is_right;
}

// The least value above `limit`; NaN if there is none.
static double next_above(const conch_forest *forest, double limit) {
  if (limit == INFINITY) return NAN;
  return forest->rounds_inputs ? nextafterf((float)limit, INFINITY) : nextafter(limit, INFINITY);
}

void conch_split_by_comparison(const conch_forest *forest, conch_comparison comparison,
                               double limit, conch_branches branches, conch_forest_node *out_node,
                               int64_t out_children[2]) {
  bool strictly_right = comparison == CONCH_AT_MOST || comparison == CONCH_ABOVE;
  out_node->kind = CONCH_NODE_NUMERICAL;
  out_node->threshold = strictly_right ? next_above(forest, limit) : limit;
  // No comparison with NaN holds, and no row goes right of such a threshold.
  bool true_is_right = comparison == CONCH_ABOVE || comparison == CONCH_AT_LEAST || isnan(limit);
  set_branches(branches, true_is_right, out_node, out_children);
}

void conch_split_by_set(conch_forest_span set, conch_branches branches, conch_forest_node *out_node,
                        int64_t out_children[2]) {
  out_node->kind = CONCH_NODE_CATEGORICAL;
  out_node->categories = set;
  set_branches(branches, true, out_node, out_children);
}
