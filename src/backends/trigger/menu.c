// Definitions may come in any order, so each is resolved when it is first used.
#include "backends/trigger/menu.h"

#include "backends/trigger/expression.h"
#include "backends/trigger/names.h"
#include "backends/trigger/producers.h"
#include "detector/event_layout.h"

#define STATUS_FILTER "statusOnGPU"
enum { WIDEST_INPUT = 1 << 20 };

static conch_status append(conch_menu *menu, conch_definition ***list, size_t *count,
                           conch_definition *definition) {
  *list = conch_arena_extend(menu->arena, *list, *count, sizeof(conch_definition *));
  if (!*list) return conch_out_of_memory();
  (*list)[(*count)++] = definition;
  return CONCH_OK;
}

static conch_status declare(conch_menu *menu, const conch_statement *statement) {
  conch_keyword keyword = statement->keyword;
  conch_definition *definition = CONCH_ARENA_NEW(menu->arena, conch_definition, 1);
  if (!definition) return conch_out_of_memory();
  if ((keyword == CONCH_KEY_VALUE || keyword == CONCH_KEY_FILTER) &&
      conch_expression_reserves(statement->name)) {
    return conch_fail_at(statement->line, "'%s' has a meaning of its own; choose another name",
                         statement->name.data);
  }
  *definition = (conch_definition){statement, menu->definition_count, menu->module_count};
  CONCH_TRY(conch_menu_add_definition(menu, definition));
  CONCH_TRY(append(menu, &menu->definitions, &menu->definition_count, definition));
  if (keyword == CONCH_KEY_PATH) return append(menu, &menu->paths, &menu->path_count, definition);
  if (keyword == CONCH_KEY_PRODUCER) {
    if (menu->producer_count == CONCH_MOST_PRODUCERS)
      return conch_fail_at(statement->line, "a menu has at most %d producers",
                           CONCH_MOST_PRODUCERS);
    definition->producer = CONCH_ARENA_NEW(menu->arena, conch_producer, 1);
    if (!definition->producer) return conch_out_of_memory();
    definition->producer->index = menu->producer_count;
    CONCH_TRY(append(menu, &menu->producers, &menu->producer_count, definition));
  } else if (keyword != CONCH_KEY_FILTER && keyword != CONCH_KEY_PRESCALE) {
    return CONCH_OK;
  }
  return append(menu, &menu->modules, &menu->module_count, definition);
}

// input NAME TYPE [WIDTH] per event
static conch_status declare_input(conch_menu *menu, const conch_statement *statement) {
  conch_phrase body = statement->body;
  conch_event_tensor tensor = {statement->name.data};
  if (!conch_phrase_ended(&body)) tensor.type = conch_dtype_parse(body.at->text);
  if (tensor.type == CONCH_TYPE_INVALID || tensor.type == CONCH_TYPE_BYTES)
    return conch_phrase_refuse(&body, "a type such as FP32 or UINT32");
  body.at++;
  if (conch_phrase_take(&body, "[")) {
    uint64_t width;
    CONCH_TRY(conch_phrase_count(&body, &width));
    CONCH_TRY(conch_phrase_expect(&body, "]"));
    if (!width || width > WIDEST_INPUT)
      return conch_fail_at(statement->line, "a width is from 1 to %d", WIDEST_INPUT);
    tensor.width = (int64_t)width;
  }
  tensor.per_event = conch_phrase_take(&body, "per");
  if (tensor.per_event) CONCH_TRY(conch_phrase_expect(&body, "event"));
  CONCH_TRY(conch_phrase_expect_end(&body));
  return conch_menu_add_product(menu, tensor, NULL, statement->line, &(conch_product *){0});
}

static conch_status add_step(conch_menu *menu, conch_definition *path, conch_definition *module,
                             conch_step_use use, int line) {
  if (path->step_count == CONCH_MOST_PATH_STEPS)
    return conch_fail_at(line, "a path has at most %d modules", CONCH_MOST_PATH_STEPS);
  path->steps = conch_arena_extend(menu->arena, path->steps, path->step_count, sizeof(conch_step));
  if (!path->steps) return conch_out_of_memory();
  path->steps[path->step_count++] = (conch_step){module, use};
  return conch_menu_use(menu, module, line, &path->needs);
}

static conch_status take_step(conch_menu *menu, conch_phrase *body, conch_definition *path) {
  conch_step_use use = conch_phrase_take(body, "not")      ? CONCH_STEP_INVERTED
                       : conch_phrase_take(body, "ignore") ? CONCH_STEP_IGNORED
                                                           : CONCH_STEP_PLAIN;
  conch_text name;
  int line = conch_phrase_line(body);
  CONCH_TRY(conch_phrase_name(body, &name));
  conch_definition *module = conch_menu_find_definition(menu, name);
  if (!module) return conch_menu_refuse_name(menu, line, "filter", (conch_text){0}, name);
  conch_keyword keyword = module->statement->keyword;
  if (keyword == CONCH_KEY_FILTER || (keyword == CONCH_KEY_PRODUCER && use == CONCH_STEP_PLAIN))
    return add_step(menu, path, module, use, line);
  return conch_fail_at(line, "'%.*s' is a %s, not a filter", CONCH_SHOW(name),
                       conch_keyword_names[keyword]);
}

