// The leaves of one tree, as both kinds of lanes fetch them: by a number, for many rows at once.
//
// A small table is split into byte planes, so that a byte shuffle fetches one byte of every row's
// value. Interleaving the planes' results gives the values, several times faster than gathering.
//
//   values   a0 a1 a2 a3 | b0 b1 b2 b3 | ...
//   planes   a0 b0 ... | a1 b1 ... | a2 b2 ... | a3 b3 ...
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "backends/forest/forest.h"

enum { CONCH_LEAST_PLANE_BITS = 4 };

typedef enum conch_leaf_form {
  CONCH_LEAVES_PLANES,
  CONCH_LEAVES_VALUES,
  CONCH_LEAVES_LINEAR,  // uint32_t indices of the forest's linear leaves
} conch_leaf_form;

// One table of 2^bits entries for each output that the tree feeds, end to end.
typedef struct conch_leaf_table {
  size_t start;  // in the memory that a forest's tables share
  uint32_t first_output, output_count;
  uint8_t bits;
  uint8_t form;  // a conch_leaf_form
} conch_leaf_table;

static inline size_t conch_margin_size(const conch_forest *forest) {
  return forest->sums_in_float32 ? sizeof(float) : sizeof(double);
}

// Describes a table for numbers of `bits` bits, and reserves its memory by adding to `size`.
// Kernels may read CONCH_ALIGNMENT bytes past the last table.
conch_leaf_table conch_leaf_table_reserve(const conch_forest *forest, const conch_forest_tree *tree,
                                          unsigned bits, unsigned most_plane_bits, size_t *size);

void conch_leaf_table_set(const conch_leaf_table *table, uint8_t *memory,
                          const conch_forest *forest, const conch_forest_tree *tree,
                          uint32_t number, const conch_forest_node *leaf);
