#include "compare/entries.h"

#include "compare/matching.h"
#include "compare/plot.h"
#include "compare/trigger.h"
#include "compare/values.h"

static conch_status note_unmatched(conch_plan *plan, const conch_collection *collection,
                                   const conch_span entries[CONCH_SIDES], int side, size_t row) {
  conch_arena *arena = &plan->findings->arena;
  conch_example *example;
  collection->findings->unmatched[side]++;
  CONCH_TRY(conch_examples_add(&collection->findings->first_unmatched[side],
                               plan->options->examples, arena, &example));
  if (!example) return CONCH_OK;
  CONCH_TRY(conch_plan_locate(plan, entries, 0, &example->place));
  example->place.index = conch_arena_copy(arena, &(int64_t){(int64_t)row}, sizeof(int64_t));
  example->place.rank = 1;
  if (!example->place.index) return conch_out_of_memory();
  return conch_name_member(collection, side, row, arena, &example->place);
}

static conch_status count_members(conch_plan *plan, const conch_collection *collection,
                                  const conch_span entries[CONCH_SIDES]) {
  conch_matches *findings = collection->findings;
  if (findings->plot) CONCH_TRY(conch_plot_members(collection));
  if (!collection->partners[CONCH_A]) {
    findings->matched += (int64_t)collection->rows[CONCH_A];
    return CONCH_OK;
  }
  bool reordered = false;
  for (int side = 0; side < CONCH_SIDES; side++) {
    int64_t last = -1;
    for (size_t row = 0; row < collection->rows[side]; row++) {
      int64_t partner = collection->partners[side][row];
      if (partner < 0) {
        CONCH_TRY(note_unmatched(plan, collection, entries, side, row));
        continue;
      }
      findings->matched += side == CONCH_A;
      reordered |= partner < last;
      last = partner;
    }
  }
  findings->reordered += reordered;
  return CONCH_OK;
}

static bool same_from_axis(const conch_values *a, const conch_values *b, size_t axis) {
  return a->rank == b->rank && axis <= a->rank &&
         !memcmp(a->shape + axis, b->shape + axis, (a->rank - axis) * sizeof(*a->shape));
}

static bool same_but_for_ones(const conch_values *a, const conch_values *b) {
  return conch_shape_equal_but_for_ones(a->shape, a->rank, b->shape, b->rank);
}

static size_t count_long_axes(const conch_values *values) {
  size_t count = 0;
  for (size_t i = 0; i < values->rank; i++) count += values->shape[i] != 1;
  return count;
}

// Text may have flattened an entry, but where both sides have kept their axes, these must agree.
static bool alike_as_text(const conch_values *a, const conch_values *b) {
  bool flat = !a->count || count_long_axes(a) < 2 || count_long_axes(b) < 2;
  return a->count == b->count && (flat || same_but_for_ones(a, b));
}

// Entries of different shapes still have their values compared where these line up.
static conch_status compare_by_position(const conch_paired_values *paired) {
  const conch_values *a = &paired->values[CONCH_A], *b = &paired->values[CONCH_B];
  bool alike = paired->plan->shapeless ? alike_as_text(a, b) : same_from_axis(a, b, 0);
  if (!alike) CONCH_TRY(conch_note_misshapen(paired));
  bool lined_up = alike || same_from_axis(a, b, 1) || same_but_for_ones(a, b);
  size_t count = lined_up ? CONCH_MIN(a->count, b->count) : 0;
  if (paired->pair->findings->plot) CONCH_TRY(conch_plot_values(paired, count));
  return conch_compare_values(paired, 0, 0, count);
}

static conch_status compare_members(const conch_paired_values *paired) {
  const conch_collection *members = paired->members;
  const int64_t *partners = members->partners[CONCH_A];
  size_t rows = members->rows[CONCH_A], width = conch_values_width(&paired->values[CONCH_A]);
  if (paired->pair->findings->plot) CONCH_TRY(conch_plot_values(paired, 0));
  if (!partners) return conch_compare_values(paired, 0, 0, rows * width);
  for (size_t first = 0, end = 1; first < rows; first = end++) {
    if (partners[first] < 0) continue;
    while (end < rows && partners[end] == partners[end - 1] + 1) end++;
    CONCH_TRY(conch_compare_values(paired, first * width, (size_t)partners[first] * width,
                                   (end - first) * width));
  }
  return CONCH_OK;
}

// A tensor may bear a collection's name without having a row for each member.
static bool has_row_per_member(const conch_paired_values *paired) {
  const conch_collection *collection = paired->pair->collection;
  const conch_values *a = &paired->values[CONCH_A], *b = &paired->values[CONCH_B];
  return collection && conch_values_rows(a) == collection->rows[CONCH_A] &&
         conch_values_rows(b) == collection->rows[CONCH_B] &&
         (same_from_axis(a, b, 1) ||
          (paired->plan->shapeless && (!collection->rows[CONCH_A] || !collection->rows[CONCH_B])));
}

