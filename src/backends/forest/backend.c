#include "backends/forest/backend.h"

#include "backends/forest/fast/plan.h"
#include "backends/forest/gpu/batch.h"
#include "backends/forest/link.h"
#include "backends/forest/load.h"
#include "backends/forest/read.h"
#include "backends/forest/tensors.h"
#include "base/memory.h"
#include "model/device_work.h"

// So that some batches are copied in and out while another runs.
enum { WORKS_IN_FLIGHT = 4 };

// The forest on one device, for all the instances there.
typedef struct device_copy {
  conch_gpu_forest forest;
  struct device_copy *next;
} device_copy;

typedef struct forest_model {
  conch_forest *forest;
  conch_forest_plan *plan;
  conch_link_kernel *link;
  conch_pool *pool;
  conch_forest_parameters parameters;
  conch_forest_output output;
  device_copy *copies;
} forest_model;

typedef struct forest_instance {
  const forest_model *model;
  conch_forest_scratch scratch;
  const conch_gpu_forest *gpu;  // NULL on the CPU
  uint64_t transfer_threshold;
} forest_instance;

static bool claims(const char *file) {
  return conch_forest_judge_file(file) != CONCH_UNLIKE_A_FOREST;
}

static void unload(void *context) {
  forest_model *model = context;
  for (device_copy *copy; (copy = model->copies); conch_free(copy)) {
    model->copies = copy->next;
    conch_gpu_forest_clear(&copy->forest);
  }
  conch_forest_plan_free(model->plan);
  conch_forest_free(model->forest);
  conch_free(model);
}

static conch_status prepare(const conch_model_source *source, const conch_host *host,
                            forest_model *model) {
  conch_forest_parameters parameters;
  CONCH_TRY(conch_forest_parse_parameters(source->config, host->logger, &parameters));
  CONCH_TRY(conch_forest_load(source, &parameters, host->logger, &model->forest));
  CONCH_TRY(conch_forest_complete_tensors(model->forest, &parameters, source->config, source->arena,
                                          &model->output));
  // FIL demands a threshold of every classifier, so the usual one says nothing of the user's wish.
  if (parameters.threshold != 0.5 && model->output.answer.form != CONCH_ANSWER_DECISIONS) {
    CONCH_FOREST_WARN(host->logger, source->config, "%s",
                      "the parameter 'threshold' has no effect: the answer is not a 0 or a 1");
  }
  conch_cpu_level level;
  CONCH_TRY(conch_cpu_choose_level(&level));
  model->link = conch_link_choose_kernel(level);
  model->pool = host->pool;
  model->parameters = parameters;
  return conch_forest_plan_create(model->forest, level, &model->plan);
}

static conch_status load(const conch_model_source *source, const conch_host *host,
                         conch_model_traits *out_traits, void **out_model) {
  forest_model *model = conch_calloc(1, sizeof(*model));
  if (!model) return conch_out_of_memory();
  conch_status status = prepare(source, host, model);
  if (status) {
    unload(model);
    return status;
  }
  out_traits->feature_names = model->forest->feature_names;
  out_traits->feature_name_count = out_traits->feature_names ? model->forest->feature_count : 0;
  out_traits->native_types = 1u << CONCH_TYPE_FP32 | 1u << CONCH_TYPE_FP64;
  // Text reaches either trainer as float64, through pandas or NumPy; XGBoost then rounds it again.
  out_traits->text_type = CONCH_TYPE_FP64;
  out_traits->device_input_count = 1;
  out_traits->works_in_flight = WORKS_IN_FLIGHT;
  *out_model = model;
  return CONCH_OK;
}

