#include "text/jinja/parser.h"

enum { MAX_NESTING = 100 };

jinja_node *conch_jinja_node(jinja_parser *self, jinja_node_kind kind) {
  jinja_node *node = CONCH_ARENA_NEW(self->scanner.arena, jinja_node, 1);
  if (!node) {
    conch_jinja_stop_scanning(&self->scanner, conch_out_of_memory());
    node = &self->spare;
  }
  node->kind = kind;
  node->at = self->scanner.token.text.data;
  return node;
}

void conch_jinja_descend(jinja_parser *self) {
  if (++self->depth <= MAX_NESTING) return;
  conch_jinja_stop_scanning(&self->scanner, conch_invalid("nested more than %d deep", MAX_NESTING));
}

bool conch_jinja_is_at(const jinja_parser *self, const char *word) {
  const jinja_token *token = &self->scanner.token;
  return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SYMBOL) &&
         conch_text_is(token->text, word);
}

bool conch_jinja_accept(jinja_parser *self, const char *word) {
  if (!conch_jinja_is_at(self, word)) return false;
  conch_jinja_advance(&self->scanner);
  return true;
}

static void reject(jinja_parser *self, const char *wanted, const char *quote) {
  jinja_scanner *scanner = &self->scanner;
  conch_jinja_stop_scanning(
      scanner, scanner->token.kind == JINJA_TOKEN_END
                   ? conch_invalid("expected %s%s%s, but the template ends", quote, wanted, quote)
                   : conch_invalid("expected %s%s%s, found '%.*s'", quote, wanted, quote,
                                   CONCH_SHOW(scanner->token.text)));
}

void conch_jinja_reject(jinja_parser *self, const char *wanted) {
  reject(self, wanted, "");
}

void conch_jinja_expect(jinja_parser *self, const char *word) {
  if (!conch_jinja_accept(self, word)) reject(self, word, "'");
}

conch_text conch_jinja_expect_name(jinja_parser *self) {
  conch_text name = self->scanner.token.text;
  if (self->scanner.token.kind != JINJA_TOKEN_NAME) conch_jinja_reject(self, "a name");
  conch_jinja_advance(&self->scanner);
  return name;
}

bool conch_jinja_next_in_list(jinja_parser *self, bool is_first, const char *closing) {
  if (!is_first && !conch_jinja_accept(self, ",")) {
    conch_jinja_expect(self, closing);
    return false;
  }
  return !conch_jinja_accept(self, closing) && !self->scanner.status;
}
