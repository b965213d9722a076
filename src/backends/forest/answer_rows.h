// Answers from the values of a link, in the kernel dialect: the one source for the CPU and for
// devices.
#pragma once

#include "backends/forest/answer_rule.h"
#include "backends/forest/values.h"

// Whether the link's values are the answer as they stand, so that they can be made in its place.
FUNCTION bool conch_answer_is_link(const conch_answer *answer) {
  return answer->form == CONCH_ANSWER_VALUES && answer->in_float32 == answer->link.in_float32;
}

// Bytes for one row.
FUNCTION u64 conch_margins_size(const conch_answer *answer) {
  return answer->link.width * conch_value_size(answer->link.in_float32);
}

FUNCTION u64 conch_answer_size(const conch_answer *answer) {
  return answer->width * conch_value_size(answer->in_float32);
}

FUNCTION u64 find_best(bool single, const GLOBAL void *values, u64 first, u64 count) {
  u64 best = 0;
  f64 most = conch_load_value(single, values, first);
  for (u64 k = 1; k < count; k++) {
    f64 value = conch_load_value(single, values, first + k);
    best = value > most ? k : best;
    most = value > most ? value : most;
  }
  return best;
}

FUNCTION void conch_answer_write(const conch_answer *answer, const GLOBAL void *link_values,
                                 u64 rows, GLOBAL void *out_answers) {
  bool from = answer->link.in_float32, to = answer->in_float32;
  u64 width = answer->link.width;
  f64 threshold = answer->threshold;
  switch (answer->form) {
  case CONCH_ANSWER_VALUES:
    for (u64 i = 0; i < rows * width; i++) {
      conch_store_value(to, out_answers, i, conch_load_value(from, link_values, i));
    }
    break;
  case CONCH_ANSWER_BOTH_CLASSES:
    for (u64 i = 0; i < rows; i++) {
      f64 p = conch_load_value(from, link_values, i);
      conch_store_value(to, out_answers, 2 * i, conch_round_value(from, 1 - p));
      conch_store_value(to, out_answers, 2 * i + 1, p);
    }
    break;
  case CONCH_ANSWER_DECISIONS:
    for (u64 i = 0; i < rows * width; i++) {
      conch_store_value(to, out_answers, i, conch_load_value(from, link_values, i) > threshold);
    }
    break;
  case CONCH_ANSWER_BEST_CLASS:
    for (u64 i = 0; i < rows; i++) {
      conch_store_value(to, out_answers, i, (f64)find_best(from, link_values, i * width, width));
    }
    break;
  }
}
