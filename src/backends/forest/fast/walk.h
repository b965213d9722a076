// The rank walk takes any forest, and is the fastest method for a few rows or for huge trees.
//
// A cursor is one row's place in one tree. Hundreds advance in turn, without a branch, so their
// loads overlap. A leaf leads to itself, so all cursors can take the steps that most need; after
// that, each pass drops those that have arrived. A forest that is too large for the caches takes
// thousands of rows at a time, tree by tree, so that each tree comes from memory once for all of
// them.
//
// Nodes keep the forest's numbers. Where the fields fit, a node is one word, laid out so that a
// whole-word comparison with the row's key for that slot is the test:
//
//   node   | slot | index of threshold | distance to left child |     a leaf has slot 0, its number
//   key    | slot | rank               | 0                      |     as index, and distance 0
#pragma once

#include <stdint.h>

#include "backends/forest/fast/ranks.h"

typedef enum conch_walk_form {
  CONCH_WALK_PACKED,  // nodes are words
  CONCH_WALK_WIDE,    // conch_wide_node, and keys are ranks; right if rank > test
  CONCH_WALK_SETS,    // conch_walk_node; right if bit number test + rank of `sets` is 1
} conch_walk_form;

// The test of a set whose bits would be nearly all 0. The forest's own list is searched instead.
#define CONCH_WALK_SPARSE_SET UINT32_MAX

typedef struct conch_walk_node {
  uint32_t slot, test, distance;
} conch_walk_node;

typedef struct conch_wide_node {
  uint32_t test, slot_and_distance;
} conch_wide_node;

typedef struct conch_walk {
  conch_walk_form form;
  void *nodes;
  uint32_t *roots, *first_leaves;  // by tree; `roots` is padded to whole vectors of trees
  void *leaves;                    // `leaf_width` values for each, in the type of the margins
  // Starts with a run of zeros and a run of ones, which numerical tests straddle.
  uint64_t *sets;
  unsigned slot_shift, rank_shift;
  uint32_t blind_steps;  // that every cursor takes
  bool blind_steps_suffice;
  // 1 if all leaves are scalars, the count of outputs if all are vectors, and otherwise 0.
  uint32_t leaf_width;
  double mean_steps;  // that a row needs, over all trees
} conch_walk;

static inline size_t conch_walk_node_size(conch_walk_form form) {
  return form == CONCH_WALK_PACKED ? sizeof(uint32_t)
         : form == CONCH_WALK_WIDE ? sizeof(conch_wide_node)
                                   : sizeof(conch_walk_node);
}

// Clear `walk` even after a failure.
conch_status conch_walk_build(conch_walk *walk, const conch_forest *forest,
                              const conch_ranks *ranks, const conch_ranked_split *splits);
void conch_walk_clear(conch_walk *walk);
