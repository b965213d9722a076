#include "codec/json_writer.h"
#include "compare/render.h"
#include "compare/trigger.h"
#include "compare/words.h"

enum { FORMAT_VERSION = 1 };

static const char *const side_keys[] = {"a", "b"};

// Null if there is none.
static void put_text(conch_json_writer *json, const char *key, conch_text text) {
  conch_json_key(json, key);
  text.data ? conch_json_write_text(json, text) : conch_json_write_null(json);
}

static void put_string(conch_json_writer *json, const char *key, const char *string) {
  put_text(json, key, conch_text_of(string));
}

static void begin_list(conch_json_writer *json, const char *key) {
  conch_json_key(json, key);
  conch_json_begin_array(json);
}

static void begin_record(conch_json_writer *json, const char *key) {
  conch_json_key(json, key);
  conch_json_begin_object(json);
}

static void put_place(conch_json_writer *json, const conch_result_place *place) {
  if (place->entries[CONCH_A] >= 0) conch_json_put_int64(json, "entry_a", place->entries[CONCH_A]);
  if (place->entries[CONCH_B] >= 0) conch_json_put_int64(json, "entry_b", place->entries[CONCH_B]);
  if (place->event) put_string(json, "event", place->event);
  if (place->id) {
    conch_json_key(json, "id");
    conch_json_write_raw(json, conch_text_of(place->id));
  }
  if (place->rank) {
    conch_json_key(json, "index");
    conch_json_write_int64s(json, place->index, place->rank);
  }
}

static void put_examples(conch_json_writer *json, const char *key, const conch_examples *examples) {
  begin_list(json, key);
  for (size_t i = 0; i < examples->count; i++) {
    const conch_example *example = &examples->items[i];
    conch_json_begin_object(json);
    put_place(json, &example->place);
    for (int side = 0; side < CONCH_SIDES; side++) {
      if (example->values[side].data) put_text(json, side_keys[side], example->values[side]);
      if (example->bits[side]) put_string(json, side ? "bits_b" : "bits_a", example->bits[side]);
    }
    conch_json_end_object(json);
  }
  conch_json_end_array(json);
}

static void write_matches(conch_json_writer *json, const conch_matches *matches) {
  conch_json_begin_object(json);
  if (matches->name.size) put_text(json, "name", matches->name);
  put_string(json, "verdict", conch_verdict_name(conch_matches_verdict(matches)));
  put_string(json, "matched_by", conch_match_name(matches->by));
  conch_json_put_int64(json, "matched", matches->matched);
  conch_json_put_int64(json, "missing", matches->unmatched[CONCH_A]);
  conch_json_put_int64(json, "extra", matches->unmatched[CONCH_B]);
  conch_json_put_int64(json, "reordered", matches->reordered);
  put_examples(json, "first_missing", &matches->first_unmatched[CONCH_A]);
  put_examples(json, "first_extra", &matches->first_unmatched[CONCH_B]);
  conch_json_end_object(json);
}

static void write_tensor(conch_json_writer *json, const conch_tensor_findings *tensor) {
  conch_json_begin_object(json);
  put_text(json, "name", tensor->name);
  put_string(json, "verdict", conch_verdict_name(conch_tensor_verdict(tensor)));
  for (int side = 0; side < CONCH_SIDES; side++) {
    conch_dtype type = tensor->types[side];
    put_string(json, side ? "type_b" : "type_a", type ? conch_dtype_name(type) : NULL);
  }
  conch_json_put_int64(json, "compared", tensor->compared);
  conch_json_put_int64(json, "differing", tensor->differing);
  conch_json_put_int64(json, "beyond_tolerance", tensor->beyond);
  conch_json_put_int64(json, "not_finite", tensor->not_finite);
  conch_json_put_int64(json, "entries_of_other_shape", tensor->misshapen);
  conch_json_put_double(json, "max_absolute", tensor->largest_absolute);
  conch_json_put_double(json, "max_relative", tensor->largest_relative);
  conch_json_key(json, "max_ulp");
  conch_json_write_uint64(json, tensor->largest_ulp);
  put_examples(json, "first", &tensor->first);
  conch_json_end_object(json);
}

