// Compares two result files, A and B, in memory that does not grow with them.
//
//   side -> pairing (entries, by event) -> matching (a collection's members) -> gap (values)
//                                       -> trigger (paths)                   -> plots
//
// What it finds is a conch_comparison (findings.h), which render.h writes as text, JSON or HTML.
#pragma once

#include "compare/findings.h"
#include "files/reader.h"

typedef struct conch_result_file {
  const char *name;
  conch_region bytes;
} conch_result_file;

typedef enum conch_rule_kind {
  CONCH_RULE_ABSOLUTE,
  CONCH_RULE_RELATIVE,
  CONCH_RULE_ULP,
  CONCH_RULE_IGNORE,
} conch_rule_kind;

// Of the rules of one kind that cover a tensor, one with a pattern beats one without, and otherwise
// the last counts. A pattern that covers no tensor is an error.
typedef struct conch_compare_rule {
  conch_rule_kind kind;
  conch_text pattern;  // a name, or its start and a *; empty for all floating-point tensors
  double limit;
} conch_compare_rule;

typedef struct conch_compare_options {
  conch_result_file files[CONCH_SIDES];
  const conch_compare_rule *rules;
  size_t rule_count;
  size_t examples;  // how many differences to keep, of each tensor and each other kind
  bool same_order;  // the order counts of what is matched by event or id too
  bool plots;       // fill the report's histograms, for which the files are read twice
  conch_csv_options csv;
  const conch_logger *logger;
} conch_compare_options;

// The files' names must outlive the comparison.
conch_status conch_compare(const conch_compare_options *options, conch_comparison **out_comparison);
void conch_comparison_free(conch_comparison *comparison);
