// Recursive descent, which looks up names and checks types as it goes. The first error sticks, and
// from then on every function gives a harmless tree.
#include "backends/trigger/expression.h"

#include "backends/trigger/names.h"

enum { DEEPEST_SCOPE = 3, DEEPEST_NESTING = 48, GREATEST_HEIGHT = 256 };

typedef const conch_expression *tree;

typedef struct parser {
  conch_menu *menu;
  conch_phrase *words;
  conch_producer_set *needs;
  conch_collection scopes[DEEPEST_SCOPE + 1];  // the first is the event
  size_t depth;                                // of the current scope
  size_t shallowest;                           // scope whose object has been used
  unsigned nesting;
  conch_status status;
} parser;

static const conch_expression nothing = {CONCH_OP_CONSTANT};

// Takes `status`. True if all is well so far.
static bool check(parser *self, conch_status status) {
  if (self->status) {
    conch_status_free(status);
  } else {
    self->status = status;
  }
  return !self->status;
}

static tree fail(parser *self, conch_status status) {
  check(self, status);
  return &nothing;
}

static int last_line(const parser *self) {
  return self->words->at[-1].line;
}

static bool take(parser *self, const char *text) {
  return !self->status && conch_phrase_take(self->words, text);
}

static void expect(parser *self, const char *text) {
  check(self, conch_phrase_expect(self->words, text));
}

static bool is_same_for_all(const conch_expression *node) {
  conch_operation operation = node->operation;
  if (operation >= CONCH_OP_COUNT && operation <= CONCH_OP_FIRST) return node->same_for_all;
  if (operation == CONCH_OP_PRODUCT) return node->product->tensor.per_event;
  if (node->a && operation != CONCH_OP_OUTER)
    return node->a->same_for_all && (!node->b || node->b->same_for_all);
  return operation != CONCH_OP_FIELD && operation != CONCH_OP_ANOTHER;
}

static tree make(parser *self, conch_expression node) {
  if (self->status) return &nothing;
  node.same_for_all = is_same_for_all(&node);
  node.is_truth |= node.operation >= CONCH_OP_BELOW;
  if (node.a) node.height = CONCH_MAX(node.height, node.a->height);
  if (node.b) node.height = CONCH_MAX(node.height, node.b->height);
  if (++node.height > GREATEST_HEIGHT) {
    return fail(self, conch_fail_at(last_line(self), "an expression chains over %d operations",
                                    GREATEST_HEIGHT));
  }
  tree made = conch_arena_copy(self->menu->arena, &node, sizeof(node));
  return made ? made : fail(self, conch_out_of_memory());
}

static tree constant(parser *self, double value) {
  return make(self, (conch_expression){CONCH_OP_CONSTANT, .constant = value});
}

static tree typed(parser *self, tree operand, bool truth, const char *user) {
  if (operand->is_truth == truth) return operand;
  return fail(self, conch_fail_at(last_line(self), "%s takes a %s, but is given a %s", user,
                                  truth ? "condition" : "number", truth ? "number" : "condition"));
}

static tree combine(parser *self, conch_operation operation, tree a, tree b, const char *user) {
  bool truths = operation >= CONCH_OP_AND;
  a = typed(self, a, truths, user);
  return make(self,
              (conch_expression){operation, .a = a, .b = b ? typed(self, b, truths, user) : b});
}

static tree call(parser *self, const char *function, tree operand) {
  return make(self,
              (conch_expression){CONCH_OP_FUNCTION, .a = typed(self, operand, false, function),
                                 .function = conch_unary_function_find(conch_text_of(function))});
}

// Names.

static tree use_definition(parser *self, conch_operation operation, conch_definition *definition) {
  if (!check(self, conch_menu_use(self->menu, definition, last_line(self), self->needs)))
    return &nothing;
  return make(
      self, (conch_expression){operation, definition->expression->is_truth,
                               .height = definition->expression->height, .definition = definition});
}

