// Finds which member of a collection in A is which in B, within one entry.
#pragma once

#include "compare/plan.h"

// Sets the collection's rows and partners, in the plan's scratch arena.
conch_status conch_match_members(conch_plan *plan, conch_collection *collection,
                                 const conch_span entries[CONCH_SIDES]);

// -1 if it has none.
static inline int64_t conch_partner_of(const conch_collection *collection, int side, size_t row) {
  return collection->partners[side] ? collection->partners[side][row] : (int64_t)row;
}

static inline uint64_t conch_member_id(const conch_collection *collection, int side, size_t row) {
  const conch_values *ids = &collection->first_keys[side];
  return conch_element_key(ids->type, conch_values_at(ids, row * conch_values_width(ids)));
}

enum { CONCH_LOST_ROW = INT32_MIN };

// What B would call the row that A calls `index`. Padding, and all else that is no row, stays.
static inline int64_t conch_index_in_b(const conch_collection *collection, int64_t index) {
  if (!collection || index < 0 || (size_t)index >= collection->rows[CONCH_A]) return index;
  int64_t partner = conch_partner_of(collection, CONCH_A, (size_t)index);
  return partner < 0 ? CONCH_LOST_ROW : partner;
}
