#include "compare/plot.h"

#include <math.h>

#include "compare/gap.h"
#include "compare/matching.h"
#include "compare/monitored.h"
#include "files/convert.h"

enum { MOST_PLOTS = 250 };
#define LEAST_MAPPED_ENERGY 0.1

// A value on both sides, or on one.
typedef struct point {
  bool present[CONCH_SIDES], differs;
  double values[CONCH_SIDES], difference;
} point;

static conch_status create(conch_arena *arena, conch_text name, const conch_collection *collection,
                           bool whole, conch_plot **out_plot) {
  conch_plot *plot = *out_plot = CONCH_ARENA_NEW(arena, conch_plot, 1);
  if (!plot) return conch_out_of_memory();
  *plot = (conch_plot){arena, .whole = whole};
  conch_monitored_find(name, collection, plot);
  return CONCH_OK;
}

// Labels, such as ids and indices, have no distribution worth a look.
static bool is_quantity(const conch_plan *plan, const conch_tensor_pair *pair) {
  const conch_collection *collection = pair->collection;
  for (size_t i = 0; i < plan->key_count; i++) {
    if (plan->keys[i] == pair) return false;
  }
  bool labels =
      collection && collection->keys[0] == pair &&
      (collection->findings->by == CONCH_BY_ID || collection->findings->by == CONCH_BY_HITS);
  return !labels && !conch_text_is(pair->findings->name, "Event_time") && !pair->indices_of &&
         pair != plan->trigger_results && pair->findings->types[CONCH_A] != CONCH_TYPE_BYTES;
}

conch_status conch_plots_create(const conch_plan *plan) {
  conch_arena *arena = &plan->findings->arena;
  for (const conch_tensor_pair *pair = plan->pairs; pair < plan->pairs + plan->pair_count; pair++) {
    conch_tensor_findings *tensor = pair->findings;
    if (!is_quantity(plan, pair)) continue;
    bool whole = !conch_dtype_is_float(tensor->types[CONCH_A]) &&
                 !conch_dtype_is_float(tensor->types[CONCH_B]);
    CONCH_TRY(create(arena, tensor->name, pair->collection, whole, &tensor->plot));
  }
  for (size_t i = 0; i < plan->findings->collection_count; i++) {
    conch_matches *matches = plan->collections[i].findings;
    CONCH_TRY(create(arena, matches->name, &plan->collections[i], true, &matches->plot));
  }
  return CONCH_OK;
}

static conch_status prepare_panel(const conch_plot *plot, conch_panel *panel) {
  const conch_monitored *kind = plot->kind;
  panel->axis = kind->values.bins ? kind->values : conch_survey_axis(&panel->survey, plot->whole);
  panel->difference_axis =
      kind->differences.bins
          ? kind->differences
          : conch_axis_around_zero(panel->largest_difference, plot->whole && !kind->relative);
  panel->cells =
      CONCH_ARENA_NEW(plot->arena, struct conch_cell, panel->axis.bins * panel->axis.bins);
  return panel->cells ? CONCH_OK : conch_out_of_memory();
}

// Drops a plot that is empty or past the limit.
static conch_status prepare(conch_plot **kept, size_t *count) {
  conch_plot *plot = *kept;
  if (!plot) return CONCH_OK;
  for (int part = 0; part < CONCH_PARTS && *count < MOST_PLOTS; part++) {
    for (int column = 0; column < CONCH_MOST_COLUMNS; column++) {
      if (!plot->panels[part][column]) continue;
      CONCH_TRY(prepare_panel(plot, plot->panels[part][column]));
      plot->filling = true;
    }
  }
  plot->number = *count += plot->filling;
  if (!plot->filling) *kept = NULL;
  return CONCH_OK;
}

conch_verdict conch_plot_verdict(const conch_tensor_findings *tensor) {
  bool lopsided = tensor->plot->alone[CONCH_A] || tensor->plot->alone[CONCH_B];
  return lopsided ? CONCH_DIFFERENT : conch_tensor_verdict(tensor);
}

