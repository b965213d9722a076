// How a row's margins become its answer. Kernels take these structs by value, so they hold no bool
// and no size_t.
#pragma once

// What turns a row's margins m into predictions (link.h).
typedef enum conch_forest_link {
  CONCH_LINK_IDENTITY,
  CONCH_LINK_SIGMOID,  // 1 / (1 + exp(-link_scale * m))
  CONCH_LINK_EXP,
  CONCH_LINK_SOFTPLUS,       // log(1 + exp(m))
  CONCH_LINK_SIGNED_SQUARE,  // sign(m) * m * m
  CONCH_LINK_STEP,           // 1 if m > 0, else 0
  CONCH_LINK_SOFTMAX,
  CONCH_LINK_SORT,        // the row in rising order
  CONCH_LINK_EXPECTILES,  // m[0], then a running sum of 1e-6 + softplus(m[j])
  CONCH_LINK_TANH,        // 2 / (1 + exp(-2 m)) - 1
} conch_forest_link;

typedef struct conch_link_function {
  conch_forest_link kind;
  unsigned in_float32;    // the values' type: float, or else double
  unsigned width;         // values per row
  double divisor, scale;  // applied first, in this order; 1 for none
} conch_link_function;

typedef enum conch_answer_form {
  CONCH_ANSWER_VALUES,        // the link's
  CONCH_ANSWER_BOTH_CLASSES,  // 1 - p, then p
  CONCH_ANSWER_DECISIONS,     // for each value, 1 if it is above the threshold, else 0
  CONCH_ANSWER_BEST_CLASS,    // the index of the first maximum
} conch_answer_form;

typedef struct conch_answer {
  conch_link_function link;
  conch_answer_form form;
  double threshold;
  unsigned width;       // values per row
  unsigned in_float32;  // or else float64
} conch_answer;
