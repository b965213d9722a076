#include "text/jinja/parser.h"

static jinja_node *parse_body(jinja_parser *self);

static void expect_close(jinja_parser *self) {
  if (self->scanner.token.kind != JINJA_TOKEN_CLOSE) conch_jinja_reject(self, "the end of the tag");
  conch_jinja_advance(&self->scanner);
}

// The rest of a tag, and the body that follows it.
static jinja_node *parse_block(jinja_parser *self, bool in_loop) {
  bool was_in_loop = self->in_loop;
  conch_jinja_accept(self, ":");
  expect_close(self);
  self->in_loop = in_loop;
  conch_jinja_descend(self);
  jinja_node *body = parse_body(self);
  self->depth--;
  self->in_loop = was_in_loop;
  return body;
}

static jinja_node *parse_variable(jinja_parser *self) {
  jinja_node *node = conch_jinja_node(self, JINJA_NAME);
  node->name = conch_jinja_expect_name(self);
  return node;
}

static jinja_node *parse_targets(jinja_parser *self);

static jinja_node *parse_target(jinja_parser *self) {
  if (conch_jinja_accept(self, "(")) {
    conch_jinja_descend(self);
    jinja_node *targets = parse_targets(self);
    self->depth--;
    conch_jinja_expect(self, ")");
    return targets;
  }
  jinja_node *variable = parse_variable(self);
  if (!conch_jinja_accept(self, ".")) return variable;
  jinja_node *attribute = parse_variable(self);
  attribute->kind = JINJA_ATTRIBUTE;
  attribute->a = variable;
  return attribute;
}

static jinja_node *parse_targets(jinja_parser *self) {
  jinja_node *first = parse_target(self), **end = &first->next;
  if (!conch_jinja_is_at(self, ",")) return first;
  jinja_node *tuple = conch_jinja_node(self, JINJA_TUPLE);
  tuple->a = first;
  while (conch_jinja_accept(self, ",")) end = conch_jinja_link(end, parse_target(self));
  return tuple;
}

static void parse_if(jinja_parser *self, jinja_node *node) {
  jinja_node **end = &node->a;
  bool is_last = false;
  do {
    jinja_node *branch = conch_jinja_node(self, JINJA_BRANCH);
    if (!is_last) branch->a = conch_jinja_parse_tuple(self, false);
    branch->b = parse_block(self, self->in_loop);
    end = conch_jinja_link(end, branch);
  } while (!is_last &&
           (conch_jinja_accept(self, "elif") || (is_last = conch_jinja_accept(self, "else"))));
}

static void refuse(jinja_parser *self, const char *what) {
  conch_jinja_stop_scanning(&self->scanner,
                            conch_fail(CONCH_UNSUPPORTED, "%s '%.*s' is not supported", what,
                                       CONCH_SHOW(self->scanner.token.text)));
}

static void parse_for(jinja_parser *self, jinja_node *node) {
  jinja_node *head = node->a = conch_jinja_node(self, JINJA_ITERATE);
  head->a = parse_targets(self);
  conch_jinja_expect(self, "in");
  head->b = conch_jinja_parse_tuple(self, false);
  if (conch_jinja_accept(self, "if")) head->c = conch_jinja_parse_expression(self);
  if (conch_jinja_is_at(self, "recursive")) refuse(self, "a loop that is");
  node->b = parse_block(self, true);
  if (conch_jinja_accept(self, "else")) node->c = parse_block(self, self->in_loop);
}

static void parse_set(jinja_parser *self, jinja_node *node) {
  node->a = parse_targets(self);
  if (conch_jinja_accept(self, "=")) {
    node->b = conch_jinja_parse_tuple(self, true);
    return;
  }
  if (conch_jinja_is_at(self, "|")) refuse(self, "a block assignment with");
  node->c = parse_block(self, false);
  conch_jinja_expect(self, "endset");
}