conch_status conch_plots_prepare(conch_comparison *comparison) {
  size_t count = 0;
  for (int verdict = CONCH_DIFFERENT; verdict > CONCH_IGNORED; verdict--) {
    for (size_t i = 0; i < comparison->collection_count; i++) {
      conch_matches *matches = &comparison->collections[i];
      if ((int)conch_matches_verdict(matches) == verdict) {
        CONCH_TRY(prepare(&matches->plot, &count));
      }
    }
    for (size_t i = 0; i < comparison->tensor_count; i++) {
      conch_tensor_findings *tensor = &comparison->tensors[i];
      if (tensor->plot && (int)conch_plot_verdict(tensor) == verdict) {
        CONCH_TRY(prepare(&tensor->plot, &count));
      }
    }
  }
  if (count < MOST_PLOTS) return CONCH_OK;
  return conch_comparison_warn(
      comparison,
      conch_arena_printf(&comparison->arena, "the report plots %d quantities at most", MOST_PLOTS));
}

static void survey(conch_panel *panel, const point *at) {
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (at->present[side]) conch_survey_add(&panel->survey, at->values[side]);
  }
  if (!isfinite(at->difference)) return;
  panel->largest_difference = CONCH_MAX(panel->largest_difference, fabs(at->difference));
}

static void fill(conch_panel *panel, const point *at) {
  int bins[CONCH_SIDES] = {0};
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!at->present[side]) continue;
    bins[side] = conch_axis_bin(&panel->axis, at->values[side]);
    panel->values[side].counts[bins[side]]++;
  }
  if (!at->present[CONCH_A] || !at->present[CONCH_B]) return;
  if (at->differs) {
    panel->differences.counts[conch_axis_bin(&panel->difference_axis, at->difference)]++;
  } else {
    panel->equal_pairs++;
  }
  if (bins[CONCH_A] >= CONCH_MOST_BINS || bins[CONCH_B] >= CONCH_MOST_BINS) return;
  struct conch_cell *cell = &panel->cells[bins[CONCH_B] * panel->axis.bins + bins[CONCH_A]];
  cell->pairs++;
  cell->differs |= at->differs;
}

static conch_status add(conch_plot *plot, conch_detector_part part, size_t column,
                        const point *at) {
  conch_panel **panel = &plot->panels[part][column];
  if (plot->filling) {
    if (*panel) fill(*panel, at);
    return CONCH_OK;
  }
  for (int side = 0; side < CONCH_SIDES; side++) plot->alone[side] += !at->present[!side];
  if (!*panel && !(*panel = CONCH_ARENA_NEW(plot->arena, conch_panel, 1))) {
    return conch_out_of_memory();
  }
  survey(*panel, at);
  return CONCH_OK;
}

static conch_status add_to_map(conch_plot *plot, uint32_t id, const point *at) {
  if (!plot->filling || !at->present[CONCH_A] || !at->present[CONCH_B] ||
      !(at->values[CONCH_B] > LEAST_MAPPED_ENERGY) || !isfinite(at->difference)) {
    return CONCH_OK;
  }
  conch_hcal_cell cell = conch_hcal_cell_of(id);
  conch_depth_map **map = &plot->depths[cell.depth - 1];
  if (!*map && !(*map = CONCH_ARENA_NEW(plot->arena, conch_depth_map, 1))) {
    return conch_out_of_memory();
  }
  struct conch_mean *tower =
      &(*map)->towers[(cell.iphi - 1) * CONCH_MAP_RINGS + cell.ieta + CONCH_HCAL_RINGS];
  tower->sum += at->difference;
  tower->count++;
  return CONCH_OK;
}

// `places` are those of the two values, or -1.
static point read_point(const conch_paired_values *paired, const int64_t places[CONCH_SIDES]) {
  const conch_monitored *kind = paired->pair->findings->plot->kind;
  const conch_values *values = paired->values;
  const void *elements[CONCH_SIDES] = {NULL};
  point at = {{places[CONCH_A] >= 0, places[CONCH_B] >= 0}};
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!at.present[side]) continue;
    elements[side] = conch_values_at(&values[side], (size_t)places[side]);
    at.values[side] =
        kind->mask ? (double)(conch_element_key(values[side].type, elements[side]) & kind->mask)
                   : conch_element_number(values[side].type, elements[side]);
  }
  if (!at.present[CONCH_A] || !at.present[CONCH_B]) return at;
  double a = at.values[CONCH_A], b = at.values[CONCH_B];
  at.differs = conch_elements_differ(values[CONCH_A].type, elements[CONCH_A], values[CONCH_B].type,
                                     elements[CONCH_B]);
  if (!at.differs) return at;
  // The ratio to 0 is -1 in CMS's monitoring.
  at.difference = !kind->relative ? b - a : a ? (b - a) / a : b ? -1 : 0;
  return at;
}

