#include "compare/trigger.h"

#include "model/trigger_terms.h"

enum { FEWEST_EVENTS_KEPT = 1000, MOST_PATHS = 1 << 14 };

const char *conch_path_change_name(conch_path_change change) {
  return (const char *const[]){"gained", "lost", "other", "prescaled"}[change];
}

int64_t conch_path_changed(const conch_path_findings *path) {
  int64_t count = 0;
  for (int change = 0; change < CONCH_PATH_CHANGES; change++) count += path->changes[change];
  return count;
}

conch_verdict conch_path_verdict(const conch_path_findings *path) {
  if (!path->counted) return CONCH_IGNORED;
  return conch_path_on_both_sides(path) && !conch_path_changed(path) ? CONCH_IDENTICAL
                                                                     : CONCH_DIFFERENT;
}

static void add_path(conch_trigger_findings *trigger, int side, size_t column, conch_text name) {
  conch_path_findings *path = trigger->paths, *end = path + trigger->path_count;
  while (path < end &&
         (path->columns[side] != CONCH_NO_TENSOR || !conch_text_equal(path->name, name))) {
    path++;
  }
  if (path == end) {
    *path = (conch_path_findings){
        name, {CONCH_NO_TENSOR, CONCH_NO_TENSOR}, !conch_text_is(name, CONCH_STATUS_PATH)};
    trigger->path_count++;
  }
  path->columns[side] = column;
}

// A side that does not name its paths takes the other's names, if their counts agree.
static conch_status choose_menus(conch_comparison *comparison) {
  conch_trigger_findings *trigger = comparison->trigger;
  for (int side = 0; side < CONCH_SIDES; side++) {
    const conch_menu *own = comparison->origins[side].menu;
    const conch_menu *menu = own ? own : comparison->origins[!side].menu;
    if (menu && menu->path_count == trigger->widths[side]) trigger->menus[side] = menu;
  }
  if (trigger->menus[CONCH_A] && trigger->menus[CONCH_B]) return CONCH_OK;
  trigger->menus[CONCH_A] = trigger->menus[CONCH_B] = NULL;
  return conch_comparison_warn(
      comparison, "'_meta' does not name the paths of TriggerResults, so they go by position");
}

static conch_status pair_paths(const conch_paired_values *paired) {
  conch_comparison *comparison = paired->plan->findings;
  conch_arena *arena = &comparison->arena;
  size_t a = paired->values[CONCH_A].count, b = paired->values[CONCH_B].count;
  if (CONCH_MAX(a, b) > MOST_PATHS) {
    return conch_invalid("TriggerResults has more than %d paths", MOST_PATHS);
  }
  conch_trigger_findings *trigger = CONCH_ARENA_NEW(arena, conch_trigger_findings, 1);
  conch_path_findings *paths = CONCH_ARENA_NEW(arena, conch_path_findings, a + b);
  if (!trigger || !paths) return conch_out_of_memory();
  *trigger = (conch_trigger_findings){paths, .widths = {a, b}};
  comparison->trigger = trigger;
  CONCH_TRY(choose_menus(comparison));
  for (int side = 0; side < CONCH_SIDES; side++) {
    const conch_menu *menu = trigger->menus[side];
    for (size_t i = 0; i < trigger->widths[side]; i++) {
      conch_text name =
          menu ? menu->paths[i].name : conch_text_of(conch_arena_printf(arena, "path %zu", i));
      if (!menu && !name.data) return conch_out_of_memory();
      add_path(trigger, side, i, name);
    }
  }
  for (size_t i = 0; i < trigger->path_count; i++) {
    if (!paths[i].counted || conch_path_on_both_sides(&paths[i])) continue;
    return conch_comparison_warn(comparison,
                                 "the menus differ; only their common paths are compared");
  }
  return CONCH_OK;
}

typedef struct outcome {
  conch_path_state state;
  bool prescaled;
  conch_decision decision;
} outcome;

