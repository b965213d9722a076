// A crown is a tree's first six levels, padded to a perfect tree. With one tree in each byte lane,
// a lone row crosses the crowns of a whole vector of trees at once, and the rank walk starts from
// there.
//
// It is byte lanes turned around: the turns blend the nodes' column numbers and bounds, and a byte
// shuffle fetches the row's value in each column. A group of trees is these vectors:
//
//   | 64 columns, in heap order from 1 | 64 bounds | 32 left children of the last level |
#pragma once

#include "backends/forest/fast/ranks.h"

enum {
  CONCH_CROWN_DEPTH = 6,
  CONCH_CROWN_BOUNDS = 1 << CONCH_CROWN_DEPTH,  // where they start
  CONCH_CROWN_CHILDREN = 2 * CONCH_CROWN_BOUNDS,
  CONCH_CROWN_VECTORS = CONCH_CROWN_CHILDREN + CONCH_CROWN_BOUNDS / 2,
};

// Gives NULL if the forest does not suit crowns, or else groups to be freed with conch_free. A byte
// shuffle reaches 2^most_table_bits entries.
conch_status conch_crowns_build(const conch_forest *forest, const conch_ranks *ranks,
                                const conch_ranked_split *splits, size_t vector_size,
                                unsigned most_table_bits, int8_t **out_groups);
