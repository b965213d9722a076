#include "compare/compare.h"

#include "base/float_mode.h"
#include "compare/origin.h"
#include "compare/pairing.h"

static conch_status open_sides(conch_plan *plan) {
  const conch_compare_options *options = plan->options;
  conch_read_options reading = {
      .csv = options->csv, .logger = options->logger, .batch_bytes = 256 << 10};
  for (int side = 0; side < CONCH_SIDES; side++) {
    plan->findings->origins[side].name = options->files[side].name;
    CONCH_TRY(conch_side_open(&options->files[side], &reading, &plan->findings->arena,
                              &plan->sides[side]));
    CONCH_TRY(conch_origin_read(plan->findings, side, conch_reader_meta(plan->sides[side].reader)));
  }
  return conch_origins_check(plan->findings, options->files);
}

// Keeps the files' order among tensors of one verdict.
static conch_status sort_tensors(conch_comparison *comparison) {
  size_t count = comparison->tensor_count, placed = 0;
  conch_tensor_findings *sorted = CONCH_ARENA_NEW(&comparison->arena, conch_tensor_findings, count);
  if (!sorted) return conch_out_of_memory();
  for (int verdict = CONCH_DIFFERENT; verdict >= 0; verdict--) {
    for (size_t i = 0; i < count; i++) {
      const conch_tensor_findings *tensor = &comparison->tensors[i];
      if ((int)conch_tensor_verdict(tensor) == verdict) sorted[placed++] = *tensor;
    }
  }
  comparison->tensors = sorted;
  return CONCH_OK;
}

static conch_status warn_if_empty(conch_comparison *comparison) {
  for (size_t i = 0; i < comparison->tensor_count; i++) {
    if (comparison->tensors[i].compared) return CONCH_OK;
  }
  return conch_comparison_warn(comparison, "no values were compared");
}

static conch_status run(conch_plan *plan) {
  CONCH_TRY(open_sides(plan));
  CONCH_TRY(conch_plan_make(plan));
  CONCH_TRY(conch_pair_entries(plan));
  CONCH_TRY(warn_if_empty(plan->findings));
  return sort_tensors(plan->findings);
}

conch_status conch_compare(const conch_compare_options *options,
                           conch_comparison **out_comparison) {
  conch_plan plan = {options, conch_arena_create_owner(sizeof(conch_comparison))};
  if (!plan.findings) return conch_out_of_memory();
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = run(&plan);
  conch_float_mode_leave(mode);
  for (int side = 0; side < CONCH_SIDES; side++) conch_side_close(&plan.sides[side]);
  conch_arena_clear(&plan.scratch);
  if (status) conch_comparison_free(plan.findings);
  *out_comparison = status ? NULL : plan.findings;
  return status;
}

void conch_comparison_free(conch_comparison *comparison) {
  conch_arena_destroy_owner(comparison);
}