static conch_status resolve_path(conch_menu *menu, conch_phrase *body, conch_definition *path) {
  conch_definition *prescale = conch_menu_find_prescale(menu, path->statement->name);
  if (prescale)
    CONCH_TRY(add_step(menu, path, prescale, CONCH_STEP_PLAIN, prescale->statement->line));
  do {
    CONCH_TRY(take_step(menu, body, path));
  } while (conch_phrase_take(body, ","));
  return conch_phrase_ended(body) || body->at->starts_line ? CONCH_OK
                                                           : conch_phrase_refuse(body, "','");
}

static conch_status resolve_prescale(conch_menu *menu, conch_phrase *body,
                                     conch_definition *prescale) {
  const conch_statement *statement = prescale->statement;
  const conch_definition *path = conch_menu_find_definition(menu, statement->name);
  if (!path || path->statement->keyword != CONCH_KEY_PATH)
    return conch_menu_refuse_name(menu, statement->line, "path", (conch_text){0}, statement->name);
  CONCH_TRY(conch_phrase_count(body, &prescale->factor));
  prescale->seed = conch_name_hash(statement->name);
  if (prescale->factor > 1) {
    conch_menu_find_product(menu, CONCH_TEXT("Event_run"))->tensor.optional = false;
    conch_menu_find_product(menu, CONCH_TEXT("Event_number"))->tensor.optional = false;
  }
  return CONCH_OK;
}

static conch_status resolve_field(conch_menu *menu, conch_phrase *body, conch_definition *field) {
  const conch_statement *statement = field->statement;
  conch_phrase owner = statement->words;
  const conch_definition *selection = conch_menu_find_definition(menu, owner.at->text);
  if (selection && selection->statement->keyword == CONCH_KEY_COLLECTION) {
    return conch_fail_at(
        statement->line,
        "'%s' is a selection; give the field to the collection that it selects from",
        selection->statement->name.data);
  }
  CONCH_TRY(conch_menu_take_collection(menu, &owner, &field->needs, &field->source));
  return conch_expression_parse(menu, body, &field->source, CONCH_ANY_TYPE, &field->needs,
                                &field->expression);
}

static conch_status resolve_body(conch_menu *menu, conch_phrase *body,
                                 conch_definition *definition) {
  conch_keyword keyword = definition->statement->keyword;
  if (keyword == CONCH_KEY_PATH) return resolve_path(menu, body, definition);
  if (keyword == CONCH_KEY_PRESCALE) return resolve_prescale(menu, body, definition);
  if (keyword == CONCH_KEY_FIELD) return resolve_field(menu, body, definition);
  const conch_collection *scope = NULL;
  if (keyword == CONCH_KEY_COLLECTION) {
    scope = &definition->source;
    CONCH_TRY(conch_menu_take_collection(menu, body, &definition->needs, &definition->source));
    CONCH_TRY(conch_phrase_expect(body, "where"));
  }
  return conch_expression_parse(menu, body, scope,
                                keyword == CONCH_KEY_VALUE ? CONCH_ANY_TYPE : CONCH_A_TRUTH,
                                &definition->needs, &definition->expression);
}

conch_status conch_menu_resolve(conch_menu *menu, conch_definition *definition) {
  if (definition->producer) return conch_producer_resolve(menu, definition);
  conch_phrase body = definition->statement->body;
  CONCH_TRY(conch_phrase_expect(&body, "="));
  CONCH_TRY(resolve_body(menu, &body, definition));
  return conch_phrase_expect_end(&body);
}

static conch_status keep_product(conch_menu *menu, conch_product *product, int line) {
  product->kept = true;
  return product->maker ? conch_menu_use(menu, product->maker, line, &(conch_producer_set){0})
                        : CONCH_OK;
}

// A collection's name keeps those of its tensors that their model gives by default.
static conch_status keep_name(conch_menu *menu, conch_text name, int line) {
  conch_product *exact = conch_menu_find_product(menu, name);
  if (exact) return keep_product(menu, exact, line);
  bool found = false;
  for (conch_product *each = conch_menu_find_members(menu, name); each; each = each->older_member) {
    if (each->maker && each->tensor.optional) continue;
    CONCH_TRY(keep_product(menu, each, line));
    found = true;
  }
  if (found) return CONCH_OK;
  const conch_definition *definition = conch_menu_find_definition(menu, name);
  if (!definition) return conch_menu_refuse_name(menu, line, "product", (conch_text){0}, name);
  return conch_fail_at(line, "'%s' is a %s; only what producers make and events bring can be kept",
                       name.data, conch_keyword_names[definition->statement->keyword]);
}

