// One pass over the two files: which tensor goes with which, and how things are matched.
#pragma once

#include "compare/waiting.h"

#define CONCH_NO_TENSOR SIZE_MAX

typedef struct conch_tensor_pair {
  conch_tensor_findings *findings;
  size_t columns[CONCH_SIDES];                // CONCH_NO_TENSOR on a side that lacks it
  struct conch_collection *collection;        // NULL if it is compared by position
  const struct conch_collection *indices_of;  // NULL unless its values are rows of a collection
  bool done;                                  // with all entries of the spans at hand
} conch_tensor_pair;

// Tensors named Collection_field, whose rows are matched before they are compared.
typedef struct conch_collection {
  conch_matches *findings;
  const conch_tensor_pair *keys[CONCH_KEY_PARTS];
  size_t key_count;

  // For the entry at hand.
  conch_values first_keys[CONCH_SIDES];
  size_t rows[CONCH_SIDES];
  int64_t *partners[CONCH_SIDES];  // each row's in the other side, or -1; NULL if it is itself
} conch_collection;

typedef struct conch_plan {
  const conch_compare_options *options;
  conch_comparison *findings;
  conch_side sides[CONCH_SIDES];
  conch_tensor_pair *pairs;  // those to compare
  size_t pair_count;
  conch_collection *collections;  // one that holds indices comes after what they index
  const conch_tensor_pair *keys[CONCH_KEY_PARTS];  // of the entries
  size_t key_count;
  const conch_tensor_pair *trigger_results;
  bool shapeless;       // a side is text, which may have flattened its entries
  conch_arena scratch;  // cleared after each entry
} conch_plan;

// Fills in the rest from the options and the open sides, in the arena of the findings.
conch_status conch_plan_make(conch_plan *plan);

// The key of the first entry of a span.
conch_entry_key conch_plan_key(const conch_plan *plan, int side, const conch_span *span);
// Writes a conch_element_key as conch_print_int64 does.
char *conch_key_print(char *room, conch_dtype type, uint64_t key);
// Adds the event or id to a place that has its entries.
conch_status conch_plan_name_entry(const conch_plan *plan, const conch_entry_key *key,
                                   conch_result_place *place);
// The place of the entries that are `skipped` into the spans.
conch_status conch_plan_locate(const conch_plan *plan, const conch_span spans[CONCH_SIDES],
                               int64_t skipped, conch_result_place *out_place);