static conch_status find_copy(forest_model *model, const conch_device *device,
                              const conch_gpu_forest **out_forest) {
  device_copy *copy = model->copies;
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

static uint64_t transfer_threshold(const forest_model *model, const conch_gpu_forest *gpu,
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
  forest_instance *instance = conch_calloc(1, sizeof(*instance));
  if (!instance) return conch_out_of_memory();
  instance->model = model;
  instance->gpu = gpu;
  if (gpu) instance->transfer_threshold = transfer_threshold(model, gpu, device->automatic);
  *out_instance = instance;
  return CONCH_OK;
}

static void close_instance(void *context) {
  forest_instance *instance = context;
  conch_forest_scratch_clear(&instance->scratch);
  conch_free(instance);
}

typedef struct batch {
  const forest_model *model;
  char *margins, *answers;  // the same memory, if the link's values are the answers
} batch;

// Runs on the thread that made these rows' margins, while they are in its cache.
static void answer_rows(void *context, size_t first_row, size_t row_count) {
  const batch *rows = context;
  const conch_answer *answer = &rows->model->output.answer;
  char *values = rows->margins + first_row * conch_margins_size(answer);
  rows->model->link(&answer->link, values, row_count);
  if (rows->margins == rows->answers) return;
  conch_answer_write(answer, values, row_count,
                     rows->answers + first_row * conch_answer_size(answer));
}

static conch_status predict_on_cpu(forest_instance *instance, conch_work *work, size_t row_count,
                                   conch_column *answers) {
  const forest_model *model = instance->model;
  const conch_answer *answer = &model->output.answer;
  work->ran_on = CONCH_DEVICE_CPU;
  CONCH_TRY(conch_work_output(work, CONCH_WHOLE_BATCH, 0, answers));
  if (row_count == 0) return CONCH_OK;

  batch rows = {model, answers->data, answers->data};
  if (!conch_answer_is_link(answer)) {
    rows.margins = conch_arena_alloc(&work->arena, row_count * conch_margins_size(answer));
    if (!rows.margins) return conch_out_of_memory();
  }
  conch_forest_job job = {
      .rows = work->inputs->data,
      .row_count = row_count,
      .rows_are_float64 = work->inputs->type == CONCH_TYPE_FP64,
      .out_margins = rows.margins,
      .pool = model->pool,
      .most_threads = model->parameters.threads,
      .finish = answer_rows,
      .context = &rows,
  };
  return conch_forest_plan_run(model->plan, &instance->scratch, &job);
}

static conch_status predict(forest_instance *instance, conch_work *work, conch_fence **out_done) {
  const forest_model *model = instance->model;
  const conch_forest_output *output = &model->output;
  const conch_column *input = &work->inputs[0];
  int64_t shape[CONCH_MAX_RANK];
  for (size_t i = 0; i < output->rank; i++) shape[i] = output->shape[i];
  // By size, since a config's reshape may have moved the axes.
  size_t row_count = input->size / (model->forest->feature_count * conch_dtype_size(input->type));
  if (output->has_row_axis) shape[0] = (int64_t)row_count;
  conch_column answers = {.rank = output->rank, .shape = shape};
  if (!instance->gpu ||
      (row_count && row_count <= instance->transfer_threshold && conch_column_on_host(input))) {
    return predict_on_cpu(instance, work, row_count, &answers);
  }
  CONCH_TRY(conch_work_device_output(work, &instance->gpu->device, 0, &answers));
  conch_gpu_batch rows = {instance->gpu, &output->answer, input,
                          &answers,      row_count,       model->parameters.threads};
  return conch_gpu_batch_start(&rows, &work->arena, out_done);
}

static void start(void *instance, conch_work *work) {
  conch_fence *done = NULL;
  conch_status status = predict(instance, work, &done);
  conch_work_finish(work, CONCH_WHOLE_BATCH, status, done);
  if (done) conch_fence_release(done);
}

const conch_backend conch_forest_backend = {
    .name = "fil",
    .instance_per_thread = true,
    .claims = claims,
    .load = load,
    .unload = unload,
    .open = open_instance,
    .close = close_instance,
    .start = start,
};