static conch_status keep(conch_menu *menu, const conch_statement *statement) {
  conch_phrase body = statement->body;
  do {
    const char *name;
    int line = conch_phrase_line(&body);
    CONCH_TRY(conch_phrase_tensor(&body, menu->arena, &name));
    CONCH_TRY(keep_name(menu, conch_text_of(name), line));
  } while (conch_phrase_take(&body, ","));
  return conch_phrase_expect_end(&body);
}

static conch_status resolve_all(conch_menu *menu, conch_definition *const *definitions,
                                size_t count) {
  for (size_t i = 0; i < count; i++)
    CONCH_TRY(conch_menu_use(menu, definitions[i], definitions[i]->statement->line,
                             &(conch_producer_set){0}));
  return CONCH_OK;
}

// While only what the paths and `keep` need is resolved.
static bool takes_effect(const conch_menu *menu, const conch_modifier *modifier) {
  bool effective = modifier->removed_something;
  CONCH_EACH_STATEMENT(each, menu->script, CONCH_KEY_KEEP)
    effective |= each->changed_by == modifier->statement;
  CONCH_EACH_STATEMENT(each, menu->script, CONCH_KEY_INPUT) {
    const conch_product *input = conch_menu_find_product(menu, each->name);
    effective |= each->changed_by == modifier->statement && (input->used || input->kept);
  }
  for (size_t i = 0; i < menu->definition_count; i++) {
    const conch_definition *definition = menu->definitions[i];
    if (definition->state != CONCH_RESOLVED) continue;
    effective |= definition->statement->changed_by == modifier->statement;
    for (const conch_statement *each = definition->statement->first_inside; each;
         each = each->next) {
      bool futile = each->keyword == CONCH_KEY_OFFLOAD && definition->producer->remote;
      effective |= each->changed_by == modifier->statement && !futile;
    }
  }
  return effective;
}

static conch_status add_status_path(conch_menu *menu) {
  static const char *const texts[] = {"menu format 1; filter " STATUS_FILTER
                                      " = false; path " CONCH_STATUS_PATH " = " STATUS_FILTER,
                                      "menu format 1; filter " STATUS_FILTER
                                      " = true; path " CONCH_STATUS_PATH " = " STATUS_FILTER};
  conch_statement *statements;
  CONCH_TRY(conch_script_read(conch_text_of(texts[menu->on_device]), menu->arena, &statements));
  for (const conch_statement *each = statements; each; each = each->next) {
    const conch_definition *own = conch_menu_find_definition(menu, each->name);
    if (own)
      return conch_fail_at(own->statement->line, "every menu gets '%s' by itself", each->name.data);
    CONCH_TRY(declare(menu, each));
  }
  return resolve_all(menu, menu->paths + menu->path_count - 1, 1);
}

static conch_status declare_all(conch_menu *menu, const conch_model_source *source) {
  for (size_t i = 0; i < CONCH_EVENT_LABELS; i++)
    CONCH_TRY(conch_menu_add_product(menu, conch_event_labels[i], NULL, 0, &(conch_product *){0}));
  for (const conch_statement *each = menu->script; each; each = each->next) {
    if (each->keyword <= CONCH_KEY_PRESCALE) CONCH_TRY(declare(menu, each));
  }
  if (!menu->path_count) return conch_invalid("the menu has no path");
  CONCH_EACH_STATEMENT(each, menu->script, CONCH_KEY_INPUT) CONCH_TRY(declare_input(menu, each));
  for (size_t i = 0; i < menu->producer_count; i++)
    CONCH_TRY(conch_producer_load(menu, source, menu->producers[i]));
  for (size_t i = 0; i < menu->producer_count; i++)
    CONCH_TRY(conch_producer_wire(menu, menu->producers[i]));
  return CONCH_OK;
}

conch_status conch_menu_compile(conch_menu *menu, const conch_model_source *source,
                                const conch_modifier *modifiers, size_t modifier_count) {
  CONCH_TRY(declare_all(menu, source));
  CONCH_TRY(resolve_all(menu, menu->paths, menu->path_count));
  CONCH_EACH_STATEMENT(each, menu->script, CONCH_KEY_KEEP) CONCH_TRY(keep(menu, each));
  const conch_modifier *futile = NULL;
  for (size_t i = 0; i < modifier_count; i++) {
    if (!futile && !takes_effect(menu, &modifiers[i])) futile = &modifiers[i];
  }
  for (size_t i = 0; i < menu->producer_count; i++) {
    menu->on_device |= menu->producers[i]->state == CONCH_RESOLVED &&
                       menu->producers[i]->producer->model->device.kind != CONCH_DEVICE_CPU;
  }
  CONCH_TRY(resolve_all(menu, menu->definitions, menu->definition_count));
  return futile ? conch_modifier_changes_nothing(futile) : add_status_path(menu);
}
