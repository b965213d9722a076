#include "backends/forest/describe.h"

#include "backends/forest/fast/kernels.h"

static const char *const link_names[] = {
    [CONCH_LINK_IDENTITY] = "none",
    [CONCH_LINK_SIGMOID] = "sigmoid",
    [CONCH_LINK_EXP] = "exponential",
    [CONCH_LINK_SOFTPLUS] = "softplus",
    [CONCH_LINK_SIGNED_SQUARE] = "signed square",
    [CONCH_LINK_STEP] = "step",
    [CONCH_LINK_SOFTMAX] = "softmax",
    [CONCH_LINK_SORT] = "sorted quantiles",
    [CONCH_LINK_EXPECTILES] = "expectiles",
    [CONCH_LINK_TANH] = "tanh",
};

void conch_forest_describe(const conch_forest *forest, const conch_forest_plan *plan,
                           conch_bytes *out_facts) {
  uint32_t depth = 0;
  for (size_t i = 0; i < forest->tree_count; i++) depth = CONCH_MAX(depth, forest->trees[i].depth);
  conch_bytes_printf(out_facts,
                     "format: %s\ntrees: %zu\nrounds: %u\nnodes: %zu\ndepth: %u\nfeatures: %u\n"
                     "most thresholds of a feature: %u\nmargins: %u\nsums: %s\nlink: %s\n",
                     forest->format, forest->tree_count, forest->round_count, forest->node_count,
                     depth, forest->feature_count, plan->ranks.most_thresholds,
                     forest->output_count, forest->sums_in_float32 ? "float32" : "float64",
                     link_names[forest->link]);
  static const size_t batches[] = {1, 64, CONCH_BLOCK_ROWS};
  conch_bytes_append_string(out_facts, "method:");
  for (size_t i = 0; i < CONCH_COUNT_OF(batches); i++) {
    conch_bytes_printf(out_facts, "%s %s for %zu row%s", i ? "," : "",
                       conch_forest_method_name(conch_forest_plan_method(plan, batches[i])),
                       batches[i], i ? "s" : "");
  }
  conch_bytes_append_string(out_facts, " and more, on the CPU\n");
}
