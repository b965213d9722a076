// Picks a kernel for each number of rows, from a model of their costs. Nothing is timed at load, so
// loading is quick and a plan is the same on every run.
#pragma once

#include "backends/forest/fast/kernels.h"

// Sets the plan's `choices`, `row_time` and `rows_per_thread`, once its layouts are built.
void conch_forest_plan_choose(conch_forest_plan *plan);

// Whether the plan has the layout that the kernel needs.
bool conch_forest_plan_has(const conch_forest_plan *plan, conch_kernel_id id);
