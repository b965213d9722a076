// What XGBoost's formats share: the meaning of a split, and of all that is not a tree.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/forest/formats/builder.h"
#include "backends/forest/formats/numbers.h"
#include "base/status.h"
#include "base/text.h"

// As the file gives it, unchecked. Zero or empty where the file is silent.
typedef struct conch_xgboost_model {
  int64_t major_version, minor_version;
  int64_t features, classes, targets;
  int64_t parallel_trees;  // per output and round
  conch_text objective;
  conch_text best_iteration;
  conch_numbers base_scores;  // one, or one per output
  bool base_scores_are_margins;
  conch_numbers tree_outputs;
  conch_numbers round_starts;  // each round's first tree, then the number of trees
  conch_numbers tree_weights;  // DART's
} conch_xgboost_model;

void conch_xgboost_model_clear(conch_xgboost_model *model);

// Refuses a booster that is not made of trees.
conch_status conch_xgboost_check_booster(conch_text name);

// The threshold for a split that XGBoost sends left if x < condition.
double conch_xgboost_threshold(float condition);

// Completes a forest whose trees have been added.
conch_status conch_xgboost_complete(const conch_xgboost_model *model,
                                    conch_forest_builder *builder);