static void write_changed_event(conch_json_writer *json, const conch_changed_event *event) {
  conch_json_begin_object(json);
  put_place(json, &event->place);
  put_string(json, "change", conch_path_change_name(event->change));
  for (int side = 0; side < CONCH_SIDES; side++) {
    const conch_decision *decision = &event->decisions[side];
    begin_record(json, side_keys[side]);
    put_string(json, "state", decision->state);
    conch_json_put_int64(json, "index", (int64_t)decision->index);
    put_text(json, "label", decision->module ? decision->module->label : (conch_text){0});
    put_text(json, "type", decision->module ? decision->module->type : (conch_text){0});
    conch_json_end_object(json);
  }
  conch_json_end_object(json);
}

static void write_path(conch_json_writer *json, const conch_path_findings *path) {
  conch_json_begin_object(json);
  put_text(json, "name", path->name);
  put_string(json, "verdict", conch_verdict_name(conch_path_verdict(path)));
  for (int side = 0; side < CONCH_SIDES; side++) {
    conch_json_key(json, side ? "accepted_b" : "accepted_a");
    path->columns[side] == CONCH_NO_TENSOR ? conch_json_write_null(json)
                                           : conch_json_write_int64(json, path->accepted[side]);
  }
  for (int change = 0; change < CONCH_PATH_CHANGES; change++) {
    conch_json_put_int64(json, conch_path_change_name(change), path->changes[change]);
  }
  begin_list(json, "events");
  for (size_t i = 0; i < path->event_count; i++) write_changed_event(json, &path->events[i]);
  conch_json_end_array(json);
  conch_json_end_object(json);
}

static void put_trigger(conch_json_writer *json, const conch_trigger_findings *trigger) {
  begin_record(json, "trigger");
  conch_json_put_int64(json, "events", trigger->events);
  conch_json_put_int64(json, "events_changed", trigger->events_changed);
  begin_list(json, "paths");
  for (size_t i = 0; i < trigger->path_count; i++) write_path(json, &trigger->paths[i]);
  conch_json_end_array(json);
  conch_json_end_object(json);
}

static void put_origin(conch_json_writer *json, const char *key,
                       const conch_result_origin *origin) {
  begin_record(json, key);
  put_string(json, "file", origin->name);
  conch_json_key(json, "meta");
  origin->meta.size ? conch_json_write_raw(json, origin->meta) : conch_json_write_null(json);
  conch_json_end_object(json);
}

conch_status conch_render_json(const conch_comparison *comparison, conch_bytes *out) {
  conch_json_writer writer = {.out = out}, *json = &writer;
  conch_verdict verdict = conch_comparison_verdict(comparison);
  conch_json_begin_object(json);
  conch_json_put_int64(json, "format_version", FORMAT_VERSION);
  conch_json_key(json, "equal");
  conch_json_write_bool(json, verdict != CONCH_DIFFERENT);
  put_string(json, "verdict", conch_verdict_name(verdict));
  for (int side = 0; side < CONCH_SIDES; side++) {
    put_origin(json, side_keys[side], &comparison->origins[side]);
  }
  begin_list(json, "warnings");
  for (size_t i = 0; i < comparison->warning_count; i++) {
    conch_json_write_string(json, comparison->warnings[i]);
  }
  conch_json_end_array(json);
  conch_json_key(json, "entries");
  write_matches(json, &comparison->entries);
  begin_list(json, "collections");
  for (size_t i = 0; i < comparison->collection_count; i++) {
    write_matches(json, &comparison->collections[i]);
  }
  conch_json_end_array(json);
  begin_list(json, "tensors");
  for (size_t i = 0; i < comparison->tensor_count; i++) write_tensor(json, &comparison->tensors[i]);
  conch_json_end_array(json);
  if (comparison->trigger) put_trigger(json, comparison->trigger);
  conch_json_end_object(json);
  conch_bytes_append_char(out, '\n');
  return conch_bytes_status(out);
}
