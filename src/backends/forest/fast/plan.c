#include "backends/forest/fast/plan.h"

#include "backends/forest/fast/choice.h"
#include "base/float_mode.h"
#include "base/memory.h"

static conch_status build_layouts(conch_forest_plan *plan, conch_ranked_split *splits) {
  const conch_forest *forest = plan->forest;
  unsigned plane_bits = plan->kernels->most_plane_bits;
  CONCH_TRY(conch_ranks_build(&plan->ranks, forest, splits));
  CONCH_TRY(conch_walk_build(&plan->walk, forest, &plan->ranks, splits));
  CONCH_TRY(conch_byte_lanes_build(&plan->byte_lanes, forest, &plan->ranks, splits, plane_bits));
  CONCH_TRY(conch_bit_lanes_build(&plan->bit_lanes, forest, &plan->ranks, splits, plane_bits));
  if (plan->walk.form == CONCH_WALK_PACKED) {
    CONCH_TRY(conch_crowns_build(forest, &plan->ranks, splits, plan->kernels->vector_size,
                                 plane_bits, &plan->crowns));
  }
  conch_forest_plan_choose(plan);
  return CONCH_OK;
}

conch_status conch_forest_plan_create_for(const conch_forest *forest,
                                          const conch_forest_kernels *kernels,
                                          conch_forest_plan **out_plan) {
  conch_forest_plan *plan = conch_calloc(1, sizeof(*plan));
  if (!plan) return conch_out_of_memory();
  plan->forest = forest;
  plan->kernels = kernels;

  conch_ranked_split *splits = conch_calloc(forest->node_count, sizeof(*splits));
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = splits ? build_layouts(plan, splits) : conch_out_of_memory();
  conch_float_mode_leave(mode);
  conch_free(splits);
  if (status) {
    conch_forest_plan_free(plan);
    return status;
  }
  *out_plan = plan;
  return CONCH_OK;
}

conch_status conch_forest_plan_create(const conch_forest *forest, conch_cpu_level level,
                                      conch_forest_plan **out_plan) {
  static const conch_forest_kernels *const by_level[] = {
    [CONCH_CPU_PLAIN] = &conch_forest_kernels_plain,
#if defined(__x86_64__)
    [CONCH_CPU_AVX2] = &conch_forest_kernels_avx2,
    [CONCH_CPU_AVX512] = &conch_forest_kernels_avx512,
    [CONCH_CPU_AVX512VBMI] = &conch_forest_kernels_avx512vbmi,
#endif
  };
  size_t index = CONCH_MIN((size_t)level, CONCH_COUNT_OF(by_level) - 1);
  return conch_forest_plan_create_for(forest, by_level[index], out_plan);
}

void conch_forest_plan_free(conch_forest_plan *plan) {
  if (!plan) return;
  conch_bit_lanes_clear(&plan->bit_lanes);
  conch_byte_lanes_clear(&plan->byte_lanes);
  conch_free(plan->crowns);
  conch_walk_clear(&plan->walk);
  conch_ranks_clear(&plan->ranks);
  conch_free(plan);
}

static conch_kernel_id kernel_for(const conch_forest_plan *plan, conch_forest_method method,
                                  size_t rows) {
  if (method == CONCH_METHOD_AUTO) return plan->choices[CONCH_MIN(rows, CONCH_BLOCK_ROWS)];
  conch_kernel_id id = CONCH_KERNEL_WALK;
  if (method == CONCH_METHOD_BYTE_LANES) id = CONCH_KERNEL_BYTE_LANES;
  if (method == CONCH_METHOD_BIT_LANES) {
    id = rows <= CONCH_WORD_ROWS ? CONCH_KERNEL_WORD_BIT_LANES : CONCH_KERNEL_VECTOR_BIT_LANES;
  }
  return conch_forest_plan_has(plan, id) ? id : CONCH_KERNEL_WALK;
}

// A job cut into shares, which threads take in turn.
typedef struct shared_job {
  const conch_forest_plan *plan;
  const conch_forest_job *job;
  size_t share_rows;
  char *scratch;
  size_t scratch_size;  // of each thread
} shared_job;

static size_t scratch_for_share(const shared_job *shared, size_t rows) {
  const conch_forest_plan *plan = shared->plan;
  size_t size = 0;
  for (size_t taken; rows; rows -= taken) {
    const conch_forest_kernel *kernel =
        &plan->kernels->by_id[kernel_for(plan, shared->job->method, rows)];
    taken = CONCH_MIN(rows, kernel->most_rows);
    size_t needed = kernel->scratch_size(plan, taken);
    size = CONCH_MAX(size, needed);
  }
  return conch_round_up(size, CONCH_ALIGNMENT);
}

