#include "cli/event_choice.h"

#include <inttypes.h>

#include "codec/number.h"

enum { LABELS = 3 };
static const char *const label_names[LABELS] = {"Event_run", "Event_lumi", "Event_number"};

static conch_status parse_events(void *context, const char *value) {
  conch_event_choice *choice = context;
  conch_text list = conch_text_of(value);
  do {
    choice->events = conch_arena_extend(choice->arena, choice->events, choice->event_count,
                                        sizeof(conch_chosen_event));
    if (!choice->events) return conch_out_of_memory();
    uint64_t *label = choice->events[choice->event_count++].label;
    conch_text whole = conch_text_trim(conch_text_cut(&list, ',')), rest = whole;
    for (int i = 0; i < LABELS; i++) {
      if (!conch_parse_uint64(i + 1 < LABELS ? conch_text_cut(&rest, ':') : rest, &label[i]))
        return conch_invalid("'%.*s' is not RUN:LUMI:NUMBER", CONCH_SHOW(whole));
    }
  } while (list.size);
  return CONCH_OK;
}

void conch_event_choice_init(conch_event_choice *choice, conch_arena *arena) {
  *choice = (conch_event_choice){
      .flags = {{"max-events", "N", "Read only the first N events, or rows.",
                 .integer = &choice->most, .least = 1, .most = INT64_MAX},
                {"event", "RUN:LUMI:NUMBER", "Run only this event. Repeatable.",
                 .parse = parse_events, .context = choice}},
      .arena = arena};
}

// NULL if the batch lacks it.
static const uint64_t *find_label(const conch_file_batch *batch, const char *name) {
  for (size_t i = 0; i < batch->column_count; i++) {
    const conch_column *column = &batch->columns[i];
    if (conch_text_is(column->name, name) && column->type == CONCH_TYPE_UINT64 &&
        column->size >= (size_t)batch->entries * sizeof(uint64_t)) {
      return column->data;
    }
  }
  return NULL;
}

static bool is_chosen(const conch_event_choice *choice, const uint64_t *const *labels,
                      int64_t entry) {
  uint64_t label[LABELS] = {labels[0][entry], labels[1][entry], labels[2][entry]};
  bool chosen = false;
  for (size_t i = 0; i < choice->event_count; i++) {
    if (memcmp(choice->events[i].label, label, sizeof(label)) != 0) continue;
    atomic_store(&choice->events[i].seen, true);
    chosen = true;
  }
  return chosen;
}

conch_status conch_event_choice_next(const conch_event_choice *choice,
                                     const conch_file_batch *batch, int64_t *first,
                                     int64_t *out_count) {
  *out_count = batch->entries - *first;
  if (!choice->event_count || !*out_count) return CONCH_OK;
  const uint64_t *labels[LABELS];
  for (int i = 0; i < LABELS; i++) {
    if (!(labels[i] = find_label(batch, label_names[i])))
      return conch_invalid("--event: the input has no %s, or the model takes none", label_names[i]);
  }
  while (*first < batch->entries && !is_chosen(choice, labels, *first)) ++*first;
  int64_t end = *first;
  while (end < batch->entries && is_chosen(choice, labels, end)) end++;
  *out_count = end - *first;
  return CONCH_OK;
}

conch_status conch_event_choice_check(const conch_event_choice *choice) {
  for (size_t i = 0; i < choice->event_count; i++) {
    const uint64_t *label = choice->events[i].label;
    if (atomic_load(&choice->events[i].seen)) continue;
    return conch_fail(CONCH_NOT_FOUND,
                      "--event: there is no event %" PRIu64 ":%" PRIu64 ":%" PRIu64 " in %s",
                      label[0], label[1], label[2],
                      choice->most ? "those that --max-events lets through" : "the input");
  }
  return CONCH_OK;
}