// `starts` are the places of a run of values on both sides, or -1.
static conch_status add_run(const conch_paired_values *paired, const int64_t starts[CONCH_SIDES],
                            size_t count, uint32_t id) {
  conch_plot *plot = paired->pair->findings->plot;
  conch_detector_part part = plot->part_of ? plot->part_of(id) : CONCH_PART_UNKNOWN;
  int known = starts[CONCH_A] < 0 ? CONCH_B : CONCH_A;
  const conch_values *values = &paired->values[known];
  size_t width = values->rank ? (size_t)values->shape[values->rank - 1] : 1;
  for (size_t i = 0; i < count; i++) {
    size_t column = plot->kind->columns ? ((size_t)starts[known] + i) % width : 0;
    if (plot->kind->columns &&
        (column >= CONCH_MOST_COLUMNS || !(plot->kind->columns >> column & 1))) {
      continue;
    }
    int64_t places[CONCH_SIDES];
    for (int side = 0; side < CONCH_SIDES; side++) {
      places[side] = starts[side] < 0 ? -1 : starts[side] + (int64_t)i;
    }
    point at = read_point(paired, places);
    CONCH_TRY(add(plot, part, column, &at));
    if (plot->kind->by_depth && part != CONCH_PART_UNKNOWN) CONCH_TRY(add_to_map(plot, id, &at));
  }
  return CONCH_OK;
}

static conch_status add_members(const conch_paired_values *paired, int side) {
  const conch_collection *members = paired->members;
  int64_t width = (int64_t)conch_values_width(&paired->values[side]);
  for (size_t row = 0; row < members->rows[side]; row++) {
    int64_t partner = conch_partner_of(members, side, row), starts[CONCH_SIDES];
    if (side == CONCH_B && partner >= 0) continue;
    starts[side] = (int64_t)row * width;
    starts[!side] = partner < 0 ? -1 : partner * width;
    CONCH_TRY(
        add_run(paired, starts, (size_t)width, (uint32_t)conch_member_id(members, side, row)));
  }
  return CONCH_OK;
}

conch_status conch_plot_values(const conch_paired_values *paired, size_t lined_up) {
  if (!paired->members) CONCH_TRY(add_run(paired, (int64_t[]){0, 0}, lined_up, 0));
  for (int side = 0; side < CONCH_SIDES; side++) {
    int64_t starts[] = {-1, -1};
    starts[side] = (int64_t)lined_up;
    CONCH_TRY(paired->members ? add_members(paired, side)
                              : add_run(paired, starts, paired->values[side].count - lined_up, 0));
  }
  return CONCH_OK;
}

conch_status conch_plot_members(const conch_collection *collection) {
  conch_plot *plot = collection->findings->plot;
  point counts[CONCH_PARTS] = {0};
  for (int side = 0; side < CONCH_SIDES; side++) {
    for (size_t row = 0; row < collection->rows[side]; row++) {
      uint32_t id = (uint32_t)conch_member_id(collection, side, row);
      counts[plot->part_of ? plot->part_of(id) : CONCH_PART_UNKNOWN].values[side]++;
    }
  }
  for (conch_detector_part part = 0; part < CONCH_PARTS; part++) {
    double a = counts[part].values[CONCH_A], b = counts[part].values[CONCH_B];
    if (plot->part_of ? part == CONCH_PART_UNKNOWN && !a && !b : part != CONCH_PART_UNKNOWN) {
      continue;
    }
    CONCH_TRY(add(plot, part, 0, &(point){{true, true}, a != b, {a, b}, b - a}));
  }
  return CONCH_OK;
}
