// What the parsers of expressions and of statements share. After an error they still return nodes,
// which mean nothing, so only the outermost caller checks.
#pragma once

#include "text/jinja/scanner.h"

typedef struct jinja_parser {
  jinja_scanner scanner;
  unsigned depth;
  bool in_loop;
  jinja_node spare;  // given out when memory has run out
} jinja_parser;

// A node at the current token.
jinja_node *conch_jinja_node(jinja_parser *self, jinja_node_kind kind);
// Counts a level of nesting, which the caller takes back.
void conch_jinja_descend(jinja_parser *self);

// For names and symbols.
bool conch_jinja_is_at(const jinja_parser *self, const char *word);
bool conch_jinja_accept(jinja_parser *self, const char *word);
void conch_jinja_expect(jinja_parser *self, const char *word);
conch_text conch_jinja_expect_name(jinja_parser *self);
// Fails with "expected WANTED, found ...".
void conch_jinja_reject(jinja_parser *self, const char *wanted);
// Passes the comma before the next item of a list; or the `closing` symbol, and returns false.
bool conch_jinja_next_in_list(jinja_parser *self, bool is_first, const char *closing);

jinja_node *conch_jinja_parse_expression(jinja_parser *self);
// One expression, or several with commas between, which are a tuple.
jinja_node *conch_jinja_parse_tuple(jinja_parser *self, bool with_conditionals);

// Puts `node` at the end of a list, and returns the new end.
static inline jinja_node **conch_jinja_link(jinja_node **end, jinja_node *node) {
  *end = node;
  return &node->next;
}
