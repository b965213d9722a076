// What a forest answers for each row, and how that is made from the row's margins.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backends/forest/forest.h"
#include "backends/forest/link.h"
#include "backends/forest/parameters.h"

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
  size_t width;     // values per row
  bool in_float32;  // or else float64
} conch_answer;

// `declared_width` is the config's, or 0. It settles what the parameters leave open, and the result
// may still differ from it. The answer's type starts as that of the margins.
conch_answer conch_answer_choose(const conch_forest *forest,
                                 const conch_forest_parameters *parameters, size_t declared_width);

// Whether the link's values are the answer as they stand, so that they can be made in its place.
static inline bool conch_answer_is_link(const conch_answer *answer) {
  return answer->form == CONCH_ANSWER_VALUES && answer->in_float32 == answer->link.in_float32;
}

void conch_answer_write(const conch_answer *answer, const void *link_values, size_t rows,
                        void *out_answers);
