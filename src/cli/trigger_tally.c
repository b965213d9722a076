#include "cli/trigger_tally.h"

#include <inttypes.h>
#include <pthread.h>

#include "codec/json_reader.h"
#include "device/device.h"
#include "model/trigger_terms.h"

enum { HIDDEN_OUTPUTS = 2, WIDEST_NAME = 60 };

typedef struct path {
  conch_text name;
  uint64_t passed, exceptions;
} path;

typedef struct module {
  conch_text label, type, json;
  uint64_t runs;
  double seconds;
  unsigned places;  // a bit for each
} module;

struct conch_trigger_tally {
  conch_wanted_output *wanted;
  size_t written, results;  // how many outputs are, and which holds the decisions
  conch_parameter accepted_only;
  conch_text paths_json, modifiers_json, hash_json;

  pthread_mutex_t mutex;
  uint64_t events, accepted;
  path *paths;
  module *modules;
  size_t path_count, module_count, offloaded;
};

static conch_text take_value(conch_json_reader *json) {
  conch_json_peek(json);
  const char *start = json->at;
  conch_json_skip(json);
  return (conch_text){start, (size_t)(json->at - start)};
}

static conch_status read_modules(conch_json_reader *json, conch_trigger_tally *tally) {
  conch_json_enter_array(json);
  while (conch_json_next_item(json)) {
    tally->modules =
        conch_arena_extend(json->arena, tally->modules, tally->module_count, sizeof(module));
    if (!tally->modules) return conch_out_of_memory();
    module *added = &tally->modules[tally->module_count++];
    conch_json_reader ahead = *json;
    added->json = take_value(&ahead);
    conch_json_enter_object(json);
    for (conch_text key; conch_json_next_member(json, &key);) {
      conch_text *text = conch_text_is(key, "label")  ? &added->label
                         : conch_text_is(key, "type") ? &added->type
                                                      : NULL;
      if (text) {
        conch_json_read_string(json, text);
      } else {
        tally->offloaded +=
            conch_text_is(take_value(json), "true") && conch_text_is(key, "offloaded");
      }
    }
  }
  return CONCH_OK;
}

static conch_status read_menu(conch_text names, conch_text description, conch_arena *arena,
                              conch_trigger_tally *tally) {
  while (names.size) {
    tally->paths = conch_arena_extend(arena, tally->paths, tally->path_count, sizeof(path));
    if (!tally->paths) return conch_out_of_memory();
    tally->paths[tally->path_count++].name = conch_text_cut(&names, ',');
  }
  conch_json_reader json = conch_json_read(description, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    if (conch_text_is(key, "modules")) {
      CONCH_TRY(read_modules(&json, tally));
      continue;
    }
    conch_text value = take_value(&json);
    if (conch_text_is(key, "paths")) tally->paths_json = value;
    if (conch_text_is(key, "modifiers")) tally->modifiers_json = value;
    if (conch_text_is(key, "hash")) tally->hash_json = value;
  }
  CONCH_TRY(conch_json_finish(&json));
  return tally->paths_json.size && tally->modifiers_json.size && tally->hash_json.size
             ? CONCH_OK
             : conch_invalid("it lacks paths, modifiers or hash");
}

conch_status conch_trigger_tally_create(const conch_model_config *config,
                                        const conch_tensor_spec *outputs, size_t output_count,
                                        bool accepted_only, conch_arena *arena,
                                        conch_trigger_tally **out_tally) {
  conch_text names, description;
  *out_tally = NULL;
  if (!conch_config_get_menu(config, CONCH_TRIGGER_PATHS, &names) ||
      !conch_config_get_menu(config, CONCH_TRIGGER_DESCRIPTION, &description)) {
    return accepted_only ? conch_invalid("--accepted-only needs a trigger") : CONCH_OK;
  }
  conch_trigger_tally *tally = CONCH_ARENA_NEW(arena, conch_trigger_tally, 1);
  conch_wanted_output *wanted =
      CONCH_ARENA_NEW(arena, conch_wanted_output, output_count + HIDDEN_OUTPUTS);
  if (!tally || !wanted) return conch_out_of_memory();
  *tally = (conch_trigger_tally){
      wanted,
      output_count,
      output_count,
      {CONCH_TEXT(CONCH_ACCEPTED_ONLY), CONCH_PARAMETER_BOOL, .boolean = accepted_only},
      .mutex = PTHREAD_MUTEX_INITIALIZER};
  for (size_t i = 0; i < output_count; i++) {
    wanted[i].name = outputs[i].name;
    if (conch_text_is(outputs[i].name, CONCH_TRIGGER_RESULTS)) tally->results = i;
  }
  if (tally->results == output_count)
    return conch_invalid("a trigger's default outputs must include " CONCH_TRIGGER_RESULTS);
  wanted[output_count].name = CONCH_TEXT(CONCH_MODULE_PLACES);
  wanted[output_count + 1].name = CONCH_TEXT(CONCH_MODULE_SECONDS);
  *out_tally = tally;
  return conch_status_wrap(read_menu(names, description, arena, tally),
                           "parameter '" CONCH_TRIGGER_DESCRIPTION "'");
}

