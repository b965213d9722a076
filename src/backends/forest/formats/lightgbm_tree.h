// One tree of a LightGBM file: a block of `key=values` lines.
#pragma once

#include <stdbool.h>

#include "backends/forest/formats/builder.h"
#include "backends/forest/formats/numbers.h"
#include "base/status.h"
#include "base/text.h"

enum { CONCH_LIGHTGBM_KEY_COUNT = 17 };

// One serves for all of a model's trees in turn. Zeroed, it is ready to use.
typedef struct conch_lightgbm_tree {
  conch_numbers arrays[CONCH_LIGHTGBM_KEY_COUNT];
} conch_lightgbm_tree;

// Keys that do not bear on predictions are ignored.
conch_status conch_lightgbm_tree_set(conch_lightgbm_tree *tree, conch_text name, conch_text values);
// Leaves `tree` ready for the next.
conch_status conch_lightgbm_add_tree(conch_lightgbm_tree *tree, conch_forest_builder *builder);

// Takes the next word from `rest`, where any blanks separate them. False if none is left.
bool conch_lightgbm_next_word(conch_text *rest, conch_text *out_word);
