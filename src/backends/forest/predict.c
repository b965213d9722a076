// Runs one batch, on the CPU or a device, for the outputs that its requests want.
#include "backends/forest/explain.h"
#include "backends/forest/gpu/batch.h"
#include "backends/forest/labels.h"
#include "backends/forest/model.h"
#include "model/device_work.h"

// The work's state. Only what is wanted is not NULL.
typedef struct batch {
  const conch_forest_model *model;
  size_t row_count;
  char *margins, *answers;  // the same memory, if the link's values are the answers
  uint32_t *classes;
} batch;

static bool is_wanted(const conch_forest_model *model, const conch_work *work,
                      conch_forest_role role) {
  const conch_forest_output *output = &model->tensors.outputs[role];
  return output->rank &&
         (model->tensors.output_count == 1 || conch_work_wants(work, output->index));
}

typedef struct shaped_column {
  conch_column column;
  int64_t shape[CONCH_MAX_RANK];
} shaped_column;

// Returns the output's place in the config.
static size_t shape_output(const batch *rows, conch_forest_role role, shaped_column *out) {
  const conch_forest_output *output = &rows->model->tensors.outputs[role];
  for (size_t i = 0; i < output->rank; i++) out->shape[i] = output->shape[i];
  if (rows->model->tensors.has_row_axis) out->shape[0] = (int64_t)rows->row_count;
  out->column = (conch_column){.rank = output->rank, .shape = out->shape};
  return output->index;
}

static conch_status add_host_output(const batch *rows, conch_work *work, conch_forest_role role,
                                    shaped_column *out) {
  size_t index = shape_output(rows, role, out);
  return conch_work_output(work, CONCH_WHOLE_BATCH, index, &out->column);
}

static conch_status explain(const batch *rows, conch_work *work) {
  const conch_forest_model *model = rows->model;
  conch_explained_rows explained = {model->forest, work, rows->row_count, model->pool,
                                    model->parameters.threads};
  shaped_column output;
  if (is_wanted(model, work, CONCH_GIVES_SHAP)) {
    CONCH_TRY(add_host_output(rows, work, CONCH_GIVES_SHAP, &output));
    CONCH_TRY(conch_explain_by_shap(&explained, model->shap, &output.column));
  }
  if (!is_wanted(model, work, CONCH_GIVES_LEAVES)) return CONCH_OK;
  CONCH_TRY(add_host_output(rows, work, CONCH_GIVES_LEAVES, &output));
  return conch_explain_by_leaves(&explained, output.column.data);
}

// On the CPU it runs on the thread that made these rows' margins, while they are in its cache.
static void answer_rows(void *context, size_t first_row, size_t row_count) {
  const batch *rows = context;
  const conch_answer *answer = &rows->model->tensors.answer;
  char *values = rows->margins + first_row * conch_margins_size(answer);
  if (rows->classes)
    conch_forest_find_classes(rows->model->forest, values, row_count, rows->classes + first_row);
  if (!rows->answers) return;
  rows->model->link(&answer->link, values, row_count);
  if (rows->margins == rows->answers) return;
  conch_answer_write(answer, values, row_count,
                     rows->answers + first_row * conch_answer_size(answer));
}

static conch_status make_room_on_host(batch *rows, conch_work *work) {
  const conch_answer *answer = &rows->model->tensors.answer;
  if (is_wanted(rows->model, work, CONCH_GIVES_ANSWER)) {
    shaped_column output;
    CONCH_TRY(add_host_output(rows, work, CONCH_GIVES_ANSWER, &output));
    rows->answers = output.column.data;
  }
  if (is_wanted(rows->model, work, CONCH_GIVES_LABEL)) {
    rows->classes = conch_arena_alloc(&work->arena, rows->row_count * sizeof(*rows->classes));
    if (!rows->classes) return conch_out_of_memory();
  }
  rows->margins =
      rows->answers && conch_answer_is_link(answer)
          ? rows->answers
          : conch_arena_alloc(&work->arena, rows->row_count * conch_margins_size(answer));
  return rows->margins ? CONCH_OK : conch_out_of_memory();
}

