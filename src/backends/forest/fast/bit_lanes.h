// Bit lanes take trees of any shape and up to thousands of leaves, and give each row one bit.
//
// A table holds a mask of rows for every slot and rank: the rows of that rank or more, or for a
// category, of just that rank. A categorical split's mask is the union of its members'.
//
// Number a tree's leaves from the left. Each split owns the gap between two neighbouring leaves,
// and `past[g]` is the mask of rows whose leaf is g or later. A split's subtree lies between two
// gaps that its ancestors own, so from the root down one operation a split finds them all:
//
//             b                  past[0] = all rows, past[4] = none
//           /   \                past[2] = past[4] | past[0] & mask(b)
//          a     c               past[1] = past[2] | past[0] & mask(a)
//         / \   / \              past[3] = past[4] | past[2] & mask(c)
//   leaf 0   1 2   3
//
// Bit k of a leaf number's Gray code flips at every gap whose lowest set bit is k, so it is the XOR
// of those gaps' masks. Transposing these few masks gives each row's code, which indexes the
// leaves.
#pragma once

#include <stdint.h>

#include "backends/forest/fast/leaves.h"
#include "backends/forest/fast/ranks.h"

enum {
  CONCH_BIT_LANES_MAX_BITS = 12,  // of a leaf number
  // Masks and gaps are stored times this, which an x86 address can scale to any mask's size.
  CONCH_MASK_UNIT = 8,
  CONCH_GAP_GROUP = 8,  // gaps folded into the Gray code at a time
  CONCH_UNION_SIZE = 7,
  CONCH_SPLITS_AHEAD = 16,  // whose masks are being fetched; the last split has this many after it
};

typedef struct conch_bit_split {
  uint32_t mask;
  uint16_t gap, gap_before, gap_after;
} conch_bit_split;

// A larger union takes several of these, each with the last one's result among its parts.
typedef struct conch_mask_union {
  uint32_t result, parts[CONCH_UNION_SIZE];
} conch_mask_union;

typedef struct conch_bit_tree {
  uint32_t split_count, union_count;
  conch_leaf_table leaves;
} conch_bit_tree;

typedef struct conch_bit_lanes {
  conch_bit_tree *trees;    // NULL if the forest does not suit the method
  conch_bit_split *splits;  // tree by tree, as are the unions
  conch_mask_union *unions;
  uint8_t *leaves;
  // Mask 0 is empty. Then come each slot's, and last the unions of the tree at hand.
  size_t mask_count;
  size_t split_count, union_count;
  uint32_t most_leaves;
} conch_bit_lanes;

// Clear `lanes` even after a failure.
conch_status conch_bit_lanes_build(conch_bit_lanes *lanes, const conch_forest *forest,
                                   const conch_ranks *ranks, const conch_ranked_split *splits,
                                   unsigned most_plane_bits);
void conch_bit_lanes_clear(conch_bit_lanes *lanes);
