#include "backends/trigger/describe.h"

#include "base/hash.h"
#include "codec/json_writer.h"

static void write_module_name(const conch_definition *module, conch_json_writer *json) {
  const conch_statement *statement = module->statement;
  conch_bytes label = {0};
  conch_bytes_append_text(&label, statement->name);
  if (statement->keyword == CONCH_KEY_PRESCALE) conch_bytes_append_string(&label, ".prescale");
  conch_json_key(json, "label");
  conch_json_write_text(json, conch_bytes_text(&label));
  json->out->failed |= label.failed;
  conch_bytes_clear(&label);
  conch_json_key(json, "type");
  conch_json_write_string(json, conch_keyword_names[statement->keyword]);
}

static void write_path(const conch_definition *path, conch_json_writer *json) {
  conch_json_begin_object(json);
  conch_json_key(json, "name");
  conch_json_write_text(json, path->statement->name);
  conch_json_key(json, "modules");
  conch_json_begin_array(json);
  for (size_t i = 0; i < path->step_count; i++) {
    conch_json_begin_object(json);
    write_module_name(path->steps[i].module, json);
    conch_json_end_object(json);
  }
  conch_json_end_array(json);
  conch_json_end_object(json);
}

static void write_module(const conch_definition *module, conch_json_writer *json) {
  conch_json_begin_object(json);
  write_module_name(module, json);
  if (module->producer) {
    const conch_origin *origin = module->producer->model->origin;
    conch_json_key(json, "model");
    conch_json_write_text(json, origin->model);
    conch_json_key(json, "offloaded");
    conch_json_write_bool(json, module->producer->offloaded);
    if (!module->producer->remote) {
      conch_json_key(json, "version");
      conch_json_write_int64(json, origin->version);
      conch_json_key(json, "hash");
      conch_json_write_string(json, origin->hash);
    }
  }
  conch_json_end_object(json);
}

static void append_words(const conch_statement *statement, conch_bytes *out) {
  conch_bytes_printf(out, "\n%s", conch_keyword_names[statement->keyword]);
  for (const conch_token *token = statement->words.at; token < statement->words.end; token++) {
    conch_bytes_append_char(out, ' ');
    conch_bytes_append_text(out, token->text);
  }
}

// Of all that decides the results: the statements and the producers' files, but not the devices.
static void write_hash(const conch_menu *menu, conch_json_writer *json) {
  conch_bytes text = {0};
  for (const conch_statement *each = menu->script; each; each = each->next) {
    append_words(each, &text);
    for (const conch_statement *clause = each->first_inside; clause; clause = clause->next) {
      if (clause->keyword != CONCH_KEY_OFFLOAD) append_words(clause, &text);
    }
  }
  for (size_t i = 0; i < menu->producer_count; i++)
    conch_bytes_append_string(&text, menu->producers[i]->producer->model->origin->hash);
  conch_json_write_string(json, conch_hash_text(conch_bytes_text(&text)).hex);
  json->out->failed |= text.failed;
  conch_bytes_clear(&text);
}

static void write_json(const conch_menu *menu, const conch_modifier *modifiers,
                       size_t modifier_count, conch_bytes *out) {
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_key(&json, "format_version");
  conch_json_write_int64(&json, CONCH_MENU_FORMAT_VERSION);
  conch_json_key(&json, "hash");
  write_hash(menu, &json);
  conch_json_key(&json, "modifiers");
  conch_json_begin_array(&json);
  for (size_t i = 0; i < modifier_count; i++) conch_json_write_text(&json, modifiers[i].name);
  conch_json_end_array(&json);
  conch_json_key(&json, "paths");
  conch_json_begin_array(&json);
  for (size_t i = 0; i < menu->path_count; i++) write_path(menu->paths[i], &json);
  conch_json_end_array(&json);
  conch_json_key(&json, "modules");
  conch_json_begin_array(&json);
  for (size_t i = 0; i < menu->module_count; i++) write_module(menu->modules[i], &json);
  conch_json_end_array(&json);
  conch_json_end_object(&json);
}

static void write_menu(const conch_menu *menu, conch_bytes *out) {
  static const char *const remarks[] = {"runs on cpu", "runs on opencl", "runs on cuda"};
  conch_bytes_printf(out, "menu format %d\n", CONCH_MENU_FORMAT_VERSION);
  conch_keyword last = CONCH_KEYWORDS;
  size_t producers = 0;
  for (const conch_statement *each = menu->script; each; last = each->keyword, each = each->next) {
    const conch_producer *producer =
        each->keyword == CONCH_KEY_PRODUCER ? menu->producers[producers++]->producer : NULL;
    if (each->keyword != last) conch_bytes_append_char(out, '\n');
    conch_statement_print(
        each, producer && !producer->remote ? remarks[producer->model->device.kind] : NULL, out);
  }
  conch_bytes_printf(out, "\n# " CONCH_STATUS_PATH " %s\n", menu->on_device ? "passes" : "fails");
}

conch_status conch_menu_describe(const conch_menu *menu, const conch_modifier *modifiers,
                                 size_t modifier_count, conch_model_config *config) {
  static const char *const keys[] = {CONCH_TRIGGER_PATHS, CONCH_TRIGGER_MENU,
                                     CONCH_TRIGGER_DESCRIPTION};
  conch_bytes texts[3] = {0};
  for (size_t i = 0; i < menu->path_count; i++)
    conch_bytes_printf(&texts[0], "%s%s", i ? "," : "", menu->paths[i]->statement->name.data);
  write_menu(menu, &texts[1]);
  write_json(menu, modifiers, modifier_count, &texts[2]);
  conch_status status = CONCH_OK;
  for (size_t i = 0; i < CONCH_COUNT_OF(keys); i++) {
    if (!status) status = conch_bytes_status(&texts[i]);
    if (!status)
      status = conch_config_set_parameter(config, menu->arena, conch_text_of(keys[i]),
                                          conch_bytes_text(&texts[i]));
    conch_bytes_clear(&texts[i]);
  }
  return status;
}