void conch_trigger_tally_prepare(conch_trigger_tally *tally, conch_request *request) {
  request->outputs = tally->wanted;
  request->output_count = tally->written + HIDDEN_OUTPUTS;
  request->parameters = &tally->accepted_only;
  request->parameter_count = 1;
}

static void add_event(conch_trigger_tally *tally, const uint16_t *results, const uint8_t *places,
                      const float *seconds) {
  tally->events++;
  tally->accepted += conch_trigger_accepts(results, tally->path_count);
  for (size_t i = 0; i < tally->path_count; i++) {
    tally->paths[i].passed += conch_path_state_of(results[i]) == CONCH_PATH_PASSED;
    tally->paths[i].exceptions += conch_path_state_of(results[i]) == CONCH_PATH_EXCEPTION;
  }
  for (size_t i = 0; i < tally->module_count; i++) {
    if (!places[i]) continue;
    tally->modules[i].runs++;
    tally->modules[i].seconds += seconds[i];
    tally->modules[i].places |= 1u << CONCH_MIN(places[i], CONCH_PLACE_REMOTE);
  }
}

static conch_status keep_accepted(const conch_trigger_tally *tally, const uint16_t *results,
                                  size_t events, conch_arena *arena, conch_column *output) {
  conch_column *slices = CONCH_ARENA_NEW(arena, conch_column, events + 1), kept;
  const conch_column **parts = CONCH_ARENA_NEW(arena, const conch_column *, events + 1);
  if (!slices || !parts) return conch_out_of_memory();
  size_t count = 0;
  for (size_t event = 0; event < events; event++) {
    if (!conch_trigger_accepts(results + event * tally->path_count, tally->path_count)) continue;
    parts[count] = &slices[count];
    CONCH_TRY(conch_column_slice(output, (int64_t)event, 1, arena, &slices[count++]));
  }
  if (!count) return conch_column_slice(output, 0, 0, arena, output);
  CONCH_TRY(conch_column_join(parts, count, arena, &kept));
  conch_buffer_release(output->buffer);
  *output = kept;
  return CONCH_OK;
}

conch_status conch_trigger_tally_add(conch_trigger_tally *tally, conch_response *response) {
  if (response->output_count != tally->written + HIDDEN_OUTPUTS)
    return conch_invalid("the trigger left out an output");
  conch_column *places = &response->outputs[tally->written], *seconds = places + 1;
  const conch_column *decisions = &response->outputs[tally->results];
  size_t events = (size_t)conch_column_entries(decisions), paths = tally->path_count,
         modules = tally->module_count;
  if (decisions->size != events * paths * sizeof(uint16_t) || places->size != events * modules ||
      seconds->size != places->size * sizeof(float)) {
    return conch_invalid("the trigger's results do not fit the menu that it described");
  }
  const uint16_t *results = conch_arena_copy(&response->arena, decisions->data, decisions->size);
  if (!results) return conch_out_of_memory();
  pthread_mutex_lock(&tally->mutex);
  for (size_t i = 0; i < events; i++)
    add_event(tally, results + i * paths, (uint8_t *)places->data + i * modules,
              (float *)seconds->data + i * modules);
  pthread_mutex_unlock(&tally->mutex);
  while (response->output_count > tally->written)
    conch_buffer_release(response->outputs[--response->output_count].buffer);
  for (size_t i = 0; tally->accepted_only.boolean && i < tally->written; i++)
    CONCH_TRY(keep_accepted(tally, results, events, &response->arena, &response->outputs[i]));
  return CONCH_OK;
}

static unsigned all_places(const conch_trigger_tally *tally) {
  unsigned places = 0;
  for (size_t i = 0; i < tally->module_count; i++) places |= tally->modules[i].places;
  return places;
}

size_t conch_trigger_tally_count_offloaded(const conch_trigger_tally *tally) {
  return tally->offloaded;
}

