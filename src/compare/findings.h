// What a comparison found. "Missing" is in A alone, and "extra" in B alone.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

enum { CONCH_A, CONCH_B, CONCH_SIDES };

// Where something is. Texts are NULL where there is no such thing.
typedef struct conch_result_place {
  int64_t entries[CONCH_SIDES];  // -1 on a side that lacks it
  const char *event;             // "run:lumi:number"
  const char *id;
  const int64_t *index;  // within the entry: A's, unless only B has it
  size_t rank;
} conch_result_place;

typedef struct conch_example {
  conch_result_place place;
  conch_text values[CONCH_SIDES];
  const char *bits[CONCH_SIDES];  // of floats, in hexadecimal
} conch_example;

typedef struct conch_examples {
  conch_example *items;
  size_t count;
} conch_examples;

typedef enum conch_match_by {
  CONCH_BY_POSITION,
  CONCH_BY_EVENT,
  CONCH_BY_ID,
  CONCH_BY_CODE,
  CONCH_BY_PIXEL,
  CONCH_BY_HITS,
  CONCH_BY_Z,
  CONCH_BY_XYZ,
} conch_match_by;

// How the files' entries, or the members of a collection, found their counterparts.
typedef struct conch_matches {
  conch_text name;  // of a collection
  conch_match_by by;
  int64_t matched, unmatched[CONCH_SIDES];
  conch_examples first_unmatched[CONCH_SIDES];
  int64_t reordered;  // entries that came out of turn, or in which members did
  bool order_counts;
  struct conch_plot *plot;  // of the members in each entry
} conch_matches;

// Two values agree if |a - b| <= absolute + relative * max(|a|, |b|), or they are within `ulp`.
typedef struct conch_tolerance {
  bool given;
  double absolute, relative;
  int64_t ulp;  // negative if none is given
} conch_tolerance;

typedef struct conch_tensor_findings {
  conch_text name;
  conch_dtype types[CONCH_SIDES];  // CONCH_TYPE_INVALID on a side that lacks it
  conch_tolerance tolerance;
  bool ignored;
  int64_t compared, differing;
  int64_t beyond;      // those differing that the tolerance does not cover
  int64_t not_finite;  // those differing with a NaN or an infinity, which the largest leave out
  int64_t misshapen;   // entries whose shapes differ
  bool measured;       // there is a largest difference
  double largest_absolute, largest_relative;
  uint64_t largest_ulp;
  conch_examples first;  // beyond the tolerance, or misshapen
  struct conch_plot *plot;
} conch_tensor_findings;

// A member of `_meta`.
typedef struct conch_fact {
  conch_text key, value;
} conch_fact;

typedef struct conch_result_origin {
  const char *name;
  conch_text meta;  // empty unless it is a JSON object
  conch_fact *facts;
  size_t fact_count;
  struct conch_menu *menu;  // NULL unless a trigger made it
} conch_result_origin;

typedef struct conch_comparison {
  conch_arena arena;
  conch_result_origin origins[CONCH_SIDES];
  const char **warnings;
  size_t warning_count;
  conch_matches entries;
  conch_matches *collections;
  size_t collection_count;
  conch_tensor_findings *tensors;  // at the end, those that differ come first
  size_t tensor_count;
  struct conch_trigger_findings *trigger;  // NULL unless both sides have TriggerResults
} conch_comparison;

// Rising in gravity.
typedef enum conch_verdict {
  CONCH_IGNORED,
  CONCH_IDENTICAL,
  CONCH_TOLERATED,  // within a tolerance, or in an order that does not count
  CONCH_DIFFERENT,
} conch_verdict;

static inline bool conch_tensor_on_both_sides(const conch_tensor_findings *tensor) {
  return tensor->types[CONCH_A] && tensor->types[CONCH_B];
}

conch_verdict conch_tensor_verdict(const conch_tensor_findings *tensor);
conch_verdict conch_matches_verdict(const conch_matches *matches);
conch_verdict conch_comparison_verdict(const conch_comparison *comparison);

// Takes a message in the comparison's arena, or the NULL of its failed allocation.
conch_status conch_comparison_warn(conch_comparison *comparison, const char *message);
// Gives a new zeroed example, or NULL if there are `most` already.
conch_status conch_examples_add(conch_examples *examples, size_t most, conch_arena *arena,
                                conch_example **out_example);