static outcome read_outcome(const conch_paired_values *paired, const conch_path_findings *path,
                            int side) {
  static const char *const states[] = {"not run", "pass", "fail", "exception"};
  const conch_values *values = &paired->values[side];
  const conch_menu *menu = paired->plan->findings->trigger->menus[side];
  const conch_menu_path *listed = menu ? &menu->paths[path->columns[side]] : NULL;
  uint64_t word = conch_element_key(values->type, conch_values_at(values, path->columns[side]));
  conch_path_state state = conch_path_state_of((uint16_t)word);
  outcome read = {state, .decision = {states[state], word / CONCH_COUNT_OF(states)}};
  if (listed && read.state != CONCH_PATH_NOT_RUN && read.decision.index < listed->module_count) {
    read.decision.module = &listed->modules[read.decision.index];
    read.prescaled =
        read.state == CONCH_PATH_FAILED && conch_text_is(read.decision.module->type, "prescale");
  }
  if (read.prescaled) read.decision.state = "prescaled";
  return read;
}

// A module that one menu adds to a path shifts the indices of those after it, but not their labels.
static bool same_decider(const conch_paired_values *paired, const conch_path_findings *path,
                         const conch_decision *a, const conch_decision *b) {
  if (!a->module || !b->module) return a->index == b->index;
  const conch_menu *const *menus = paired->plan->findings->trigger->menus;
  const conch_menu_path *b_path = &menus[CONCH_B]->paths[path->columns[CONCH_B]];
  bool shifted = a->index >= b_path->module_count ||
                 !conch_text_equal(b_path->modules[a->index].label, a->module->label);
  return shifted ? conch_text_equal(a->module->label, b->module->label) : a->index == b->index;
}

static conch_status keep_event(const conch_paired_values *paired, conch_path_findings *path,
                               conch_changed_event event) {
  if (path->event_count >= CONCH_MAX(paired->plan->options->examples, (size_t)FEWEST_EVENTS_KEPT)) {
    return CONCH_OK;
  }
  CONCH_TRY(conch_plan_locate(paired->plan, paired->spans, 0, &event.place));
  path->events = conch_arena_extend(&paired->plan->findings->arena, path->events, path->event_count,
                                    sizeof(event));
  if (!path->events) return conch_out_of_memory();
  path->events[path->event_count++] = event;
  return CONCH_OK;
}

static conch_status compare_path(const conch_paired_values *paired, conch_path_findings *path) {
  outcome sides[CONCH_SIDES] = {{0}};
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (path->columns[side] != CONCH_NO_TENSOR) sides[side] = read_outcome(paired, path, side);
    path->accepted[side] += sides[side].state == CONCH_PATH_PASSED;
  }
  const outcome *a = &sides[CONCH_A], *b = &sides[CONCH_B];
  if (!conch_path_on_both_sides(path)) return CONCH_OK;
  paired->pair->findings->compared += path->counted;
  if (a->state == b->state && same_decider(paired, path, &a->decision, &b->decision)) {
    return CONCH_OK;
  }
  bool a_passed = a->state == CONCH_PATH_PASSED, b_passed = b->state == CONCH_PATH_PASSED;
  conch_path_change change = a->prescaled || b->prescaled ? CONCH_PATH_PRESCALED
                             : a_passed == b_passed       ? CONCH_PATH_OTHER
                             : a_passed                   ? CONCH_PATH_LOST
                                                          : CONCH_PATH_GAINED;
  path->changes[change]++;
  if (!path->counted) return CONCH_OK;
  paired->pair->findings->differing++;
  paired->pair->findings->beyond++;
  return keep_event(
      paired, path,
      (conch_changed_event){.change = change, .decisions = {a->decision, b->decision}});
}

conch_status conch_trigger_compare(const conch_paired_values *paired) {
  conch_status status = paired->plan->findings->trigger ? CONCH_OK : pair_paths(paired);
  conch_trigger_findings *trigger = paired->plan->findings->trigger;
  if (status || !trigger) return status;
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (paired->values[side].count == trigger->widths[side]) continue;
    return conch_invalid("%s: the events of TriggerResults differ in their count of paths",
                         paired->plan->sides[side].name);
  }
  int64_t before = paired->pair->findings->differing;
  for (size_t i = 0; i < trigger->path_count; i++) {
    CONCH_TRY(compare_path(paired, &trigger->paths[i]));
  }
  trigger->events++;
  trigger->events_changed += paired->pair->findings->differing > before;
  return CONCH_OK;
}
