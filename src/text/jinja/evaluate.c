// Expressions.
#include "text/jinja/runtime.h"

static conch_value look_up(jinja_run *run, conch_text name) {
  for (const jinja_scope *scope = run->scope; scope; scope = scope->outer) {
    const conch_value *value = conch_jinja_find(run, scope->variables, conch_string_value(name));
    if (value) return *value;
  }
  return conch_jinja_global(run, name);
}

static conch_value make_collection(jinja_run *run, const jinja_node *node, conch_value_kind kind) {
  conch_value collection = conch_empty_value(kind);
  for (const jinja_node *item = node->a; item && !run->status; item = item->next) {
    conch_value value = conch_jinja_evaluate(run, item);
    if (kind != CONCH_VALUE_DICT) {
      conch_jinja_append(run, &collection, value);
      continue;
    }
    item = item->next;
    conch_jinja_put(run, &collection, value, conch_jinja_evaluate(run, item));
  }
  return collection;
}

static conch_value call_function(jinja_run *run, jinja_arguments *call) {
  if (call->subject.kind != CONCH_VALUE_CALLABLE) {
    return conch_jinja_misuse(run, CONCH_TEXT("()"), call->subject);
  }
  const jinja_callable *callable = call->subject.object;
  call->name = callable->name;
  call->subject = callable->subject;
  if (callable->macro) return conch_jinja_call_macro(run, callable, call);
  if (!callable->function) return conch_jinja_refuse(run, "calling", callable->name);
  return callable->function(run, call);
}

// A call, filter or test.
static conch_value apply(jinja_run *run, const jinja_node *node, conch_value subject) {
  jinja_arguments call = {node->name, subject, conch_empty_value(CONCH_VALUE_TUPLE),
                          conch_empty_value(CONCH_VALUE_DICT)};
  for (const jinja_node *argument = node->b; argument; argument = argument->next) {
    conch_value value = conch_jinja_evaluate(run, argument);
    if (argument->keyword.size) {
      conch_jinja_put(run, &call.keywords, conch_string_value(argument->keyword), value);
    } else {
      conch_jinja_append(run, &call.values, value);
    }
  }
  run->at = node->at;
  if (!conch_jinja_spend(run, 2)) return JINJA_UNDEFINED;
  if (node->kind == JINJA_TEST) return conch_bool_value(conch_jinja_test(run, &call));
  return node->kind == JINJA_FILTER ? conch_jinja_filter(run, &call) : call_function(run, &call);
}

static conch_value compare(jinja_run *run, const jinja_node *compared, conch_value left) {
  for (; compared; compared = compared->next) {
    conch_value right = conch_jinja_evaluate(run, compared->a);
    run->at = compared->at;
    if (!conch_jinja_compare(run, compared->name, left, right)) return conch_bool_value(false);
    left = right;
  }
  return conch_bool_value(true);
}

static conch_value slice(jinja_run *run, const jinja_node *node, conch_value object) {
  conch_value bounds[] = {JINJA_NONE, JINJA_NONE, JINJA_NONE}, *next = bounds;
  for (const jinja_node *bound = node->b; bound; bound = bound->next) {
    *next++ = conch_jinja_evaluate(run, bound);
  }
  run->at = node->at;
  return conch_jinja_slice(run, object, bounds);
}

static conch_value give_sign(jinja_run *run, conch_text sign, conch_value value) {
  if (!conch_value_is_number(value)) return conch_jinja_misuse(run, sign, value);
  conch_value factor = conch_integer_value(conch_text_is(sign, "-") ? -1 : 1);
  return conch_jinja_compute(run, CONCH_TEXT("*"), factor, value);
}

static conch_value combine(jinja_run *run, const jinja_node *node, conch_value first) {
  conch_value second = conch_jinja_evaluate(run, node->b);
  run->at = node->at;
  if (node->kind == JINJA_ITEM) return conch_jinja_item(run, first, second);
  return conch_jinja_compute(run, node->name, first, second);
}

static conch_value evaluate_with_operand(jinja_run *run, const jinja_node *node) {
  conch_value first = conch_jinja_evaluate(run, node->a);
  run->at = node->at;
  switch (node->kind) {
  case JINJA_ATTRIBUTE: return conch_jinja_attribute(run, first, node->name);
  case JINJA_ITEM:
  case JINJA_ARITHMETIC: return combine(run, node, first);
  case JINJA_SLICE: return slice(run, node, first);
  case JINJA_NOT: return conch_bool_value(!conch_value_is_true(first));
  case JINJA_SIGN: return give_sign(run, node->name, first);
  case JINJA_COMPARISON: return compare(run, node->b, first);
  case JINJA_AND: return conch_value_is_true(first) ? conch_jinja_evaluate(run, node->b) : first;
  case JINJA_OR: return conch_value_is_true(first) ? first : conch_jinja_evaluate(run, node->b);
  case JINJA_CONDITIONAL:
    return conch_jinja_evaluate(run, conch_value_is_true(first) ? node->b : node->c);
  default: return apply(run, node, first);
  }
}

conch_value conch_jinja_evaluate(jinja_run *run, const jinja_node *node) {
  if (!node || !conch_jinja_enter(run)) return JINJA_UNDEFINED;
  conch_value value;
  switch (node->kind) {
  case JINJA_LITERAL: value = node->value; break;
  case JINJA_NAME: value = look_up(run, node->name); break;
  case JINJA_LIST: value = make_collection(run, node, CONCH_VALUE_LIST); break;
  case JINJA_TUPLE: value = make_collection(run, node, CONCH_VALUE_TUPLE); break;
  case JINJA_DICT: value = make_collection(run, node, CONCH_VALUE_DICT); break;
  default: value = evaluate_with_operand(run, node);
  }
  run->depth--;
  return run->status ? JINJA_UNDEFINED : value;
}
