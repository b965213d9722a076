// For formats whose trees cannot be handed to the builder as they lie in the file: a tree is put
// together here first. One draft serves for all of a model's trees in turn; zeroed, it is ready.
#pragma once

#include "backends/forest/formats/builder.h"

typedef struct conch_draft_node {
  conch_forest_node node;
  int64_t children[2];  // left and right, among the draft's nodes
} conch_draft_node;

typedef struct conch_draft {
  conch_draft_node *nodes;  // the root is first
  size_t count, capacity;
} conch_draft;

// Appends a leaf of no value and unknown cover, which may move the others.
conch_status conch_draft_append(conch_draft *draft, size_t *out_index);
// Adds the draft to the forest, and empties it.
conch_status conch_draft_add_tree(conch_draft *draft, conch_leaf_kind leaf_kind,
                                  conch_forest_builder *builder);
void conch_draft_clear(conch_draft *draft);

typedef enum conch_comparison {
  CONCH_BELOW,
  CONCH_AT_MOST,
  CONCH_ABOVE,
  CONCH_AT_LEAST,
} conch_comparison;

// A file's split: where a row goes if its test holds, and if not.
typedef struct conch_branches {
  int64_t if_true, if_false;
  bool true_if_missing;
} conch_branches;

// These set all of a split but its feature and cover. `limit` is a float32 if the forest rounds its
// inputs.
void conch_split_by_comparison(const conch_forest *forest, conch_comparison comparison,
                               double limit, conch_branches branches, conch_forest_node *out_node,
                               int64_t out_children[2]);
void conch_split_by_set(conch_forest_span set, conch_branches branches, conch_forest_node *out_node,
                        int64_t out_children[2]);
