// The menu's expressions, as trees. docs/menus.md has the language.
//
// An expression stands in a scope: the event, or the objects of a collection. It is evaluated for
// many of the scope's objects at once. An aggregate opens a scope within the one it stands in.
#pragma once

#include "backends/trigger/menu.h"

typedef enum conch_operation {
  // Numbers.
  CONCH_OP_CONSTANT,
  CONCH_OP_PRODUCT,  // its `element` for each object, or for the event
  CONCH_OP_FIELD,    // these two: a definition's result, which may also be a truth
  CONCH_OP_VALUE,
  CONCH_OP_OUTER,  // `a` for the object whose aggregate this scope is
  CONCH_OP_FUNCTION,
  CONCH_OP_ADD,
  CONCH_OP_SUBTRACT,
  CONCH_OP_MULTIPLY,
  CONCH_OP_DIVIDE,
  CONCH_OP_POWER,
  CONCH_OP_LESSER,
  CONCH_OP_GREATER,
  // Of `a`, over the objects of `collection` for which `b`, if any, holds.
  CONCH_OP_COUNT,
  CONCH_OP_SUM,
  CONCH_OP_MAXIMUM,
  CONCH_OP_MINIMUM,
  CONCH_OP_FIRST,
  // Truths, which are 1 or 0.
  CONCH_OP_BELOW,
  CONCH_OP_AT_MOST,
  CONCH_OP_EQUAL,
  CONCH_OP_UNEQUAL,
  CONCH_OP_BIT,
  CONCH_OP_AND,
  CONCH_OP_OR,
  CONCH_OP_NOT,
  CONCH_OP_ANOTHER,  // the object is not the outer one
} conch_operation;

typedef void conch_unary_function(double *values, size_t count);

struct conch_expression {
  conch_operation operation;
  bool is_truth;
  bool same_for_all;  // of its scope's objects, so it is evaluated for one
  unsigned height;    // definitions included
  const conch_expression *a, *b;
  union {
    double constant;
    conch_unary_function *function;
    const conch_definition *definition;
    conch_collection collection;
    struct {
      const conch_product *product;
      size_t element;
    };
  };
};

typedef enum conch_expected { CONCH_ANY_TYPE, CONCH_A_TRUTH } conch_expected;

// Takes an expression from `words`, and adds the producers that it needs to `needs`. `scope` is
// NULL for the event.
conch_status conch_expression_parse(conch_menu *menu, conch_phrase *words,
                                    const conch_collection *scope, conch_expected expected,
                                    conch_producer_set *needs,
                                    const conch_expression **out_expression);

// Whether a value of that name would be hidden.
bool conch_expression_reserves(conch_text name);

// NULL if there is none of that name. "-" negates, and "wrap" brings an angle within pi of 0.
conch_unary_function *conch_unary_function_find(conch_text name);
