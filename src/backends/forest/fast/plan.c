#include "backends/forest/fast/plan.h"

#include "backends/forest/reference.h"
#include "base/memory.h"

struct conch_forest_plan {
  const conch_forest *forest;
};

conch_status conch_forest_plan_create(const conch_forest *forest, conch_cpu_level level,
                                      conch_forest_plan **out_plan) {
  (void)level;
  *out_plan = conch_calloc(1, sizeof(**out_plan));
  if (!*out_plan) return conch_out_of_memory();
  (*out_plan)->forest = forest;
  return CONCH_OK;
}

void conch_forest_plan_free(conch_forest_plan *plan) {
  conch_free(plan);
}

conch_status conch_forest_plan_run(const conch_forest_plan *plan, conch_forest_scratch *scratch,
                                   const conch_forest_job *job) {
  const conch_forest *forest = plan->forest;
  size_t width = forest->feature_count, outputs = forest->output_count;
  if (scratch->size < (width + outputs) * sizeof(double)) {
    conch_forest_scratch_clear(scratch);
    if (!(scratch->memory = conch_calloc(width + outputs, sizeof(double))))
      return conch_out_of_memory();
    scratch->size = (width + outputs) * sizeof(double);
  }
  double *row = scratch->memory, *margins = row + width;
  for (size_t r = 0; r < job->row_count; r++) {
    for (size_t f = 0; f < width; f++) {
      row[f] = job->rows_are_float64 ? ((const double *)job->rows)[r * width + f]
                                     : ((const float *)job->rows)[r * width + f];
    }
    conch_forest_reference_margins(forest, row, margins);
    for (size_t k = 0; k < outputs; k++) {
      if (forest->sums_in_float32) {
        ((float *)job->out_margins)[r * outputs + k] = (float)margins[k];
      } else {
        ((double *)job->out_margins)[r * outputs + k] = margins[k];
      }
    }
  }
  if (job->finish && job->row_count) job->finish(job->context, 0, job->row_count);
  return CONCH_OK;
}

conch_forest_method conch_forest_plan_method(const conch_forest_plan *plan, size_t row_count) {
  (void)plan, (void)row_count;
  return CONCH_METHOD_RANK_WALK;
}

const char *conch_forest_method_name(conch_forest_method method) {
  static const char *const names[] = {"auto", "rank walk", "byte lanes", "bit lanes"};
  return names[method];
}

void conch_forest_scratch_clear(conch_forest_scratch *scratch) {
  conch_free(scratch->memory);
  *scratch = (conch_forest_scratch){0};
}