static tree use_product(parser *self, conch_product *product) {
  const conch_event_tensor *tensor = &product->tensor;
  int line = last_line(self);
  uint64_t element = 0;
  if (tensor->type == CONCH_TYPE_BYTES || tensor->type == CONCH_TYPE_FP16 ||
      tensor->type == CONCH_TYPE_BF16 || tensor->width < 0) {
    return fail(
        self, conch_fail_at(line, "an expression cannot use '%s', which has %s", tensor->name,
                            tensor->width < 0 ? "no fixed width" : conch_dtype_name(tensor->type)));
  }
  bool indexed = take(self, "[");
  if (indexed && check(self, conch_phrase_count(self->words, &element))) expect(self, "]");
  int width = (int)CONCH_MAX(tensor->width, 1);
  if (element >= (uint64_t)width || (width > 1 && !indexed)) {
    return fail(
        self, conch_fail_at(line, "'%s' needs an index from [0] to [%d]", tensor->name, width - 1));
  }
  product->used_on_host = true;
  product->tensor.optional &= product->maker != NULL;
  if (!self->status) check(self, conch_menu_use_product(self->menu, product, line, self->needs));
  return make(self, (conch_expression){CONCH_OP_PRODUCT, .product = product, .element = element});
}

static conch_text tensor_name(parser *self, conch_text collection, conch_text field) {
  const char *name = conch_arena_printf(self->menu->arena, "%.*s_%.*s", (int)collection.size,
                                        collection.data, (int)field.size, field.data);
  if (!name) check(self, conch_out_of_memory());
  return conch_text_of(name);
}

// NULL if the objects of scope `depth` have no such field.
static tree find_field(parser *self, size_t depth, conch_text field) {
  conch_text name = tensor_name(self, self->scopes[depth].base, field);
  conch_product *product = conch_menu_find_product(self->menu, name);
  conch_definition *definition = conch_menu_find_definition(self->menu, name);
  tree found = NULL;
  if (product && !product->tensor.per_event) {
    found = use_product(self, product);
  } else if (definition && definition->statement->keyword == CONCH_KEY_FIELD) {
    found = use_definition(self, CONCH_OP_FIELD, definition);
  }
  if (found) self->shallowest = CONCH_MIN(self->shallowest, depth);
  for (; found && depth < self->depth; depth++)
    found = make(self, (conch_expression){CONCH_OP_OUTER, found->is_truth, .a = found});
  return found;
}

static tree field_of(parser *self, size_t depth, conch_text field) {
  tree found = find_field(self, depth, field);
  return found ? found
               : fail(self, conch_menu_refuse_name(self->menu, last_line(self), "field",
                                                   self->scopes[depth].base, field));
}

static tree difference_in(parser *self, conch_text field) {
  tree inner = field_of(self, self->depth, field);
  return combine(self, CONCH_OP_SUBTRACT, inner, field_of(self, self->depth - 1, field), "a cone");
}

// deta, dphi or dr, from the outer object; NULL for another name.
static tree find_distance(parser *self, conch_text name) {
  if (conch_text_is(name, "deta")) return difference_in(self, CONCH_TEXT("eta"));
  if (conch_text_is(name, "dphi"))
    return call(self, "wrap", difference_in(self, CONCH_TEXT("phi")));
  if (!conch_text_is(name, "dr")) return NULL;
  tree eta = call(self, "square", find_distance(self, CONCH_TEXT("deta")));
  tree phi = call(self, "square", find_distance(self, CONCH_TEXT("dphi")));
  return call(self, "sqrt", combine(self, CONCH_OP_ADD, eta, phi, "dr"));
}

static tree parse_dotted(parser *self, conch_text owner) {
  conch_text field;
  if (!check(self, conch_phrase_name(self->words, &field))) return &nothing;
  if (conch_text_is(owner, "outer") && self->depth > 1)
    return field_of(self, self->depth - 1, field);
  conch_text name = tensor_name(self, owner, field);
  conch_product *product = conch_menu_find_product(self->menu, name);
  if (product && product->tensor.per_event) return use_product(self, product);
  for (size_t depth = self->depth; depth; depth--) {
    const conch_collection *scope = &self->scopes[depth];
    if (conch_text_equal(scope->base, owner) ||
        (scope->selection && conch_text_equal(scope->selection->statement->name, owner))) {
      return field_of(self, depth, field);
    }
  }
  const conch_definition *selection = conch_menu_find_definition(self->menu, owner);
  if (!product && !conch_menu_find_definition(self->menu, name) &&
      !(selection && selection->statement->keyword == CONCH_KEY_COLLECTION)) {
    return fail(self, conch_menu_refuse_name(self->menu, last_line(self), "field", owner, field));
  }
  return fail(
      self, conch_fail_at(last_line(self),
                          "an event has many values of '%.*s'; say which, as in max(%.*s of %.*s)",
                          CONCH_SHOW(name), CONCH_SHOW(field), CONCH_SHOW(owner)));
}

