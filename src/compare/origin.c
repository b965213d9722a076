#include "compare/origin.h"

#include <sys/stat.h>

#include "base/bytes.h"
#include "codec/json_reader.h"

enum { MOST_FACTS = 64, LONGEST_FACT = 512, MOST_MODULES = 1 << 14 };

conch_text conch_origin_fact(const conch_result_origin *origin, conch_text key) {
  for (size_t i = 0; i < origin->fact_count; i++) {
    if (conch_text_equal(origin->facts[i].key, key)) return origin->facts[i].value;
  }
  return (conch_text){0};
}

static bool is_worth_showing(conch_json_reader *json, conch_text key) {
  return conch_json_peek(json) != CONCH_JSON_NULL && !conch_text_is(key, "format_version");
}

// A list or object becomes "a, b" or "key=value, other=(a, b)".
static void flatten(conch_json_reader *json, bool nested, conch_bytes *out) {
  conch_json_kind kind = conch_json_peek(json);
  bool object = kind == CONCH_JSON_OBJECT;
  conch_text text = {0};
  if (!object && kind != CONCH_JSON_ARRAY) {
    kind == CONCH_JSON_STRING ? conch_json_read_string(json, &text)
                              : conch_json_read_raw(json, &text);
    conch_bytes_append_text(out, text);
    return;
  }
  object ? conch_json_enter_object(json) : conch_json_enter_array(json);
  if (nested) conch_bytes_append_char(out, '(');
  for (const char *comma = "";
       object ? conch_json_next_member(json, &text) : conch_json_next_item(json);) {
    if (!is_worth_showing(json, text)) {
      conch_json_skip(json);
      continue;
    }
    conch_bytes_printf(out, "%s%.*s%s", comma, CONCH_SHOW(text), object ? "=" : "");
    flatten(json, true, out);
    comma = ", ";
  }
  if (nested) conch_bytes_append_char(out, ')');
}

static conch_status read_flattened(conch_json_reader *json, conch_text *out_text) {
  conch_bytes flat = {0};
  flatten(json, false, &flat);
  *out_text = conch_arena_copy_text(json->arena, conch_bytes_text(&flat));
  out_text->size = CONCH_MIN(out_text->size, (size_t)LONGEST_FACT);
  bool failed = flat.failed || !out_text->data;
  conch_bytes_clear(&flat);
  return failed ? conch_out_of_memory() : CONCH_OK;
}

static conch_status read_fact(conch_json_reader *json, conch_text key,
                              conch_result_origin *origin) {
  conch_text value;
  bool shown = is_worth_showing(json, key);
  CONCH_TRY(read_flattened(json, &value));
  if (shown && value.size && origin->fact_count < MOST_FACTS) {
    origin->facts[origin->fact_count++] = (conch_fact){key, value};
  }
  return CONCH_OK;
}

static conch_status read_module(conch_json_reader *json, conch_menu_module *module) {
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (conch_text_is(key, "label")) {
      conch_json_read_string(json, &module->label);
    } else if (conch_text_is(key, "type")) {
      conch_json_read_string(json, &module->type);
    } else if (conch_text_is(key, "runs")) {
      conch_json_read_int64(json, &module->runs);
    } else if (conch_text_is(key, "seconds")) {
      conch_json_read_double(json, &module->seconds);
      if (!(module->seconds >= 0 && module->seconds < 1e15)) module->seconds = 0;
    } else if (conch_text_is(key, "devices")) {
      CONCH_TRY(read_flattened(json, &module->devices));
    } else {
      conch_json_skip(json);
    }
  }
  return CONCH_OK;
}

static conch_status read_modules(conch_json_reader *json, conch_menu_module **modules,
                                 size_t *count) {
  for (conch_json_enter_array(json); conch_json_next_item(json);) {
    if (*count == MOST_MODULES) conch_json_reject(json, "expected at most 16,384 modules");
    *modules = conch_arena_extend(json->arena, *modules, *count, sizeof(**modules));
    if (!*modules) return conch_out_of_memory();
    CONCH_TRY(read_module(json, &(*modules)[(*count)++]));
  }
  return CONCH_OK;
}

