#include <inttypes.h>

#include "codec/utf8.h"
#include "compare/summary.h"
#include "compare/trigger.h"
#include "compare/words.h"

static void add_path(const conch_trigger_findings *trigger, const conch_path_findings *path,
                     conch_sheet *sheet) {
  bool both = conch_path_on_both_sides(path);
  conch_sheet_add_row(sheet, conch_path_verdict(path));
  conch_sheet_text(sheet, path->name);
  conch_sheet_printf(sheet, "%s", conch_count_show(trigger->events).text);
  for (int side = 0; side < CONCH_SIDES; side++) {
    bool there = path->columns[side] != CONCH_NO_TENSOR;
    conch_sheet_printf(sheet, "%s", there ? conch_count_show(path->accepted[side]).text : "");
  }
  for (int change = 0; change < CONCH_PATH_CHANGES; change++) {
    int64_t count = path->changes[change];
    if (count) {
      conch_sheet_printf(sheet, "%c%s", "+-~~"[change], conch_count_show(count).text);
    } else {
      conch_sheet_printf(sheet, "%s", both && change != CONCH_PATH_PRESCALED ? "-" : "");
    }
  }
  if (!both) {
    conch_bytes_printf(&sheet->cell, "only in %s%s",
                       path->columns[CONCH_A] == CONCH_NO_TENSOR ? "B" : "A",
                       path->counted ? "" : "; ");
  }
  conch_sheet_printf(sheet, "%s", path->counted ? "" : "not counted");
}

void conch_summarise_paths(const conch_comparison *comparison, conch_sheet *sheet) {
  static const char *const headings[] = {"Path",  ">Events", ">Accepted",  ">In B", ">Gained",
                                         ">Lost", ">Other",  ">Prescaled", "",      NULL};
  const conch_trigger_findings *trigger = comparison->trigger;
  *sheet = (conch_sheet){.title = "Trigger paths", .headings = headings};
  for (int verdict = CONCH_DIFFERENT; trigger && verdict >= 0; verdict--) {
    for (size_t i = 0; i < trigger->path_count; i++) {
      const conch_path_findings *path = &trigger->paths[i];
      if ((int)conch_path_verdict(path) == verdict) add_path(trigger, path, sheet);
    }
  }
}

static void add_decision(const conch_decision *decision, conch_sheet *sheet) {
  conch_bytes_append_string(&sheet->cell, decision->state);
  if (decision->module) {
    conch_bytes_append_string(&sheet->cell, " at ");
    conch_utf8_append_visible(&sheet->cell, decision->module->label);
    conch_bytes_append_string(&sheet->cell, " (");
    conch_utf8_append_visible(&sheet->cell, decision->module->type);
    conch_sheet_printf(sheet, ", module %" PRIu64 ")", decision->index);
  } else {
    conch_sheet_printf(sheet, " (module %" PRIu64 ")", decision->index);
  }
}

void conch_summarise_decisions(const conch_comparison *comparison, size_t most,
                               conch_sheet *sheet) {
  static const char *const headings[] = {"Path", "Where", "Change", "A", "B", NULL};
  const conch_trigger_findings *trigger = comparison->trigger;
  *sheet = (conch_sheet){.title = "Events decided otherwise", .headings = headings};
  for (size_t i = 0; trigger && i < trigger->path_count; i++) {
    const conch_path_findings *path = &trigger->paths[i];
    size_t shown = CONCH_MIN(path->event_count, most);
    for (size_t j = 0; j < shown; j++) {
      const conch_changed_event *event = &path->events[j];
      conch_sheet_add_row(sheet, CONCH_IDENTICAL);
      conch_sheet_text(sheet, path->name);
      conch_append_place(&sheet->cell, &event->place);
      conch_sheet_end_cell(sheet);
      conch_sheet_printf(sheet, "%s", conch_path_change_name(event->change));
      for (int side = 0; side < CONCH_SIDES; side++) add_decision(&event->decisions[side], sheet);
    }
    if (!shown || (int64_t)shown == conch_path_changed(path)) continue;
    conch_sheet_add_row(sheet, CONCH_IGNORED);
    conch_sheet_text(sheet, path->name);
    conch_sheet_printf(sheet, "and %s more",
                       conch_count_show(conch_path_changed(path) - shown).text);
  }
}

static const conch_menu_module *find_module(const conch_menu *menu, conch_text label) {
  for (size_t i = 0; menu && i < menu->module_count; i++) {
    if (conch_text_equal(menu->modules[i].label, label)) return &menu->modules[i];
  }
  return NULL;
}

static void add_timing(const conch_menu_module *module, double longest, conch_sheet *sheet) {
  conch_sheet_text(sheet, module ? module->devices : CONCH_TEXT("-"));
  conch_sheet_printf(sheet, "%s", module ? conch_count_show(module->runs).text : "");
  if (module && longest && !sheet->cell.failed) {
    sheet->rows[sheet->row_count - 1].bars[sheet->column] = module->seconds / longest;
  }
  conch_sheet_printf(sheet, "%s", module ? conch_rounded_show(1e3 * module->seconds, 3).text : "");
}

void conch_summarise_modules(const conch_comparison *comparison, conch_sheet *sheet) {
  static const char *const headings[] = {"Module",     "Type",     "Device in A",
                                         ">Runs in A", ">ms in A", "Device in B",
                                         ">Runs in B", ">ms in B", NULL};
  const conch_menu *menus[] = {comparison->origins[CONCH_A].menu,
                               comparison->origins[CONCH_B].menu};
  *sheet = (conch_sheet){.title = "Time per module", .headings = headings};
  double longest = 0;
  for (int side = 0; side < CONCH_SIDES; side++) {
    for (size_t i = 0; menus[side] && i < menus[side]->module_count; i++) {
      longest = CONCH_MAX(longest, menus[side]->modules[i].seconds);
    }
  }
  for (int side = 0; side < CONCH_SIDES; side++) {
    for (size_t i = 0; menus[side] && i < menus[side]->module_count; i++) {
      const conch_menu_module *module = &menus[side]->modules[i];
      const conch_menu_module *other = find_module(menus[!side], module->label);
      if (side == CONCH_B && other) continue;
      conch_sheet_add_row(sheet, CONCH_IDENTICAL);
      conch_sheet_text(sheet, module->label);
      conch_sheet_text(sheet, module->type);
      add_timing(side == CONCH_A ? module : NULL, longest, sheet);
      add_timing(side == CONCH_A ? other : module, longest, sheet);
    }
  }
}
