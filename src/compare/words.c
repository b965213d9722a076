#include "compare/words.h"

#include <inttypes.h>
#include <stdio.h>

#include "codec/utf8.h"
#include "compare/trigger.h"
#include "files/convert.h"

enum { MOST_REASONS = 6 };

conch_number_text conch_count_show(uint64_t count) {
  char digits[CONCH_NUMBER_ROOM];
  size_t length = (size_t)(conch_print_uint64(digits, count) - digits);
  conch_number_text shown = {""};
  for (size_t i = 0, size = 0; i < length; i++) {
    if (i && (length - i) % 3 == 0) shown.text[size++] = ',';
    shown.text[size++] = digits[i];
  }
  return shown;
}

conch_number_text conch_rounded_show(double value, int digits) {
  char text[CONCH_NUMBER_ROOM];
  snprintf(text, sizeof(text), "%.*e", digits - 1, value);
  char *mark = text + strspn(text, "-0123456789");
  if (*mark != 'e') *mark = '.';  // whatever the locale's is
  double rounded;
  if (!conch_parse_double(conch_text_of(text), &rounded)) rounded = value;
  return conch_double_show_briefly(rounded);
}

conch_number_text conch_largest_show(const conch_tensor_findings *tensor) {
  bool whole = !conch_dtype_is_float(tensor->types[CONCH_A]) &&
               (double)tensor->largest_ulp == tensor->largest_absolute;
  return whole ? conch_count_show(tensor->largest_ulp)
               : conch_rounded_show(tensor->largest_absolute, 3);
}

void conch_append_place(conch_bytes *out, const conch_result_place *place) {
  if (place->event) {
    conch_bytes_printf(out, "event %s", place->event);
  } else {
    conch_bytes_printf(out, "entry %" PRId64, place->entries[place->entries[CONCH_A] < 0]);
  }
  if (place->id) conch_bytes_printf(out, ", id %s", place->id);
  if (place->rank) {
    conch_bytes_printf(out, ", at %s", conch_shape_show(place->index, place->rank).text);
  }
}

const char *conch_verdict_name(conch_verdict verdict) {
  return (const char *const[]){"ignored", "identical", "tolerated", "different"}[verdict];
}

const char *conch_match_name(conch_match_by by) {
  return (const char *const[]){"position", "event", "id", "code", "pixel", "hits", "z", "xyz"}[by];
}

const char *conch_unmatched_word(const conch_matches *matches, int side) {
  if (matches->by >= CONCH_BY_HITS) return side == CONCH_A ? "lost" : "gained";
  return side == CONCH_A ? "missing" : "extra";
}

conch_text conch_matches_label(const conch_matches *matches) {
  if (matches->name.size) return matches->name;
  return conch_text_of(matches->by == CONCH_BY_EVENT ? "events" : "entries");
}

// Starts a reason, and says whether there is room for it.
static bool begin_reason(conch_bytes *out, int *count) {
  if (*count <= MOST_REASONS) conch_bytes_append_string(out, *count ? "; " : ": ");
  if (*count == MOST_REASONS) conch_bytes_append_string(out, "and more");
  return ++*count <= MOST_REASONS;
}

static void add_matches(conch_bytes *out, const conch_matches *matches, int *reasons) {
  if (conch_matches_verdict(matches) != CONCH_DIFFERENT || !begin_reason(out, reasons)) return;
  conch_utf8_append_visible(out, conch_matches_label(matches));
  const char *joint = " (";
  for (int side = 0; side < CONCH_SIDES; side++) {
    if (!matches->unmatched[side]) continue;
    conch_bytes_printf(out, "%s%s %s", joint, conch_count_show(matches->unmatched[side]).text,
                       conch_unmatched_word(matches, side));
    joint = ", ";
  }
  conch_bytes_append_string(out, *joint == ' ' ? " in another order" : ")");
}

static void add_reasons(conch_bytes *out, const conch_comparison *comparison, int64_t compared) {
  int reasons = 0;
  int64_t beyond = 0, unlike = 0, lone_paths = 0;
  const conch_trigger_findings *trigger = comparison->trigger;
  for (size_t i = 0; i < comparison->tensor_count; i++) {
    const conch_tensor_findings *tensor = &comparison->tensors[i];
    beyond += tensor->beyond;
    unlike += conch_tensor_verdict(tensor) == CONCH_DIFFERENT && !tensor->beyond;
  }
  for (size_t i = 0; trigger && i < trigger->path_count; i++) {
    lone_paths += trigger->paths[i].counted && !conch_path_on_both_sides(&trigger->paths[i]);
  }
  if (trigger && trigger->events_changed && begin_reason(out, &reasons)) {
    conch_bytes_printf(out, "the trigger decided otherwise in %s of %s events",
                       conch_count_show(trigger->events_changed).text,
                       conch_count_show(trigger->events).text);
  }
  if (lone_paths && begin_reason(out, &reasons)) conch_bytes_append_string(out, "the menus differ");
  if (beyond && begin_reason(out, &reasons)) {
    conch_bytes_printf(out, "%s of %s values differ%s", conch_count_show(beyond).text,
                       conch_count_show(compared).text, beyond == 1 ? "s" : "");
  }
  if (unlike && begin_reason(out, &reasons)) {
    conch_bytes_printf(out, "%s %s in type or shape, or on one side only",
                       conch_count_show(unlike).text,
                       unlike == 1 ? "tensor is unlike" : "tensors are unlike");
  }
  add_matches(out, &comparison->entries, &reasons);
  for (size_t i = 0; i < comparison->collection_count; i++) {
    add_matches(out, &comparison->collections[i], &reasons);
  }
}

void conch_append_headline(conch_bytes *out, const conch_comparison *comparison) {
  int64_t compared = 0, differing = 0;
  for (size_t i = 0; i < comparison->tensor_count; i++) {
    compared += comparison->tensors[i].compared;
    differing += comparison->tensors[i].differing;
  }
  conch_verdict verdict = conch_comparison_verdict(comparison);
  if (verdict == CONCH_DIFFERENT) {
    conch_bytes_append_string(out, "Different");
    add_reasons(out, comparison, compared);
  } else if (differing) {
    conch_bytes_printf(out, "Equal within the tolerances: %s of %s values differ%s",
                       conch_count_show(differing).text, conch_count_show(compared).text,
                       differing == 1 ? "s" : "");
  } else {
    conch_bytes_printf(out, "%s: no difference in %s value%s",
                       verdict == CONCH_IDENTICAL ? "Identical" : "Equal but for order or types",
                       conch_count_show(compared).text, compared == 1 ? "" : "s");
  }
  conch_bytes_append_char(out, '.');
}
