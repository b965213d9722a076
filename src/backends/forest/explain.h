// The outputs that say how a forest came to its answer: TreeSHAP's values, and each tree's leaf.
// Both are made on the CPU.
#pragma once

#include "backends/forest/shap/shap.h"
#include "base/pool.h"
#include "model/work.h"

typedef struct conch_explained_rows {
  const conch_forest *forest;
  conch_work *work;  // its one input holds them, on the host
  size_t count;
  conch_pool *pool;
  size_t most_threads;  // 0 for all
} conch_explained_rows;

// These give up once no request waits for the result.
conch_status conch_explain_by_shap(const conch_explained_rows *rows, const conch_shap *shap,
                                   const conch_column *out_values);
conch_status conch_explain_by_leaves(const conch_explained_rows *rows, int32_t *out_leaves);
