#include "backends/forest/shap/kernel.h"

void conch_shap_add_tree_plain(const conch_forest *forest, const conch_forest_tree *source,
                               const conch_shap_tree *tree, const void *row, bool row_in_float32,
                               const conch_shap_scratch *scratch) {
  add_tree(forest, source, tree, row, row_in_float32, scratch);
}
