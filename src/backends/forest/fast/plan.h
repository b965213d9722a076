// The tuned path: a forest compiled for one SIMD level. Whatever the method, level, thread count
// and batch, its margins have the bits of reference.h's. docs/forest-speed.md explains the methods.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backends/forest/forest.h"
#include "base/cpu.h"
#include "base/pool.h"
#include "base/status.h"

// Only read once made, so any number of threads may use it.
typedef struct conch_forest_plan conch_forest_plan;

typedef enum conch_forest_method {
  CONCH_METHOD_AUTO,  // the cheapest for the model and the number of rows
  CONCH_METHOD_RANK_WALK,
  CONCH_METHOD_BYTE_LANES,
  CONCH_METHOD_BIT_LANES,
  CONCH_METHOD_COUNT,
} conch_forest_method;

// The working memory of one call at a time. Zeroed, it is ready to use. It grows on first need and
// is then reused, with any plan.
typedef struct conch_forest_scratch {
  void *memory;
  size_t size;
} conch_forest_scratch;

typedef struct conch_forest_job {
  const void *rows;  // row_count by feature_count, aligned to their type
  size_t row_count;
  bool rows_are_float64;  // or else float32
  // row_count by output_count: float if the forest sums in float32, or else double.
  void *out_margins;

  // Zero means the default for the rest.
  conch_pool *pool;     // without it, the caller does all the work
  size_t most_threads;  // the pool's size
  // Called once for each run of rows when its margins are complete, on the thread that made them,
  // in the default floating-point mode. Calls for different rows may overlap.
  void (*finish)(void *context, size_t first_row, size_t row_count);
  void *context;
  // For tests and benchmarks. A forest that does not suit the method is walked.
  conch_forest_method method;
} conch_forest_job;

// The forest must outlive the plan, unchanged.
conch_status conch_forest_plan_create(const conch_forest *forest, conch_cpu_level level,
                                      conch_forest_plan **out_plan);
// `plan` may be NULL.
void conch_forest_plan_free(conch_forest_plan *plan);

// Fails only if the scratch cannot grow, and then before any margin is written.
conch_status conch_forest_plan_run(const conch_forest_plan *plan, conch_forest_scratch *scratch,
                                   const conch_forest_job *job);

// What CONCH_METHOD_AUTO means for this many rows. A large batch's last few rows may differ.
conch_forest_method conch_forest_plan_method(const conch_forest_plan *plan, size_t row_count);
// The nanoseconds that one thread is expected to take for each row of a large batch.
double conch_forest_plan_row_time(const conch_forest_plan *plan);
// "rank walk", "byte lanes" or "bit lanes".
const char *conch_forest_method_name(conch_forest_method method);

// Gives the memory back, and leaves the scratch usable.
void conch_forest_scratch_clear(conch_forest_scratch *scratch);
