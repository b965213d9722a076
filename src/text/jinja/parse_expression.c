#include "text/jinja/parser.h"

static jinja_node *wrap(jinja_parser *self, jinja_node_kind kind, jinja_node *first) {
  jinja_node *node = conch_jinja_node(self, kind);
  node->a = first;
  return node;
}

static jinja_node *make_literal(jinja_parser *self, conch_value value) {
  jinja_node *node = conch_jinja_node(self, JINJA_LITERAL);
  node->value = value;
  return node;
}

static jinja_node *parse_name(jinja_parser *self) {
  jinja_node *node = conch_jinja_node(self, JINJA_LITERAL);
  if (conch_jinja_accept(self, "true") || conch_jinja_accept(self, "True")) {
    node->value = conch_bool_value(true);
  } else if (conch_jinja_accept(self, "false") || conch_jinja_accept(self, "False")) {
    node->value = conch_bool_value(false);
  } else if (conch_jinja_accept(self, "none") || conch_jinja_accept(self, "None")) {
    node->value.kind = CONCH_VALUE_NONE;
  } else {
    node->kind = JINJA_NAME;
    node->name = conch_jinja_expect_name(self);
  }
  return node;
}

static jinja_node *parse_collection(jinja_parser *self, jinja_node_kind kind, const char *closing) {
  jinja_node *node = conch_jinja_node(self, kind), **end = &node->a;
  while (conch_jinja_next_in_list(self, end == &node->a, closing)) {
    end = conch_jinja_link(end, conch_jinja_parse_expression(self));
    if (kind != JINJA_DICT) continue;
    conch_jinja_expect(self, ":");
    end = conch_jinja_link(end, conch_jinja_parse_expression(self));
  }
  return node;
}

static jinja_node *parse_primary(jinja_parser *self) {
  const jinja_token *token = &self->scanner.token;
  if (token->kind == JINJA_TOKEN_NAME) return parse_name(self);
  if (conch_jinja_accept(self, "[")) return parse_collection(self, JINJA_LIST, "]");
  if (conch_jinja_accept(self, "{")) return parse_collection(self, JINJA_DICT, "}");
  if (conch_jinja_accept(self, "(")) {
    jinja_node *node = conch_jinja_is_at(self, ")") ? conch_jinja_node(self, JINJA_TUPLE)
                                                    : conch_jinja_parse_tuple(self, true);
    conch_jinja_expect(self, ")");
    return node;
  }
  if (token->kind != JINJA_TOKEN_LITERAL) conch_jinja_reject(self, "a value");
  jinja_node *node = make_literal(self, token->value);
  conch_jinja_advance(&self->scanner);
  return node;
}

// After the opening parenthesis.
static jinja_node *parse_arguments(jinja_parser *self) {
  jinja_node *first = NULL, **end = &first;
  bool has_keywords = false;
  while (conch_jinja_next_in_list(self, !first, ")")) {
    if (conch_jinja_is_at(self, "*") || conch_jinja_is_at(self, "**")) {
      conch_jinja_stop_scanning(
          &self->scanner, conch_fail(CONCH_UNSUPPORTED, "unpacking arguments is not supported"));
    }
    jinja_node *argument = conch_jinja_parse_expression(self);
    if (argument->kind == JINJA_NAME && conch_jinja_accept(self, "=")) {
      conch_text keyword = argument->name;
      argument = conch_jinja_parse_expression(self);
      argument->keyword = keyword;
      has_keywords = true;
    } else if (has_keywords) {
      conch_jinja_reject(self, "'=' after an argument with a keyword");
    }
    end = conch_jinja_link(end, argument);
  }
  return first;
}

static jinja_node *parse_bound(jinja_parser *self) {
  bool is_absent = conch_jinja_is_at(self, ":") || conch_jinja_is_at(self, "]");
  return is_absent ? make_literal(self, (conch_value){.kind = CONCH_VALUE_NONE})
                   : conch_jinja_parse_expression(self);
}

static jinja_node *parse_subscript(jinja_parser *self, jinja_node *object) {
  jinja_node *node = wrap(self, JINJA_ITEM, object);
  if (conch_jinja_is_at(self, "]")) conch_jinja_reject(self, "an index");
  jinja_node **end = conch_jinja_link(&node->b, parse_bound(self));
  for (int i = 0; i < 2 && conch_jinja_accept(self, ":"); i++) {
    node->kind = JINJA_SLICE;
    end = conch_jinja_link(end, parse_bound(self));
  }
  conch_jinja_expect(self, "]");
  return node;
}

static jinja_node *parse_postfixes(jinja_parser *self, jinja_node *node) {
  const jinja_token *token = &self->scanner.token;
  for (;;) {
    if (conch_jinja_accept(self, "[")) {
      node = parse_subscript(self, node);
    } else if (conch_jinja_accept(self, "(")) {
      node = wrap(self, JINJA_CALL, node);
      node->b = parse_arguments(self);
    } else if (!conch_jinja_accept(self, ".")) {
      return node;
    } else if (token->kind == JINJA_TOKEN_LITERAL && token->value.kind == CONCH_VALUE_INTEGER) {
      node = wrap(self, JINJA_ITEM, node);
      node->b = parse_primary(self);
    } else {
      node = wrap(self, JINJA_ATTRIBUTE, node);
      node->name = conch_jinja_expect_name(self);
    }
  }
}