bool conch_expression_reserves(conch_text name) {
  static const char *const names[] = {"deta", "dphi", "dr", "true", "false", "pi"};
  for (size_t i = 0; i < CONCH_COUNT_OF(names); i++) {
    if (conch_text_is(name, names[i])) return true;
  }
  return false;
}

static tree parse_name(parser *self, conch_text name) {
  if (take(self, ".")) return parse_dotted(self, name);
  tree found = self->depth ? find_field(self, self->depth, name) : NULL;
  if (!found && self->depth > 1) found = find_distance(self, name);
  if (found) return found;
  if (conch_text_is(name, "true") || conch_text_is(name, "false"))
    return make(self, (conch_expression){CONCH_OP_CONSTANT, true, .constant = name.size == 4});
  if (conch_text_is(name, "pi")) return constant(self, 0x1.921fb54442d18p1);
  conch_product *product = conch_menu_find_product(self->menu, name);
  conch_definition *definition = conch_menu_find_definition(self->menu, name);
  conch_keyword keyword = definition ? definition->statement->keyword : CONCH_KEYWORDS;
  bool is_value = keyword == CONCH_KEY_VALUE || keyword == CONCH_KEY_FILTER;
  if (product && product->tensor.per_event) {
    if (!is_value) return use_product(self, product);
    return fail(
        self,
        conch_fail_at(last_line(self), "'%.*s' is both a tensor and the %s of line %d",
                      CONCH_SHOW(name), conch_keyword_names[keyword], definition->statement->line));
  }
  if (!definition) {
    return fail(self,
                conch_menu_refuse_name(self->menu, last_line(self), self->depth ? "field" : "value",
                                       self->scopes[self->depth].base, name));
  }
  if (is_value) return use_definition(self, CONCH_OP_VALUE, definition);
  return fail(self, conch_fail_at(last_line(self), "'%.*s' is a %s, not a number or a condition",
                                  CONCH_SHOW(name), conch_keyword_names[keyword]));
}

// Aggregates and functions.

static tree parse_or(parser *self);
static tree parse_sum(parser *self);

// The cheap test of eta comes first, since it leaves few objects for the others.
static tree parse_cone(parser *self) {
  if (self->depth < 2) {
    return fail(self, conch_fail_at(last_line(self),
                                    "'within' needs an object at the centre, so it "
                                    "belongs in a field or in another collection's condition"));
  }
  tree radius = parse_sum(self);
  tree eta = call(self, "abs", find_distance(self, CONCH_TEXT("deta")));
  tree near = combine(self, CONCH_OP_BELOW, eta, radius, "'within'");
  tree inside =
      combine(self, CONCH_OP_BELOW, find_distance(self, CONCH_TEXT("dr")), radius, "'within'");
  tree cone = combine(self, CONCH_OP_AND, near, inside, "'within'");
  if (!conch_text_equal(self->scopes[self->depth].base, self->scopes[self->depth - 1].base))
    return cone;
  return combine(self, CONCH_OP_AND, cone, make(self, (conch_expression){CONCH_OP_ANOTHER}),
                 "'within'");
}

// NULL if there is none.
static tree parse_conditions(parser *self) {
  tree cone = take(self, "within") ? parse_cone(self) : NULL;
  tree condition = take(self, "where") ? typed(self, parse_or(self), true, "'where'") : NULL;
  return cone && condition ? combine(self, CONCH_OP_AND, cone, condition, "'where'")
         : cone            ? cone
                           : condition;
}

