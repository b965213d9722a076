// A loaded forest and its instances, for backend.c, which makes them, and predict.c, which runs
// them.
#pragma once

#include "backends/forest/fast/plan.h"
#include "backends/forest/gpu/gpu_forest.h"
#include "backends/forest/link.h"
#include "backends/forest/shap/shap.h"
#include "backends/forest/tensors.h"

// The forest on one device, for all the instances there.
typedef struct conch_forest_copy {
  conch_gpu_forest forest;
  struct conch_forest_copy *next;
} conch_forest_copy;

typedef struct conch_forest_model {
  conch_forest *forest;
  conch_forest_plan *plan;
  conch_link_kernel *link;
  conch_pool *pool;
  conch_forest_parameters parameters;
  conch_forest_tensors tensors;
  conch_shap *shap;  // if that is an output
  conch_forest_copy *copies;
} conch_forest_model;

typedef struct conch_forest_instance {
  const conch_forest_model *model;
  conch_forest_scratch scratch;
  const conch_gpu_forest *gpu;  // NULL on the CPU
  uint64_t transfer_threshold;
} conch_forest_instance;

static inline bool conch_forest_explains(const conch_forest_model *model) {
  return model->shap || model->tensors.outputs[CONCH_GIVES_LEAVES].rank;
}

void conch_forest_start(void *instance, conch_work *work);