// As in `is divisibleby 3`.
static bool is_at_bare_argument(const jinja_parser *self) {
  jinja_token_kind kind = self->scanner.token.kind;
  if (kind != JINJA_TOKEN_NAME) {
    return kind == JINJA_TOKEN_LITERAL || conch_jinja_is_at(self, "[") ||
           conch_jinja_is_at(self, "{");
  }
  return !conch_jinja_is_at(self, "else") && !conch_jinja_is_at(self, "or") &&
         !conch_jinja_is_at(self, "and");
}

static jinja_node *parse_filters(jinja_parser *self, jinja_node *node) {
  for (;;) {
    bool is_test = conch_jinja_accept(self, "is");
    if (!is_test && !conch_jinja_accept(self, "|")) return node;
    bool is_negated = is_test && conch_jinja_accept(self, "not");
    node = wrap(self, is_test ? JINJA_TEST : JINJA_FILTER, node);
    node->name = conch_jinja_expect_name(self);
    if (conch_jinja_accept(self, "(")) {
      node->b = parse_arguments(self);
    } else if (is_test && is_at_bare_argument(self)) {
      node->b = parse_postfixes(self, parse_primary(self));
    }
    if (is_negated) node = wrap(self, JINJA_NOT, node);
  }
}

// Moves the current token into the node's name, as its operator.
static jinja_node *take_operator(jinja_parser *self, jinja_node_kind kind, jinja_node *first) {
  jinja_node *node = wrap(self, kind, first);
  node->name = self->scanner.token.text;
  conch_jinja_advance(&self->scanner);
  return node;
}

static jinja_node *parse_signed(jinja_parser *self) {
  if (!conch_jinja_is_at(self, "-") && !conch_jinja_is_at(self, "+")) {
    return parse_postfixes(self, parse_primary(self));
  }
  jinja_node *node = take_operator(self, JINJA_SIGN, NULL);
  conch_jinja_descend(self);
  node->a = parse_signed(self);
  self->depth--;
  return node;
}

// From the loosest to the tightest.
enum { OR, AND, NOT, COMPARISON, SUM, CONCATENATION, PRODUCT, POWER, OPERAND };

static bool is_at_operator(const jinja_parser *self, int level) {
  static const char *const operators[OPERAND][9] = {
      [OR] = {"or"},
      [AND] = {"and"},
      [COMPARISON] = {"==", "!=", "<", "<=", ">", ">=", "in", "not"},
      [SUM] = {"+", "-"},
      [CONCATENATION] = {"~"},
      [PRODUCT] = {"*", "/", "//", "%"},
      [POWER] = {"**"}};
  for (const char *const *word = operators[level]; *word; word++) {
    if (conch_jinja_is_at(self, *word)) return true;
  }
  return false;
}

static jinja_node *parse_level(jinja_parser *self, int level);

static jinja_node *parse_comparisons(jinja_parser *self, jinja_node *left) {
  jinja_node *node = wrap(self, JINJA_COMPARISON, left), **end = &node->b;
  while (is_at_operator(self, COMPARISON)) {
    jinja_node *compared = take_operator(self, JINJA_COMPARED, NULL);
    if (conch_text_is(compared->name, "not")) {
      conch_jinja_expect(self, "in");
      compared->name = CONCH_TEXT("not in");
    }
    compared->a = parse_level(self, SUM);
    end = conch_jinja_link(end, compared);
  }
  return node;
}

static jinja_node *parse_level(jinja_parser *self, int level) {
  if (level == OPERAND) return parse_filters(self, parse_signed(self));
  if (level == NOT && conch_jinja_is_at(self, "not")) {
    jinja_node *node = take_operator(self, JINJA_NOT, NULL);
    conch_jinja_descend(self);
    node->a = parse_level(self, NOT);
    self->depth--;
    return node;
  }
  jinja_node *node = parse_level(self, level + 1);
  while (is_at_operator(self, level)) {
    if (level == COMPARISON) return parse_comparisons(self, node);
    jinja_node_kind kind = level == OR ? JINJA_OR : level == AND ? JINJA_AND : JINJA_ARITHMETIC;
    node = take_operator(self, kind, node);
    node->b = parse_level(self, level + 1);
  }
  return node;
}

static jinja_node *parse_nested(jinja_parser *self, bool with_conditionals) {
  conch_jinja_descend(self);
  jinja_node *node = parse_level(self, OR);
  while (with_conditionals && conch_jinja_accept(self, "if")) {
    jinja_node *value = node;
    node = wrap(self, JINJA_CONDITIONAL, parse_level(self, OR));
    node->b = value;
    if (conch_jinja_accept(self, "else")) node->c = parse_nested(self, true);
  }
  self->depth--;
  return node;
}

jinja_node *conch_jinja_parse_expression(jinja_parser *self) {
  return parse_nested(self, true);
}

jinja_node *conch_jinja_parse_tuple(jinja_parser *self, bool with_conditionals) {
  jinja_node *first = parse_nested(self, with_conditionals), **end = &first->next;
  if (!conch_jinja_is_at(self, ",")) return first;
  jinja_node *tuple = wrap(self, JINJA_TUPLE, first);
  while (conch_jinja_accept(self, ",") && !conch_jinja_is_at(self, ")") &&
         self->scanner.token.kind != JINJA_TOKEN_CLOSE) {
    end = conch_jinja_link(end, parse_nested(self, with_conditionals));
  }
  return tuple;
}