// The `of` that belongs to the brackets just opened; NULL if there is none.
static const conch_token *find_of(const conch_phrase *words) {
  int depth = 0;
  for (const conch_token *token = words->at; token < words->end && depth >= 0; token++) {
    if (!depth && conch_text_is(token->text, "of")) return token;
    depth += conch_text_is(token->text, "(") - conch_text_is(token->text, ")");
  }
  return NULL;
}

// The collection says what the names before `of` mean, so it is read first.
static tree parse_aggregate(parser *self, conch_operation operation, const conch_token *of) {
  conch_phrase *words = self->words;
  const conch_token *start = words->at;
  conch_expression node = {operation};
  if (self->depth == DEEPEST_SCOPE) {
    return fail(self,
                conch_fail_at(last_line(self), "collections nest at most %d deep in one expression",
                              DEEPEST_SCOPE));
  }
  if (of) words->at = of + 1;
  if (!check(self, conch_menu_take_collection(self->menu, words, self->needs, &node.collection)))
    return &nothing;
  for (const conch_definition *each = node.collection.selection; each;
       each = each->source.selection)
    node.height = CONCH_MAX(node.height, each->expression->height);
  size_t shallowest = self->shallowest;
  self->scopes[++self->depth] = node.collection;
  self->shallowest = SIZE_MAX;
  node.b = parse_conditions(self);
  if (of) {
    const conch_token *end = words->at;
    words->at = start;
    node.a = typed(self, parse_or(self), false, "'of'");
    expect(self, "of");
    words->at = end;
  }
  node.same_for_all = self->shallowest >= self->depth--;
  self->shallowest = CONCH_MIN(self->shallowest, shallowest);
  return make(self, node);
}

static tree parse_arguments(parser *self, conch_text name) {
  static const char *const aggregates[] = {"sum", "max", "min", "first"};
  if (conch_text_is(name, "count")) return parse_aggregate(self, CONCH_OP_COUNT, NULL);
  if (conch_text_is(name, "any")) {
    tree count = parse_aggregate(self, CONCH_OP_COUNT, NULL);
    return combine(self, CONCH_OP_BELOW, constant(self, 0), count, "any");
  }
  bool is_max = conch_text_is(name, "max"), is_min = conch_text_is(name, "min");
  const conch_token *of = find_of(self->words);
  for (size_t i = 0; i < CONCH_COUNT_OF(aggregates); i++) {
    if (!conch_text_is(name, aggregates[i])) continue;
    if (of) return parse_aggregate(self, (conch_operation)(CONCH_OP_SUM + i), of);
    if (!is_max && !is_min) {
      return fail(self,
                  conch_fail_at(last_line(self), "write it as in %s(pt of Track)", aggregates[i]));
    }
  }
  if (is_max || is_min || conch_text_is(name, "bit")) {
    tree first = parse_or(self);
    expect(self, ",");
    return combine(self,
                   is_max   ? CONCH_OP_GREATER
                   : is_min ? CONCH_OP_LESSER
                            : CONCH_OP_BIT,
                   first, parse_or(self),
                   is_max   ? "max"
                   : is_min ? "min"
                            : "bit");
  }
  const char *function = conch_arena_copy_text(self->menu->arena, name).data;
  if (!function) return fail(self, conch_out_of_memory());
  if (conch_unary_function_find(name)) return call(self, function, parse_or(self));
  return fail(self,
              conch_fail_at(last_line(self), "there is no function '%.*s'", CONCH_SHOW(name)));
}

// Operators, tightest first.

static tree closed_by(parser *self, tree inside, const char *bracket) {
  expect(self, bracket);
  return inside;
}

static tree parse_primary(parser *self) {
  conch_phrase *words = self->words;
  if (take(self, "(")) return closed_by(self, parse_or(self), ")");
  if (take(self, "|")) return closed_by(self, call(self, "abs", parse_sum(self)), "|");
  conch_token_kind kind = conch_phrase_ended(words) ? CONCH_TOKEN_END : words->at->kind;
  if (self->status) return &nothing;
  if (kind == CONCH_TOKEN_NUMBER) {
    double number = 0;
    check(self, conch_phrase_number(words, &number));
    return constant(self, number);
  }
  if (kind != CONCH_TOKEN_WORD)
    return fail(self, conch_phrase_refuse(words, "a number, a name or '('"));
  conch_text name = words->at++->text;
  return take(self, "(") ? closed_by(self, parse_arguments(self, name), ")")
                         : parse_name(self, name);
}