static void run_share(void *context, size_t index, size_t worker) {
  const shared_job *shared = context;
  const conch_forest_plan *plan = shared->plan;
  const conch_forest_job *job = shared->job;
  const conch_forest_block whole = {job->rows, job->row_count, job->rows_are_float64,
                                    job->out_margins,
                                    shared->scratch + worker * shared->scratch_size};
  size_t first = index * shared->share_rows;
  size_t end = CONCH_MIN(first + shared->share_rows, job->row_count);

  conch_float_mode mode = conch_float_mode_enter();
  for (size_t row = first; row < end;) {
    const conch_forest_kernel *kernel =
        &plan->kernels->by_id[kernel_for(plan, job->method, end - row)];
    conch_forest_block block =
        conch_forest_block_part(plan->forest, &whole, row, CONCH_MIN(end - row, kernel->most_rows));
    kernel->run(plan, &block);
    row += block.row_count;
  }
  if (job->finish) job->finish(job->context, first, end - first);
  conch_float_mode_leave(mode);
}

static conch_status reserve(conch_forest_scratch *scratch, size_t size) {
  if (CONCH_LIKELY(size <= scratch->size)) return CONCH_OK;
  conch_forest_scratch_clear(scratch);
  if (!(scratch->memory = conch_malloc_aligned(size))) return conch_out_of_memory();
  scratch->size = size;
  return CONCH_OK;
}

static size_t threads_for(const conch_forest_plan *plan, const conch_forest_job *job) {
  if (!job->pool || job->row_count < 2 * plan->rows_per_thread) return 1;
  size_t threads = CONCH_MIN(conch_pool_size(job->pool), job->row_count / plan->rows_per_thread);
  return job->most_threads ? CONCH_MIN(threads, job->most_threads) : threads;
}

conch_status conch_forest_plan_run(const conch_forest_plan *plan, conch_forest_scratch *scratch,
                                   const conch_forest_job *job) {
  size_t rows = job->row_count, threads = threads_for(plan, job), shares = 1;
  if (!rows) return CONCH_OK;
  shared_job shared = {.plan = plan, .job = job, .share_rows = rows};
  if (threads > 1 || rows > plan->share_rows) {
    size_t even = (rows + threads - 1) / threads;
    if (plan->share_rows > CONCH_BLOCK_ROWS)
      even = (even - 1) / ((even - 1) / plan->share_rows + 1) + 1;
    if (even > CONCH_WORD_ROWS) even = conch_round_up(even, CONCH_WORD_ROWS);
    shared.share_rows = CONCH_MIN(even, plan->share_rows);
    shares = (rows + shared.share_rows - 1) / shared.share_rows;
    shared.scratch_size = scratch_for_share(&shared, rows % shared.share_rows);
  }
  size_t whole_share = scratch_for_share(&shared, shared.share_rows);
  shared.scratch_size = CONCH_MAX(shared.scratch_size, whole_share);
  CONCH_TRY(reserve(scratch, threads * shared.scratch_size));
  shared.scratch = scratch->memory;

  if (threads > 1) {
    conch_pool_for(job->pool, shares, threads, run_share, &shared);
  } else {
    for (size_t i = 0; i < shares; i++) run_share(&shared, i, 0);
  }
  return CONCH_OK;
}

conch_forest_method conch_forest_plan_method(const conch_forest_plan *plan, size_t row_count) {
  conch_kernel_id id = kernel_for(plan, CONCH_METHOD_AUTO, row_count);
  return id == CONCH_KERNEL_WALK         ? CONCH_METHOD_RANK_WALK
         : id == CONCH_KERNEL_BYTE_LANES ? CONCH_METHOD_BYTE_LANES
                                         : CONCH_METHOD_BIT_LANES;
}

double conch_forest_plan_row_time(const conch_forest_plan *plan) {
  return plan->row_time;
}

const char *conch_forest_method_name(conch_forest_method method) {
  static const char *const names[] = {"auto", "rank walk", "byte lanes", "bit lanes"};
  return names[method];
}

void conch_forest_scratch_clear(conch_forest_scratch *scratch) {
  conch_free(scratch->memory);
  *scratch = (conch_forest_scratch){0};
}
