#include "backends/forest/explain.h"

#include "backends/forest/walk_row.h"
#include "base/blocks.h"
#include "base/float_mode.h"

// Nodes that a thread visits for each share, and shares between looks at the requests.
enum { SHARE_NODES = 1 << 17, ROUND_SHARES = 256 };

typedef struct job job;
struct job {
  const conch_explained_rows *rows;
  void (*explain)(const job *self, size_t first, size_t end, void *scratch);
  size_t nodes_per_row, scratch_size;
  const conch_shap *shap;
  void *out;
  bool out_in_float32;

  size_t first_row, share_rows;  // of the round
  char *scratch;
};

static bool in_float32(const job *self) {
  return self->rows->work->inputs->type == CONCH_TYPE_FP32;
}

static const void *row_at(const job *self, size_t row) {
  return (const char *)self->rows->work->inputs->data +
         row * self->rows->forest->feature_count * conch_value_size(in_float32(self));
}

static void run_share(void *context, size_t index, size_t worker) {
  const job *self = context;
  size_t first = self->first_row + index * self->share_rows;
  conch_float_mode mode = conch_float_mode_enter();
  self->explain(self, first, CONCH_MIN(first + self->share_rows, self->rows->count),
                self->scratch + worker * self->scratch_size);
  conch_float_mode_leave(mode);
}

static conch_status run(job *self) {
  const conch_explained_rows *rows = self->rows;
  self->share_rows = SHARE_NODES / (self->nodes_per_row + 1) + 1;
  size_t shares = (rows->count + self->share_rows - 1) / self->share_rows;
  size_t threads = CONCH_MIN(conch_pool_size(rows->pool), shares);
  if (rows->most_threads) threads = CONCH_MIN(threads, rows->most_threads);
  self->scratch = conch_block_acquire(threads * self->scratch_size, NULL);
  if (!self->scratch) return conch_out_of_memory();
  for (size_t count; shares && conch_work_is_wanted(rows->work); shares -= count) {
    count = CONCH_MIN(shares, ROUND_SHARES);
    conch_pool_for(rows->pool, count, threads, run_share, self);
    self->first_row += count * self->share_rows;
  }
  conch_block_release(self->scratch, threads * self->scratch_size);
  return shares ? conch_cancelled() : CONCH_OK;
}

static void write_shap(const job *self, size_t first, size_t end, void *scratch) {
  size_t row_size = conch_shap_width(self->rows->forest) * conch_value_size(self->out_in_float32);
  for (size_t row = first; row < end; row++) {
    conch_shap_explain(self->shap, row_at(self, row), in_float32(self), scratch,
                       (char *)self->out + row * row_size, self->out_in_float32);
  }
}

conch_status conch_explain_by_shap(const conch_explained_rows *rows, const conch_shap *shap,
                                   const conch_column *out_values) {
  return run(&(job){rows, write_shap, rows->forest->node_count, conch_shap_scratch_size(shap), shap,
                    out_values->data, out_values->type == CONCH_TYPE_FP32});
}

static void write_leaves(const job *self, size_t first, size_t end, void *scratch) {
  (void)scratch;
  const conch_forest *forest = self->rows->forest;
  for (size_t i = 0; i < forest->tree_count; i++) {
    const conch_forest_node *root = forest->nodes + forest->trees[i].first_node;
    for (size_t row = first; row < end; row++) {
      conch_forest_node leaf =
          conch_find_leaf(root, forest->categories, forest->lowest_category, forest->rounds_inputs,
                          in_float32(self), row_at(self, row));
      ((int32_t *)self->out)[row * forest->tree_count + i] = (int32_t)leaf.leaf_number;
    }
  }
}

conch_status conch_explain_by_leaves(const conch_explained_rows *rows, int32_t *out_leaves) {
  enum { USUAL_DEPTH = 8 };
  return run(&(job){rows, write_leaves, USUAL_DEPTH * rows->forest->tree_count, .out = out_leaves});
}
