#include "backends/forest/answer.h"

static conch_answer_form choose_form(const conch_forest *forest,
                                     const conch_forest_parameters *parameters,
                                     size_t declared_width) {
  if (parameters->raw_score) return CONCH_ANSWER_VALUES;
  if (parameters->predict_proba) {
    bool wants_both = parameters->is_classifier && forest->output_count == 1 && declared_width == 2;
    return wants_both ? CONCH_ANSWER_BOTH_CLASSES : CONCH_ANSWER_VALUES;
  }
  if (parameters->is_classifier) {
    return forest->outputs_are_classes ? CONCH_ANSWER_BEST_CLASS : CONCH_ANSWER_DECISIONS;
  }
  return forest->predicts_class && declared_width <= 1 ? CONCH_ANSWER_BEST_CLASS
                                                       : CONCH_ANSWER_VALUES;
}

conch_answer conch_answer_choose(const conch_forest *forest,
                                 const conch_forest_parameters *parameters, size_t declared_width) {
  bool single = forest->sums_in_float32;
  conch_answer answer = {
      .link = {CONCH_LINK_IDENTITY, single, forest->output_count, .divisor = 1, .scale = 1},
      .form = choose_form(forest, parameters, declared_width),
      .threshold = conch_round_value(single, parameters->threshold),
      .width = forest->output_count,
      .in_float32 = single,
  };
  if (answer.form == CONCH_ANSWER_BOTH_CLASSES) answer.width = 2;
  if (answer.form == CONCH_ANSWER_BEST_CLASS) answer.width = 1;
  // A trainer that answers with a class compares margins, which the link could round to a tie.
  bool compares_margins = answer.form == CONCH_ANSWER_BEST_CLASS && forest->predicts_class;
  bool answer_is_linked = !parameters->raw_score && !compares_margins;
  if (answer_is_linked) {
    answer.link.kind = forest->link;
    answer.link.scale = forest->link_scale;
  }
  bool divides = answer_is_linked ? forest->averages_rounds : forest->margins_are_averages;
  if (divides && forest->round_count) answer.link.divisor = forest->round_count;
  return answer;
}
