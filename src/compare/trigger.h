// Compares TriggerResults path by path, as CMS's hltDiff does. A path's value is 4 * index + state,
// where the index is that of the module that decided.
#pragma once

#include "compare/origin.h"
#include "compare/values.h"

typedef enum conch_path_change {
  CONCH_PATH_GAINED,     // only B passed
  CONCH_PATH_LOST,       // only A passed
  CONCH_PATH_OTHER,      // neither, but another module decided, or in another way
  CONCH_PATH_PRESCALED,  // any of those, where a prescaler rejected the event on either side
  CONCH_PATH_CHANGES,
} conch_path_change;

typedef struct conch_decision {
  const char *state;  // "not run", "pass", "fail", "exception" or "prescaled"
  uint64_t index;
  const conch_menu_module *module;  // NULL if the menu does not tell
} conch_decision;

typedef struct conch_changed_event {
  conch_result_place place;
  conch_path_change change;
  conch_decision decisions[CONCH_SIDES];
} conch_changed_event;

typedef struct conch_path_findings {
  conch_text name;
  size_t columns[CONCH_SIDES];  // CONCH_NO_TENSOR on a side that lacks the path
  bool counted;                 // all are but Status_OnGPU
  int64_t accepted[CONCH_SIDES];
  int64_t changes[CONCH_PATH_CHANGES];
  conch_changed_event *events;  // the first ones, if it is counted
  size_t event_count;
} conch_path_findings;

typedef struct conch_trigger_findings {
  conch_path_findings *paths;
  size_t path_count;
  const conch_menu *menus[CONCH_SIDES];  // NULL unless both fit their results
  size_t widths[CONCH_SIDES];
  int64_t events, events_changed;
} conch_trigger_findings;

// Adds one event.
conch_status conch_trigger_compare(const conch_paired_values *paired);

conch_verdict conch_path_verdict(const conch_path_findings *path);
int64_t conch_path_changed(const conch_path_findings *path);
const char *conch_path_change_name(conch_path_change change);

static inline bool conch_path_on_both_sides(const conch_path_findings *path) {
  return path->columns[CONCH_A] != CONCH_NO_TENSOR && path->columns[CONCH_B] != CONCH_NO_TENSOR;
}
