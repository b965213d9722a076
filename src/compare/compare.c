#include "compare/compare.h"

#include "base/float_mode.h"
#include "compare/origin.h"
#include "compare/pairing.h"
#include "compare/plot.h"

// Both sides' batches stay in a core's cache.
enum { BATCH_BYTES = 256 << 10 };

static conch_status open_side(conch_plan *plan, int side, bool by_name) {
  conch_read_options reading = {.by_name = by_name,
                                .csv = plan->options->csv,
                                .batch_bytes = BATCH_BYTES,
                                .logger = plan->options->logger};
  return conch_side_open(&plan->options->files[side], &reading, &plan->findings->arena,
                         &plan->sides[side]);
}

static conch_status open_sides(conch_plan *plan) {
  const conch_compare_options *options = plan->options;
  conch_side *sides = plan->sides;
  for (int side = 0; side < CONCH_SIDES; side++) {
    plan->findings->origins[side].name = options->files[side].name;
    CONCH_TRY(open_side(plan, side, !options->csv.by_position));
    CONCH_TRY(conch_origin_read(plan->findings, side, conch_reader_meta(sides[side].reader)));
  }
  // Against a table without names, text is one table too.
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!sides[side].contents.text || sides[side].contents.tensor_count == 1 ||
        sides[!side].contents.named)
      continue;
    conch_side_close(&sides[side]);
    CONCH_TRY(open_side(plan, side, false));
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

// Where a difference would have gone unseen. One is of text, and the other of .npz files.
static conch_status warn_of_blind_spots(conch_comparison *comparison, const conch_side *side) {
  conch_arena *arena = &comparison->arena;
  if (side->rounded.data) {
    return conch_comparison_warn(
        comparison, conch_arena_printf(arena,
                                       "%s: '%.*s' has numbers beyond 2^53, whose last digits are "
                                       "lost in text; compare .npz files to see them",
                                       side->name, CONCH_SHOW(side->rounded)));
  }
  if (!side->contents.unread_count) return CONCH_OK;
  return conch_comparison_warn(
      comparison,
      conch_arena_printf(arena,
                         "%s: '%.*s'%s not compared: a tensor's name neither starts with '_' nor "
                         "ends in '.offsets' or '.shapes'",
                         side->name, CONCH_SHOW(side->contents.first_unread),
                         side->contents.unread_count > 1 ? " and more arrays are" : " is"));
}

// The second pass finds all of it again, but only for the sake of the first one's plots.
static void borrow_plots(conch_comparison *findings, const conch_comparison *owner) {
  for (size_t i = 0; i < CONCH_MIN(findings->tensor_count, owner->tensor_count); i++) {
    findings->tensors[i].plot = owner->tensors[i].plot;
  }
  for (size_t i = 0; i < CONCH_MIN(findings->collection_count, owner->collection_count); i++) {
    findings->collections[i].plot = owner->collections[i].plot;
  }
}

static conch_status pass_over_files(const conch_compare_options *options,
                                    const conch_comparison *earlier, conch_comparison *findings) {
  conch_plan plan = {options, findings};
  conch_status status = open_sides(&plan);
  if (!status) status = conch_plan_make(&plan);
  if (!status && earlier) borrow_plots(findings, earlier);
  if (!status && !earlier && options->plots) status = conch_plots_create(&plan);
  if (!status) status = conch_pair_entries(&plan);
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!status) status = warn_of_blind_spots(findings, &plan.sides[side]);
    conch_side_close(&plan.sides[side]);
  }
  conch_arena_clear(&plan.scratch);
  return status;
}

static conch_status fill_plots(conch_compare_options options, conch_comparison *comparison) {
  CONCH_TRY(conch_plots_prepare(comparison));
  options.examples = 0;
  options.logger = NULL;
  conch_comparison again = {0};
  conch_status status = pass_over_files(&options, comparison, &again);
  conch_arena_clear(&again.arena);
  return status;
}

static conch_status run(const conch_compare_options *options, conch_comparison *comparison) {
  CONCH_TRY(pass_over_files(options, NULL, comparison));
  if (options->plots) CONCH_TRY(fill_plots(*options, comparison));
  CONCH_TRY(warn_if_empty(comparison));
  return sort_tensors(comparison);
}

conch_status conch_compare(const conch_compare_options *options,
                           conch_comparison **out_comparison) {
  conch_comparison *comparison = conch_arena_create_owner(sizeof(*comparison));
  if (!comparison) return conch_out_of_memory();
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = run(options, comparison);
  conch_float_mode_leave(mode);
  if (status) conch_comparison_free(comparison);
  *out_comparison = status ? NULL : comparison;
  return status;
}

void conch_comparison_free(conch_comparison *comparison) {
  conch_arena_destroy_owner(comparison);
}
