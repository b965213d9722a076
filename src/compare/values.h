// Compares the values of one tensor, and adds to its findings.
#pragma once

#include "compare/plan.h"

// A tensor in paired entries: in one, or in several that all have one shape.
typedef struct conch_paired_values {
  conch_plan *plan;
  const conch_tensor_pair *pair;
  const conch_span *spans;
  int64_t entries;
  conch_values values[CONCH_SIDES];
  const conch_collection *members;  // whose rows these are, if they are
} conch_paired_values;

// Compares `count` values from `a` in A with those from `b` in B.
conch_status conch_compare_values(const conch_paired_values *paired, size_t a, size_t b,
                                  size_t count);
conch_status conch_note_misshapen(const conch_paired_values *paired);

// Adds to a place the id of a row of a collection, if that has ids.
conch_status conch_name_member(const conch_collection *collection, int side, size_t row,
                               conch_arena *arena, conch_result_place *place);
