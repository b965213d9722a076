// A template as a tree.
#pragma once

#include "text/value.h"

// After each kind, what its parts a, b and c are. Lists of nodes are linked through `next`.
typedef enum jinja_node_kind {
  JINJA_LITERAL,
  JINJA_NAME,
  JINJA_LIST,         // items
  JINJA_TUPLE,        // items
  JINJA_DICT,         // keys and values in turn
  JINJA_ATTRIBUTE,    // object
  JINJA_ITEM,         // object, key
  JINJA_SLICE,        // object, a list of start, stop and step
  JINJA_CALL,         // function, arguments
  JINJA_FILTER,       // value, arguments
  JINJA_TEST,         // value, arguments
  JINJA_NOT,          // operand
  JINJA_SIGN,         // operand
  JINJA_ARITHMETIC,   // left, right
  JINJA_COMPARISON,   // left, a list of JINJA_COMPARED
  JINJA_COMPARED,     // right
  JINJA_AND,          // left, right
  JINJA_OR,           // left, right
  JINJA_CONDITIONAL,  // condition, value, alternative

  JINJA_PRINT,    // value
  JINJA_IF,       // a list of JINJA_BRANCH
  JINJA_BRANCH,   // condition or NULL, body
  JINJA_FOR,      // JINJA_ITERATE, body, what follows `else`
  JINJA_ITERATE,  // target, items, condition
  JINJA_SET,      // target, value or NULL, body
  JINJA_MACRO,    // parameters: names, whose a is their default; body
  JINJA_SCOPE,    // body
  JINJA_BREAK,
  JINJA_CONTINUE,
} jinja_node_kind;

typedef struct jinja_node {
  jinja_node_kind kind;
  const char *at;      // in the source
  conch_text name;     // or the operator
  conch_text keyword;  // of an argument that has one
  conch_value value;   // of a literal
  struct jinja_node *a, *b, *c, *next;
} jinja_node;

// `source` is UTF-8, ends its lines with LF alone, and must outlive the tree.
conch_status conch_jinja_parse(conch_text source, conch_arena *arena, jinja_node **out_body);
// The last step of that, for a tree without errors.
conch_status conch_jinja_settle_scopes(jinja_node **body, conch_arena *arena);