bool conch_trigger_tally_used_device(const conch_trigger_tally *tally) {
  return all_places(tally) >> CONCH_PLACE_CPU &
         (1u << CONCH_DEVICE_OPENCL | 1u << CONCH_DEVICE_CUDA);
}

static void list_places(unsigned places, conch_bytes *out) {
  for (int place = 0; place < CONCH_PLACES; place++) {
    if (places >> place & 1)
      conch_bytes_printf(out, "%s%s", conch_place_names[place], places >> place > 1 ? "," : "");
  }
}

void conch_trigger_tally_list_places(const conch_trigger_tally *tally, conch_bytes *out) {
  list_places(all_places(tally), out);
}

static void write_module(const module *each, conch_json_writer *json) {
  conch_arena arena = {0};
  conch_json_reader described = conch_json_read(each->json, &arena);
  conch_json_enter_object(&described);
  conch_json_begin_object(json);
  for (conch_text key; conch_json_next_member(&described, &key);) {
    conch_json_key_text(json, key);
    conch_json_write_raw(json, take_value(&described));
  }
  conch_arena_clear(&arena);
  conch_json_key(json, "runs");
  conch_json_write_uint64(json, each->runs);
  conch_json_key(json, "seconds");
  conch_json_write_float(json, (float)each->seconds);
  conch_json_key(json, "devices");
  conch_json_begin_array(json);
  for (int place = 0; place < CONCH_PLACES; place++) {
    if (each->places >> place & 1) conch_json_write_string(json, conch_place_names[place]);
  }
  conch_json_end_array(json);
  conch_json_end_object(json);
}

void conch_trigger_tally_write_json(const conch_trigger_tally *tally, conch_json_writer *json) {
  conch_json_key(json, "menu_hash");
  conch_json_write_raw(json, tally->hash_json);
  conch_json_key(json, "trigger");
  conch_json_begin_object(json);
  conch_json_key(json, "modifiers");
  conch_json_write_raw(json, tally->modifiers_json);
  conch_json_key(json, "events");
  conch_json_write_uint64(json, tally->events);
  conch_json_key(json, "accepted");
  conch_json_write_uint64(json, tally->accepted);
  conch_json_key(json, "paths");
  conch_json_write_raw(json, tally->paths_json);
  conch_json_key(json, "modules");
  conch_json_begin_array(json);
  for (size_t i = 0; i < tally->module_count; i++) write_module(&tally->modules[i], json);
  conch_json_end_array(json);
  conch_json_end_object(json);
}

// A server's names are not to be trusted with a terminal.
static void write_name(conch_text name, size_t width, conch_bytes *out) {
  for (size_t i = 0; i < CONCH_MAX(name.size, width); i++) {
    char c = i < name.size ? name.data[i] : ' ';
    conch_bytes_append_char(out, c >= ' ' && c < 0x7f ? c : '?');
  }
}

void conch_trigger_tally_summarise(const conch_trigger_tally *tally, conch_bytes *out) {
  size_t width = strlen("Module");
  for (size_t i = 0; i < tally->path_count; i++)
    width = CONCH_MAX(width, tally->paths[i].name.size);
  for (size_t i = 0; i < tally->module_count; i++)
    width = CONCH_MAX(width, tally->modules[i].label.size);
  width = CONCH_MIN(width, WIDEST_NAME);
  conch_bytes_printf(out, "%-*s  %9s  %10s\n", (int)width, "Path", "Accepted", "Exceptions");
  for (const path *each = tally->paths; each < tally->paths + tally->path_count; each++) {
    write_name(each->name, width, out);
    conch_bytes_printf(out, "  %9" PRIu64 "  %10" PRIu64 "\n", each->passed, each->exceptions);
  }
  conch_bytes_printf(out, "\n%-*s  %9s  %10s  %-8s  Device\n", (int)width, "Module", "Runs",
                     "Time (ms)", "Type");
  for (const module *each = tally->modules; each < tally->modules + tally->module_count; each++) {
    uint64_t hundredths =
        each->seconds > 0 && each->seconds < 1e12 ? (uint64_t)(each->seconds * 1e5 + 0.5) : 0;
    write_name(each->label, width, out);
    conch_bytes_printf(out, "  %9" PRIu64 "  %7" PRIu64 ".%02d  ", each->runs, hundredths / 100,
                       (int)(hundredths % 100));
    write_name(each->type, strlen("producer  "), out);
    list_places(each->places, out);
    conch_bytes_append_string(out, each->places ? "\n" : "-\n");
  }
  conch_bytes_printf(out, "\nAccepted %" PRIu64 " of %" PRIu64 " events\n", tally->accepted,
                     tally->events);
}
