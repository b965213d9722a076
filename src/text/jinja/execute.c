// Statements. Each round of a loop and each call of a macro has a scope of its own.
#include "text/jinja/runtime.h"

typedef enum flow { GOES_ON, BREAKS, CONTINUES } flow;

static flow execute_body(jinja_run *run, const jinja_node *body);

// The caller puts the earlier scope back. Scopes lie in the arena, since a macro may outlive its
// own.
static bool open_scope(jinja_run *run, jinja_scope *outer) {
  jinja_scope *scope = conch_jinja_allocate(run, 1, sizeof(*scope));
  if (!scope) return false;
  scope->outer = outer;
  scope->variables.kind = CONCH_VALUE_DICT;
  run->scope = scope;
  return true;
}

static void define(jinja_run *run, conch_text name, conch_value value) {
  conch_jinja_put(run, &run->scope->variables, conch_string_value(name), value);
}

static flow execute_scoped(jinja_run *run, const jinja_node *body) {
  jinja_scope *outer = run->scope;
  flow result = open_scope(run, outer) ? execute_body(run, body) : GOES_ON;
  run->scope = outer;
  return result;
}

static void assign(jinja_run *run, const jinja_node *target, conch_value value) {
  if (target->kind == JINJA_NAME) {
    define(run, target->name, value);
    return;
  }
  run->at = target->at;
  if (target->kind == JINJA_ATTRIBUTE) {
    conch_value owner = conch_jinja_evaluate(run, target->a);
    if (owner.kind == CONCH_VALUE_NAMESPACE) {
      conch_jinja_put(run, owner.object, conch_string_value(target->name), value);
    } else {
      conch_jinja_misuse(run, CONCH_TEXT("set"), owner);
    }
    return;
  }
  conch_value list = conch_jinja_iterate(run, value);
  size_t count = 0;
  for (const jinja_node *part = target->a; part; part = part->next, count++) {
    if (count < list.count) assign(run, part, list.items[count]);
  }
  if (count != list.count) {
    conch_jinja_fail(run, conch_invalid("cannot unpack %zu values into %zu", list.count, count));
  }
}

static conch_value choose_items(jinja_run *run, const jinja_node *head) {
  conch_value all = conch_jinja_iterate(run, conch_jinja_evaluate(run, head->b));
  if (!head->c) return all;
  conch_value chosen = conch_empty_value(CONCH_VALUE_LIST);
  jinja_scope *outer = run->scope;
  open_scope(run, outer);
  for (size_t i = 0; i < all.count && !run->status; i++) {
    assign(run, head->a, all.items[i]);
    if (conch_value_is_true(conch_jinja_evaluate(run, head->c))) {
      conch_jinja_append(run, &chosen, all.items[i]);
    }
  }
  run->scope = outer;
  return chosen;
}

static flow execute_for(jinja_run *run, const jinja_node *node) {
  conch_value items = choose_items(run, node->a);
  jinja_loop *loop = conch_jinja_allocate(run, 1, sizeof(*loop));
  jinja_scope *outer = run->scope;
  if (!loop) return GOES_ON;
  loop->items = items;
  bool completed_any = false;
  flow result = GOES_ON;
  for (size_t i = 0; i < items.count && result != BREAKS && open_scope(run, outer); i++) {
    loop->index = i;
    define(run, CONCH_TEXT("loop"), (conch_value){.kind = CONCH_VALUE_LOOP, .object = loop});
    assign(run, node->a->a, items.items[i]);
    result = execute_body(run, node->b);
    completed_any |= result == GOES_ON;
  }
  run->scope = outer;
  return completed_any || !node->c ? GOES_ON : execute_scoped(run, node->c);
}

static flow execute_if(jinja_run *run, const jinja_node *branch) {
  while (branch && branch->a && !conch_value_is_true(conch_jinja_evaluate(run, branch->a))) {
    branch = branch->next;
  }
  return branch ? execute_body(run, branch->b) : GOES_ON;
}

static void execute_set(jinja_run *run, const jinja_node *node) {
  size_t start = run->out.size;
  if (!node->b) execute_scoped(run, node->c);
  assign(run, node->a,
         node->b ? conch_jinja_evaluate(run, node->b) : conch_jinja_take_string(run, start));
}

static flow execute_statement(jinja_run *run, const jinja_node *node) {
  run->at = node->at;
  switch (node->kind) {
  case JINJA_PRINT: conch_jinja_print(run, conch_jinja_evaluate(run, node->a)); return GOES_ON;
  case JINJA_IF: return execute_if(run, node->a);
  case JINJA_FOR: return execute_for(run, node);
  case JINJA_SET: execute_set(run, node); return GOES_ON;
  case JINJA_MACRO: {
    jinja_callable macro = {.name = node->name, .macro = node, .scope = run->scope};
    define(run, node->name, conch_jinja_callable(run, macro));
    return GOES_ON;
  }
  case JINJA_BREAK: return BREAKS;
  case JINJA_CONTINUE: return CONTINUES;
  default: return execute_scoped(run, node->a);
  }
}

static flow execute_body(jinja_run *run, const jinja_node *body) {
  if (!conch_jinja_enter(run)) return GOES_ON;
  flow result = GOES_ON;
  for (; body && result == GOES_ON && conch_jinja_spend(run, 1); body = body->next) {
    result = execute_statement(run, body);
  }
  run->depth--;
  return result;
}

static void define_parameters(jinja_run *run, const jinja_node *parameter,
                              const jinja_arguments *call) {
  size_t count = 0, used = 0;
  for (; parameter && conch_jinja_spend(run, 1); parameter = parameter->next, count++) {
    const conch_value *given =
        count < call->values.count
            ? &call->values.items[count]
            : conch_jinja_find(run, call->keywords, conch_string_value(parameter->name));
    used += given != NULL;
    define(run, parameter->name,
           given          ? *given
           : parameter->a ? conch_jinja_evaluate(run, parameter->a)
                          : conch_undefined_value(parameter->name));
  }
  if (used < call->values.count + call->keywords.count) {
    conch_jinja_refuse(run, "an argument without a parameter in the macro", call->name);
  }
}

conch_value conch_jinja_call_macro(jinja_run *run, const jinja_callable *macro,
                                   const jinja_arguments *call) {
  jinja_scope *caller = run->scope;
  size_t start = run->out.size;
  if (!open_scope(run, macro->scope)) return JINJA_UNDEFINED;
  define_parameters(run, macro->macro->a, call);
  execute_body(run, macro->macro->b);
  run->scope = caller;
  return conch_jinja_take_string(run, start);
}

void conch_jinja_execute(jinja_run *run, const jinja_node *body) {
  execute_scoped(run, body);
}
