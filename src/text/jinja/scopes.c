// Jinja settles which scope a name belongs to before it runs anything. If a scope's first mention
// of a name is an assignment outside any `if`, and no scope around it mentions the name, then that
// variable is undefined until it is assigned, even to inner scopes and even if the caller gave one.
// This pass makes that explicit, by starting the scope with an assignment of the undefined value.
#include "text/jinja/syntax.h"
#include "text/template.h"

enum { MOST_NAMES = 1024 };

typedef struct analysis {
  conch_arena *arena;
  conch_text *names;  // those that the open scopes mention, outermost first
  size_t count;
  conch_status status;
} analysis;

// Whether it is the first mention.
static bool mention(analysis *self, conch_text name) {
  if (self->status) return false;
  for (size_t i = self->count; i-- > 0;) {
    if (conch_text_equal(self->names[i], name)) return false;
  }
  if (self->count == MOST_NAMES) {
    self->status = conch_invalid("the template has more than %d variables at once", MOST_NAMES);
    return false;
  }
  self->names[self->count++] = name;
  return true;
}

// Anything deeper than the limit fails when it is evaluated.
static void read_names(analysis *self, const jinja_node *list, unsigned depth) {
  for (; list && depth < CONCH_TEMPLATE_MAX_DEPTH; list = list->next) {
    if (list->kind == JINJA_NAME) mention(self, list->name);
    read_names(self, list->a, depth + 1);
    read_names(self, list->b, depth + 1);
    read_names(self, list->c, depth + 1);
  }
}

// `start` is the scope's first statement, or NULL inside an `if`.
static void assign_name(analysis *self, const jinja_node *named, jinja_node **start) {
  if (!mention(self, named->name) || !start) return;
  jinja_node *nodes = CONCH_ARENA_NEW(self->arena, jinja_node, 3);
  if (!nodes) {
    self->status = conch_out_of_memory();
    return;
  }
  nodes[0] = (jinja_node){JINJA_SET, named->at, .a = &nodes[1], .b = &nodes[2], .next = *start};
  nodes[1] = (jinja_node){JINJA_NAME, named->at, .name = named->name};
  nodes[2] = (jinja_node){JINJA_LITERAL, named->at, .value = conch_undefined_value(named->name)};
  *start = nodes;
}

static void assign_names(analysis *self, const jinja_node *targets, jinja_node **start) {
  for (; targets; targets = targets->next) {
    if (targets->kind == JINJA_NAME) assign_name(self, targets, start);
    assign_names(self, targets->a, targets->kind == JINJA_TUPLE ? start : NULL);
  }
}

static void visit_own_level(analysis *self, const jinja_node *node, jinja_node **start) {
  for (; node; node = node->next) {
    switch (node->kind) {
    case JINJA_PRINT: read_names(self, node->a, 0); break;
    case JINJA_IF: visit_own_level(self, node->a, NULL); break;
    case JINJA_BRANCH:
      read_names(self, node->a, 0);
      visit_own_level(self, node->b, NULL);
      break;
    case JINJA_FOR: read_names(self, node->a->b, 0); break;
    case JINJA_SET:
      read_names(self, node->b, 0);
      assign_names(self, node->a, start);
      break;
    case JINJA_MACRO: assign_name(self, node, start); break;
    default: break;
    }
  }
}

static void visit_scope(analysis *self, const jinja_node *parameters, jinja_node **body);

static void visit_inner_scopes(analysis *self, jinja_node *node) {
  for (; node; node = node->next) {
    switch (node->kind) {
    case JINJA_IF: visit_inner_scopes(self, node->a); break;
    case JINJA_BRANCH: visit_inner_scopes(self, node->b); break;
    case JINJA_FOR:
      visit_scope(self, node->a->a, &node->b);
      visit_scope(self, NULL, &node->c);
      break;
    case JINJA_SET: visit_scope(self, NULL, &node->c); break;
    case JINJA_MACRO: visit_scope(self, node->a, &node->b); break;
    case JINJA_SCOPE: visit_scope(self, NULL, &node->a); break;
    default: break;
    }
  }
}

static void visit_scope(analysis *self, const jinja_node *parameters, jinja_node **body) {
  size_t outer_count = self->count;
  read_names(self, parameters, 0);
  visit_own_level(self, *body, body);
  visit_inner_scopes(self, *body);
  self->count = outer_count;
}

conch_status conch_jinja_settle_scopes(jinja_node **body, conch_arena *arena) {
  conch_text names[MOST_NAMES];
  analysis self = {arena, names};
  visit_scope(&self, NULL, body);
  return self.status;
}
