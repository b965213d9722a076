// Byte lanes take shallow numerical trees, and give each row one byte of a vector.
//
// Trees are padded to perfect ones, and test the byte columns of ranks.h. At each level the turns
// taken so far blend the columns of that level's nodes into one vector, a byte shuffle fetches
// every row's bound, and one comparison gives the next turn.
//
//   level 0            1             a tree's arrays are in heap order, from 1
//   level 1        2       3
//   level 2      4   5   6   7       turn = blend(columns of 4 5 6 7) > bounds[4 + place]
//                                    place = 2 * place + turn, and at last it numbers the leaf
#pragma once

#include <stdint.h>

#include "backends/forest/fast/leaves.h"
#include "backends/forest/fast/ranks.h"

enum {
  CONCH_BYTE_LANES_MAX_DEPTH = 8,
  // Column numbers are stored times this, which an x86 address can scale to any vector's size.
  CONCH_COLUMN_UNIT = 8,
};

typedef struct conch_byte_tree {
  size_t first_node;
  uint32_t depth;
  conch_leaf_table leaves;
  bool oblivious;  // each level has one test, as in CatBoost, so there is nothing to blend
} conch_byte_tree;

typedef struct conch_byte_lanes {
  conch_byte_tree *trees;  // NULL if the forest does not suit the method
  uint16_t *columns;
  int8_t *bounds;
  uint8_t *leaves;
  size_t node_count;  // with the padding
} conch_byte_lanes;

// Clear `lanes` even after a failure.
conch_status conch_byte_lanes_build(conch_byte_lanes *lanes, const conch_forest *forest,
                                    const conch_ranks *ranks, const conch_ranked_split *splits,
                                    unsigned most_plane_bits);
void conch_byte_lanes_clear(conch_byte_lanes *lanes);