static conch_status give_labels(const batch *rows, conch_work *work) {
  if (!rows->classes) return CONCH_OK;
  shaped_column output;
  size_t index = shape_output(rows, CONCH_GIVES_LABEL, &output);
  return conch_forest_give_labels(rows->model->forest, rows->classes, rows->row_count, work, index,
                                  &output.column);
}

static conch_status predict_on_cpu(conch_forest_instance *instance, batch *rows, conch_work *work) {
  const conch_forest_model *model = instance->model;
  work->ran_on = CONCH_DEVICE_CPU;
  CONCH_TRY(make_room_on_host(rows, work));
  if (!rows->answers && !rows->classes) return CONCH_OK;
  conch_forest_job job = {
      .rows = work->inputs->data,
      .row_count = rows->row_count,
      .rows_are_float64 = work->inputs->type == CONCH_TYPE_FP64,
      .out_margins = rows->margins,
      .pool = model->pool,
      .most_threads = model->parameters.threads,
      .finish = answer_rows,
      .context = rows,
  };
  CONCH_TRY(conch_forest_plan_run(model->plan, &instance->scratch, &job));
  return give_labels(rows, work);
}

// For labels the device gives margins, from which the host makes both outputs.
static conch_status predict_on_device(const conch_forest_instance *instance, batch *rows,
                                      conch_work *work, conch_fence **out_done) {
  const conch_forest_model *model = instance->model;
  conch_answer answer = model->tensors.answer;
  shaped_column output;
  if (is_wanted(model, work, CONCH_GIVES_LABEL)) {
    CONCH_TRY(make_room_on_host(rows, work));
    answer = conch_answer_choose(model->forest, &(conch_forest_parameters){.raw_score = true}, 0);
    output.column = (conch_column){.data = rows->margins};
  } else {
    size_t index = shape_output(rows, CONCH_GIVES_ANSWER, &output);
    CONCH_TRY(conch_work_device_output(work, &instance->gpu->device, index, &output.column));
  }
  conch_gpu_batch on_device = {instance->gpu,  &answer,         work->inputs,
                               &output.column, rows->row_count, model->parameters.threads};
  return conch_gpu_batch_start(&on_device, &work->arena, out_done);
}

static bool suits_device(const conch_forest_instance *instance, const batch *rows,
                         const conch_work *work) {
  if (!instance->gpu) return false;
  bool few = rows->row_count <= instance->transfer_threshold && conch_column_on_host(work->inputs);
  if (is_wanted(rows->model, work, CONCH_GIVES_LABEL)) return rows->row_count && !few;
  return is_wanted(rows->model, work, CONCH_GIVES_ANSWER) && !(few && rows->row_count);
}

static void finish_from_margins(void *instance, conch_work *work, conch_status status) {
  (void)instance;
  batch *rows = work->state;
  if (!status) answer_rows(rows, 0, rows->row_count);
  conch_work_finish(work, CONCH_WHOLE_BATCH, status ? status : give_labels(rows, work), NULL);
}

static conch_status predict(conch_forest_instance *instance, conch_work *work,
                            conch_fence **out_done) {
  const conch_forest_model *model = instance->model;
  batch *rows = work->state = conch_arena_alloc(&work->arena, sizeof(*rows));
  if (!rows) return conch_out_of_memory();
  // By size, since a config's reshape may have moved the axes.
  size_t row_size = model->forest->feature_count * conch_dtype_size(work->inputs->type);
  *rows = (batch){model, work->inputs->size / row_size};
  if (conch_forest_explains(model)) CONCH_TRY(explain(rows, work));
  if (!suits_device(instance, rows, work)) return predict_on_cpu(instance, rows, work);
  return predict_on_device(instance, rows, work, out_done);
}

void conch_forest_start(void *instance, conch_work *work) {
  conch_fence *done = NULL;
  conch_status status = predict(instance, work, &done);
  if (done && ((const batch *)work->state)->classes) {
    conch_work_then(work, done, finish_from_margins);
  } else {
    conch_work_finish(work, CONCH_WHOLE_BATCH, status, done);
  }
  if (done) conch_fence_release(done);
}