static conch_status compare_tensor(conch_plan *plan, const conch_tensor_pair *pair,
                                   const conch_span spans[CONCH_SIDES], int64_t count) {
  conch_paired_values paired = {plan, pair, spans, count};
  for (int side = 0; side < CONCH_SIDES; side++) {
    CONCH_TRY(conch_span_values(&spans[side], pair->columns[side], count, &plan->scratch,
                                &paired.values[side]));
  }
  if (pair == plan->trigger_results) return conch_trigger_compare(&paired);
  if (has_row_per_member(&paired)) paired.members = pair->collection;
  return paired.members ? compare_members(&paired) : compare_by_position(&paired);
}

// Whether the tensor's values in many entries can be taken as one run.
static bool is_flat(const conch_plan *plan, const conch_tensor_pair *pair,
                    const conch_span spans[CONCH_SIDES]) {
  const conch_column *a = &spans[CONCH_A].columns[pair->columns[CONCH_A]];
  const conch_column *b = &spans[CONCH_B].columns[pair->columns[CONCH_B]];
  if (pair->collection || pair->indices_of || pair == plan->trigger_results ||
      conch_column_is_ragged(a) || conch_column_is_ragged(b)) {
    return false;
  }
  int64_t a_width = 0, b_width = 0;
  conch_shape_count(a->shape + 1, a->rank - 1, &a_width);
  conch_shape_count(b->shape + 1, b->rank - 1, &b_width);
  return a_width == b_width;
}

static bool is_same_bytes(const conch_tensor_pair *pair, const conch_span spans[CONCH_SIDES],
                          int64_t count) {
  size_t x = pair->columns[CONCH_A], y = pair->columns[CONCH_B];
  const conch_column *a = &spans[CONCH_A].columns[x], *b = &spans[CONCH_B].columns[y];
  size_t shapes = conch_column_is_ragged(a) ? (size_t)count : 1;
  return a->type == b->type && a->rank == b->rank &&
         conch_column_is_ragged(a) == conch_column_is_ragged(b) &&
         !memcmp(conch_column_entry_shape(a, spans[CONCH_A].first),
                 conch_column_entry_shape(b, spans[CONCH_B].first),
                 shapes * (a->rank - 1) * sizeof(int64_t)) &&
         conch_text_equal(conch_span_bytes(&spans[CONCH_A], x, count),
                          conch_span_bytes(&spans[CONCH_B], y, count));
}

// The usual case. It takes all tensors, since a key that differs gives the others new partners.
static conch_status pass_if_same_bytes(conch_plan *plan, const conch_span spans[CONCH_SIDES],
                                       int64_t count) {
  conch_tensor_pair *end = plan->pairs + plan->pair_count;
  for (const conch_tensor_pair *pair = plan->pairs; pair < end; pair++) {
    if (!pair->done && pair != plan->trigger_results && !is_same_bytes(pair, spans, count)) {
      return CONCH_OK;
    }
  }
  for (conch_tensor_pair *pair = plan->pairs; pair < end; pair++) {
    if (pair->done || pair == plan->trigger_results) continue;
    conch_values values;
    CONCH_TRY(
        conch_span_values(&spans[CONCH_A], pair->columns[CONCH_A], count, &plan->scratch, &values));
    pair->findings->compared += (int64_t)values.count;
    pair->done = true;
  }
  return CONCH_OK;
}

static conch_status compare_entry(conch_plan *plan, const conch_span entries[CONCH_SIDES]) {
  for (size_t i = 0; i < plan->findings->collection_count; i++) {
    CONCH_TRY(conch_match_members(plan, &plan->collections[i], entries));
    CONCH_TRY(count_members(plan, &plan->collections[i], entries));
  }
  for (size_t i = 0; i < plan->pair_count; i++) {
    if (!plan->pairs[i].done) CONCH_TRY(compare_tensor(plan, &plan->pairs[i], entries, 1));
  }
  conch_arena_clear(&plan->scratch);
  return CONCH_OK;
}

conch_status conch_compare_entries(conch_plan *plan, const conch_span spans[CONCH_SIDES],
                                   int64_t count) {
  bool all_flat = true;
  for (size_t i = 0; i < plan->pair_count; i++) {
    all_flat &= plan->pairs[i].done = is_flat(plan, &plan->pairs[i], spans);
    if (plan->pairs[i].done) CONCH_TRY(compare_tensor(plan, &plan->pairs[i], spans, count));
  }
  conch_arena_clear(&plan->scratch);
  if (all_flat) return CONCH_OK;
  if (!plan->options->plots) CONCH_TRY(pass_if_same_bytes(plan, spans, count));
  conch_span entries[] = {spans[CONCH_A], spans[CONCH_B]};
  for (int64_t i = 0; i < count; i++) {
    CONCH_TRY(compare_entry(plan, entries));
    for (int side = 0; side < CONCH_SIDES; side++) conch_span_advance(&entries[side], 1);
  }
  return CONCH_OK;
}
