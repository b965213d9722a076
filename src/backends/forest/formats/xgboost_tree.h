// One tree of an XGBoost document: parallel arrays, indexed by node.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/forest/formats/builder.h"
#include "backends/forest/formats/numbers.h"
#include "base/status.h"
#include "base/text.h"

typedef enum conch_xgboost_array {
  CONCH_XGBOOST_LEFT,
  CONCH_XGBOOST_RIGHT,
  CONCH_XGBOOST_FEATURES,
  CONCH_XGBOOST_DEFAULT_LEFT,
  CONCH_XGBOOST_CONDITIONS,
  CONCH_XGBOOST_SPLIT_TYPES,
  CONCH_XGBOOST_HESSIANS,
  CONCH_XGBOOST_SET_NODES,
  CONCH_XGBOOST_SET_STARTS,
  CONCH_XGBOOST_SET_SIZES,
  CONCH_XGBOOST_CATEGORIES,
  CONCH_XGBOOST_LEAF_WEIGHTS,
  CONCH_XGBOOST_BASE_WEIGHTS,
  CONCH_XGBOOST_ARRAY_COUNT,
} conch_xgboost_array;

typedef struct conch_xgboost_array_kind {
  const char *key;
  bool holds_floats;
} conch_xgboost_array_kind;

extern const conch_xgboost_array_kind conch_xgboost_arrays[CONCH_XGBOOST_ARRAY_COUNT];

// As the file gives it, unchecked. One serves for all of a model's trees in turn.
typedef struct conch_xgboost_tree {
  conch_numbers arrays[CONCH_XGBOOST_ARRAY_COUNT];
  int64_t leaf_size;  // leaves are vectors if this is above 1
} conch_xgboost_tree;

conch_status conch_xgboost_add_tree(const conch_xgboost_tree *tree, conch_forest_builder *builder);