static tree nested(parser *self, tree (*parse)(parser *self)) {
  if (self->nesting == DEEPEST_NESTING) {
    return fail(self, conch_fail_at(last_line(self), "an expression nests at most %d deep",
                                    DEEPEST_NESTING));
  }
  self->nesting++;
  tree result = parse(self);
  self->nesting--;
  return result;
}

static tree parse_signed(parser *self) {
  if (take(self, "-")) {
    tree operand = nested(self, parse_signed);
    bool literal = operand->operation == CONCH_OP_CONSTANT && !operand->is_truth;
    return literal ? constant(self, -operand->constant) : call(self, "-", operand);
  }
  tree base = nested(self, parse_primary);
  return take(self, "^") ? combine(self, CONCH_OP_POWER, base, nested(self, parse_signed), "'^'")
                         : base;
}

static tree parse_product(parser *self) {
  tree left = parse_signed(self);
  for (bool times; (times = take(self, "*")) || take(self, "/");) {
    left = combine(self, times ? CONCH_OP_MULTIPLY : CONCH_OP_DIVIDE, left, parse_signed(self),
                   times ? "'*'" : "'/'");
  }
  return left;
}

static tree parse_sum(parser *self) {
  tree left = parse_product(self);
  for (bool plus; (plus = take(self, "+")) || take(self, "-");) {
    left = combine(self, plus ? CONCH_OP_ADD : CONCH_OP_SUBTRACT, left, parse_product(self),
                   plus ? "'+'" : "'-'");
  }
  return left;
}

// 1 < x <= 2 means both comparisons.
static tree parse_comparison(parser *self) {
  static const struct {
    const char *sign;
    conch_operation operation;
    bool swapped;
  } signs[] = {{"<", CONCH_OP_BELOW},       {"<=", CONCH_OP_AT_MOST},
               {">", CONCH_OP_BELOW, true}, {">=", CONCH_OP_AT_MOST, true},
               {"==", CONCH_OP_EQUAL},      {"!=", CONCH_OP_UNEQUAL}};
  tree left = parse_sum(self), all = NULL;
  for (size_t links = 0;; links++) {
    size_t i = 0;
    while (i < CONCH_COUNT_OF(signs) && !take(self, signs[i].sign)) i++;
    if (take(self, "=")) fail(self, conch_fail_at(last_line(self), "write '==' to compare"));
    if (i == CONCH_COUNT_OF(signs)) return all ? all : left;
    if (links == 2)
      return fail(self, conch_fail_at(last_line(self), "join these comparisons with 'and'"));
    tree right = parse_sum(self);
    tree link = combine(self, signs[i].operation, signs[i].swapped ? right : left,
                        signs[i].swapped ? left : right, "a comparison");
    all = all ? combine(self, CONCH_OP_AND, all, link, "'and'") : link;
    left = right;
  }
}

static tree parse_not(parser *self) {
  if (!take(self, "not")) return parse_comparison(self);
  return combine(self, CONCH_OP_NOT, nested(self, parse_not), NULL, "'not'");
}

static tree parse_and(parser *self) {
  tree left = parse_not(self);
  while (take(self, "and")) left = combine(self, CONCH_OP_AND, left, parse_not(self), "'and'");
  return left;
}

static tree parse_or(parser *self) {
  tree left = parse_and(self);
  while (take(self, "or")) left = combine(self, CONCH_OP_OR, left, parse_and(self), "'or'");
  return left;
}

conch_status conch_expression_parse(conch_menu *menu, conch_phrase *words,
                                    const conch_collection *scope, conch_expected expected,
                                    conch_producer_set *needs,
                                    const conch_expression **out_expression) {
  parser self = {menu, words, needs, .depth = scope != NULL, .shallowest = SIZE_MAX};
  if (scope) self.scopes[1] = *scope;
  *out_expression = parse_or(&self);
  if (expected == CONCH_A_TRUTH)
    typed(&self, *out_expression, true, scope ? "'where'" : "a filter");
  return self.status;
}