static void parse_macro(jinja_parser *self, jinja_node *node) {
  node->name = conch_jinja_expect_name(self);
  conch_jinja_expect(self, "(");
  for (jinja_node **end = &node->a; conch_jinja_next_in_list(self, end == &node->a, ")");) {
    jinja_node *parameter = parse_variable(self);
    if (conch_jinja_accept(self, "=")) parameter->a = conch_jinja_parse_expression(self);
    end = conch_jinja_link(end, parameter);
  }
  node->b = parse_block(self, false);
}

static void parse_generation(jinja_parser *self, jinja_node *node) {
  node->a = parse_block(self, false);
}

static void parse_jump(jinja_parser *self, jinja_node *node) {
  if (self->in_loop) return;
  const char *name = node->kind == JINJA_BREAK ? "break" : "continue";
  conch_jinja_stop_scanning(&self->scanner, conch_invalid("'%s' is outside a loop", name));
}

static jinja_node *parse_statement(jinja_parser *self) {
  static const struct {
    const char *name, *ending;
    jinja_node_kind kind;
    void (*parse)(jinja_parser *self, jinja_node *node);
  } statements[] = {{"if", "endif", JINJA_IF, parse_if},
                    {"for", "endfor", JINJA_FOR, parse_for},
                    {"set", NULL, JINJA_SET, parse_set},
                    {"macro", "endmacro", JINJA_MACRO, parse_macro},
                    {"generation", "endgeneration", JINJA_SCOPE, parse_generation},
                    {"break", NULL, JINJA_BREAK, parse_jump},
                    {"continue", NULL, JINJA_CONTINUE, parse_jump}};
  jinja_node *node = conch_jinja_node(self, JINJA_SCOPE);
  for (size_t i = 0; i < CONCH_COUNT_OF(statements); i++) {
    if (!conch_jinja_accept(self, statements[i].name)) continue;
    node->kind = statements[i].kind;
    statements[i].parse(self, node);
    if (statements[i].ending) conch_jinja_expect(self, statements[i].ending);
    expect_close(self);
    return node;
  }
  if (self->scanner.token.kind != JINJA_TOKEN_NAME) conch_jinja_reject(self, "a statement");
  refuse(self, "the statement");
  return node;
}

static jinja_node *parse_output(jinja_parser *self) {
  jinja_token token = self->scanner.token;
  jinja_node *node = conch_jinja_node(self, JINJA_PRINT);
  conch_jinja_advance(&self->scanner);
  if (token.kind == JINJA_TOKEN_TEXT) {
    node->a = conch_jinja_node(self, JINJA_LITERAL);
    node->a->value = conch_string_value(token.text);
  } else {
    node->a = conch_jinja_parse_tuple(self, true);
    expect_close(self);
  }
  return node;
}

// Stops at the end of the template, or at the name of a tag that ends or divides a block.
static jinja_node *parse_body(jinja_parser *self) {
  const jinja_token *token = &self->scanner.token;
  jinja_node *first = NULL, **end = &first;
  while (token->kind != JINJA_TOKEN_END) {
    if (token->kind != JINJA_TOKEN_STATEMENT) {
      end = conch_jinja_link(end, parse_output(self));
      continue;
    }
    conch_jinja_advance(&self->scanner);
    if (conch_jinja_is_at(self, "else") || conch_jinja_is_at(self, "elif") ||
        (token->kind == JINJA_TOKEN_NAME && conch_text_starts_with(token->text, "end"))) {
      break;
    }
    end = conch_jinja_link(end, parse_statement(self));
  }
  return first;
}

conch_status conch_jinja_parse(conch_text source, conch_arena *arena, jinja_node **out_body) {
  jinja_parser self = {.scanner = {.source = source, .rest = source, .arena = arena}};
  conch_jinja_advance(&self.scanner);
  *out_body = parse_body(&self);
  if (self.scanner.token.kind != JINJA_TOKEN_END) conch_jinja_reject(&self, "a statement");
  return self.scanner.status ? self.scanner.status : conch_jinja_settle_scopes(out_body, arena);
}