static conch_status read_paths(conch_json_reader *json, conch_menu *menu) {
  for (conch_json_enter_array(json); conch_json_next_item(json);) {
    menu->paths =
        conch_arena_extend(json->arena, menu->paths, menu->path_count, sizeof(*menu->paths));
    if (!menu->paths) return conch_out_of_memory();
    conch_menu_path *path = &menu->paths[menu->path_count++];
    conch_json_enter_object(json);
    for (conch_text key; conch_json_next_member(json, &key);) {
      if (conch_text_is(key, "name")) {
        conch_json_read_string(json, &path->name);
      } else if (conch_text_is(key, "modules")) {
        CONCH_TRY(read_modules(json, &path->modules, &path->module_count));
      } else {
        conch_json_skip(json);
      }
    }
  }
  return CONCH_OK;
}

static conch_status read_trigger(conch_json_reader *json, conch_result_origin *origin) {
  conch_menu *menu = origin->menu = CONCH_ARENA_NEW(json->arena, conch_menu, 1);
  if (!menu) return conch_out_of_memory();
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    CONCH_TRY(conch_text_is(key, "paths") ? read_paths(json, menu)
              : conch_text_is(key, "modules")
                  ? read_modules(json, &menu->modules, &menu->module_count)
                  : read_fact(json, key, origin));
  }
  return CONCH_OK;
}

conch_status conch_origin_read(conch_comparison *comparison, int side, conch_text meta) {
  conch_result_origin *origin = &comparison->origins[side];
  conch_arena *arena = &comparison->arena;
  if (!meta.size) return CONCH_OK;
  origin->meta = conch_arena_copy_text(arena, meta);
  origin->facts = CONCH_ARENA_NEW(arena, conch_fact, MOST_FACTS);
  if (!origin->meta.data || !origin->facts) return conch_out_of_memory();
  conch_json_reader json = conch_json_read(origin->meta, arena);
  conch_json_enter_object(&json);
  for (conch_text key; conch_json_next_member(&json, &key);) {
    bool menu = conch_text_is(key, "trigger") && conch_json_peek(&json) == CONCH_JSON_OBJECT;
    CONCH_TRY(menu ? read_trigger(&json, origin) : read_fact(&json, key, origin));
  }
  conch_status problem = conch_json_finish(&json);
  if (!problem || conch_status_code(problem) == CONCH_RESOURCE_EXHAUSTED) return problem;
  *origin = (conch_result_origin){origin->name};
  const char *warning = conch_arena_printf(arena, "%s: '_meta' is not understood: %s", origin->name,
                                           conch_status_message(problem));
  conch_status_free(problem);
  return conch_comparison_warn(comparison, warning);
}

static bool agree_on(const conch_comparison *comparison, const char *key) {
  return conch_text_equal(conch_origin_fact(&comparison->origins[CONCH_A], conch_text_of(key)),
                          conch_origin_fact(&comparison->origins[CONCH_B], conch_text_of(key)));
}

static bool is_one_file(const conch_result_file files[CONCH_SIDES]) {
  struct stat a, b;
  return !fstat(files[CONCH_A].bytes.descriptor, &a) &&
         !fstat(files[CONCH_B].bytes.descriptor, &b) && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

conch_status conch_origins_check(conch_comparison *comparison,
                                 const conch_result_file files[CONCH_SIDES]) {
  const conch_result_origin *a = &comparison->origins[CONCH_A];
  conch_text device = conch_origin_fact(a, CONCH_TEXT("device"));
  if (device.size && conch_origin_fact(a, CONCH_TEXT("hash")).size &&
      agree_on(comparison, "hash") && agree_on(comparison, "device") &&
      agree_on(comparison, "menu_hash") && agree_on(comparison, "settings") &&
      agree_on(comparison, "input")) {
    CONCH_TRY(conch_comparison_warn(
        comparison, conch_arena_printf(&comparison->arena,
                                       "both sides ran on the same device (%.*s) with the same "
                                       "files, so this comparison may prove nothing",
                                       CONCH_SHOW(device))));
  }
  return is_one_file(files) ? conch_comparison_warn(comparison, "A and B are one and the same file")
                            : CONCH_OK;
}
