#include "backends/forest/backend.h"

#include "backends/forest/describe.h"
#include "backends/forest/gpu/batch.h"
#include "backends/forest/load.h"
#include "backends/forest/model.h"
#include "backends/forest/read.h"
#include "base/memory.h"

// So that some batches are copied in and out while another runs.
enum { WORKS_IN_FLIGHT = 4 };

static bool claims(const char *file) {
  return conch_forest_judge_file(file) != CONCH_UNLIKE_A_FOREST;
}

static void unload(void *context) {
  conch_forest_model *model = context;
  for (conch_forest_copy *copy; (copy = model->copies); conch_free(copy)) {
    model->copies = copy->next;
    conch_gpu_forest_clear(&copy->forest);
  }
  conch_shap_free(model->shap);
  conch_forest_plan_free(model->plan);
  conch_forest_free(model->forest);
  conch_free(model);
}

static conch_status prepare(const conch_model_source *source, const conch_host *host,
                            conch_forest_model *model) {
  conch_forest_parameters parameters;
  CONCH_TRY(conch_forest_parse_parameters(source->config, host->logger, &parameters));
  CONCH_TRY(conch_forest_load(source, &parameters, host->logger, &model->forest));
  CONCH_TRY(conch_forest_complete_tensors(model->forest, &parameters, source, &model->tensors));
  // FIL demands a threshold of every classifier, so the usual one says nothing of the user's wish.
  if (parameters.threshold != 0.5 && model->tensors.answer.form != CONCH_ANSWER_DECISIONS) {
    CONCH_FOREST_WARN(host->logger, source->config, "%s",
                      "the parameter 'threshold' has no effect: the answer is not a 0 or a 1");
  }
  conch_cpu_level level;
  CONCH_TRY(conch_cpu_choose_level(&level));
  model->link = conch_link_choose_kernel(level);
  model->pool = host->pool;
  model->parameters = parameters;
  if (model->tensors.outputs[CONCH_GIVES_SHAP].rank) {
    CONCH_TRY(conch_status_wrap(conch_shap_create(model->forest, level, &model->shap),
                                "output 'treeshap_output'"));
  }
  return conch_forest_plan_create(model->forest, level, &model->plan);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  conch_forest_model *model = conch_calloc(1, sizeof(*model));
  if (!model) return conch_out_of_memory();
  conch_status status = prepare(source, host, model);
  if (status) {
    unload(model);
    return status;
  }
  out_traits->feature_names = model->forest->feature_names;
  out_traits->feature_name_count = out_traits->feature_names ? model->forest->feature_count : 0;
  out_traits->category_names = model->forest->category_names;
  out_traits->native_types = 1u << CONCH_TYPE_FP32 | 1u << CONCH_TYPE_FP64;
  // Text reaches either trainer as float64, through pandas or NumPy; XGBoost then rounds it again.
  out_traits->text_type = CONCH_TYPE_FP64;
  out_traits->device_input_count = !conch_forest_explains(model);
  out_traits->works_in_flight = WORKS_IN_FLIGHT;
  *out_model = model;
  return CONCH_OK;
}

static void describe(const void *context, conch_bytes *out_facts) {
  const conch_forest_model *model = context;
  conch_forest_describe(model->forest, model->plan, out_facts);
  if (!model->copies) return;
  conch_bytes_printf(out_facts, "method on the device: %s\n",
                     model->copies->forest.shape.columns
                         ? "a group for each row, and tiles of rows from 512"
                         : "a group for each row");
}

static conch_status find_copy(conch_forest_model *model, const conch_device *device,
                              const conch_gpu_forest **out_forest) {
  conch_forest_copy *copy = model->copies;
  while (copy && copy->forest.device.accelerator != device->accelerator) copy = copy->next;
  if (!copy) {
    if (!(copy = conch_calloc(1, sizeof(*copy)))) return conch_out_of_memory();
    copy->next = model->copies;
    model->copies = copy;
    CONCH_TRY(conch_gpu_forest_build(&copy->forest, model->forest, device));
  }
  *out_forest = &copy->forest;
  return CONCH_OK;
}

static uint64_t transfer_threshold(const conch_forest_model *model, const conch_gpu_forest *gpu,
                                   bool automatic) {
  const conch_forest_parameters *parameters = &model->parameters;
  if (parameters->has_transfer_threshold || !automatic) return parameters->transfer_threshold;
  size_t threads = conch_pool_size(model->pool);
  if (parameters->threads) threads = CONCH_MIN(threads, parameters->threads);
  return conch_gpu_break_even(gpu, conch_forest_plan_row_time(model->plan), threads);
}

static conch_status open_instance(void *model, const conch_device *device, void **out_instance) {
  const conch_gpu_forest *gpu = NULL;
  if (device->kind != CONCH_DEVICE_CPU) CONCH_TRY(find_copy(model, device, &gpu));
  conch_forest_instance *instance = conch_calloc(1, sizeof(*instance));
  if (!instance) return conch_out_of_memory();
  instance->model = model;
  instance->gpu = gpu;
  if (gpu) instance->transfer_threshold = transfer_threshold(model, gpu, device->automatic);
  *out_instance = instance;
  return CONCH_OK;
}

static void close_instance(void *context) {
  conch_forest_instance *instance = context;
  conch_forest_scratch_clear(&instance->scratch);
  conch_free(instance);
}

const conch_backend conch_forest_backend = {
    .name = "fil",
    .instance_per_thread = true,
    .claims = claims,
    .load = load,
    .unload = unload,
    .describe = describe,
    .open = open_instance,
    .close = close_instance,
    .start = conch_forest_start,
};
