// Small model files in each format, with every feature that its reader knows.
#pragma once

#include "base/bytes.h"
#include "base/text.h"

// Two features, two targets, DART: a categorical tree with a pruned node, then one of vector
// leaves.
extern const char sample_xgboost_json[];
// Two features: a tree with a categorical and a zero-as-missing split, a linear tree, a lone leaf.
extern const char sample_lightgbm[];

// These are to be cleared.
conch_bytes sample_ubjson_of(const char *json);
// Two features, DART, a best_iteration: one split at x[1] < 0.5, to the leaves -1 and 3.
conch_bytes sample_xgboost_legacy(const char *booster);
// `sample` with the first `old`, which must be there, replaced.
conch_bytes sample_edited(conch_text sample, const char *old, const char *replacement);
