#include "backends/trigger/script.h"

#include <inttypes.h>

enum { MOST_STATEMENTS = 16384 };

const char *const conch_keyword_names[CONCH_KEYWORDS] = {
    "producer", "collection", "field",    "value",   "filter", "path",    "prescale",
    "keep",     "input",      "modifier", "remove",  "set",    "offload", "model",
    "version",  "server",     "fallback", "timeout", "prefix", "for",     "output"};

typedef enum place { IN_MENU, IN_MODIFIER, IN_PRODUCER } place;

static bool belongs(conch_keyword keyword, place where) {
  if (where == IN_PRODUCER) return keyword == CONCH_KEY_INPUT || keyword >= CONCH_KEY_SET;
  if (where == IN_MENU) return keyword <= CONCH_KEY_MODIFIER;
  return keyword <= CONCH_KEY_OFFLOAD && keyword != CONCH_KEY_MODIFIER;
}

// CONCH_KEYWORDS if the token is none that may stand there.
static conch_keyword keyword_of(const conch_token *token, place where) {
  conch_keyword keyword = 0;
  while (keyword < CONCH_KEYWORDS &&
         !(belongs(keyword, where) && conch_text_is(token->text, conch_keyword_names[keyword]))) {
    keyword++;
  }
  return keyword;
}

static bool has_block(conch_keyword keyword) {
  return keyword == CONCH_KEY_PRODUCER || keyword == CONCH_KEY_MODIFIER;
}

// All up to `stop`, since a parameter's or a tensor's name may be any text.
static conch_status take_text_until(conch_phrase *body, const char *stop, conch_arena *arena,
                                    conch_text *out_text) {
  conch_phrase text = *body;
  while (!conch_phrase_ended(body) && !conch_phrase_has(body, stop)) body->at++;
  text.end = body->at;
  return conch_phrase_rest(&text, arena, out_text);
}

conch_status conch_statement_name(conch_statement *statement, conch_arena *arena) {
  conch_keyword keyword = statement->keyword;
  conch_phrase *body = &statement->body;
  *body = statement->words;
  statement->name = CONCH_TEXT("");
  if (keyword == CONCH_KEY_SET) return take_text_until(body, "=", arena, &statement->name);
  if (keyword == CONCH_KEY_OUTPUT) return take_text_until(body, "as", arena, &statement->name);
  if (keyword == CONCH_KEY_INPUT && !conch_phrase_ended(body) &&
      body->at->kind == CONCH_TOKEN_STRING) {
    return take_text_until(body, "=", arena, &statement->name);
  }
  if (keyword > CONCH_KEY_MODIFIER || keyword == CONCH_KEY_KEEP) return CONCH_OK;
  CONCH_TRY(conch_phrase_tensor(body, arena, &statement->name.data));
  statement->name = conch_text_of(statement->name.data);
  bool dotted = body->at - statement->words.at > 1;
  if (keyword == CONCH_KEY_INPUT || dotted == (keyword == CONCH_KEY_FIELD)) return CONCH_OK;
  return conch_fail_at(
      statement->line,
      dotted ? "a %s's name cannot have a dot" : "a %s is named as in Track.isolation",
      conch_keyword_names[keyword]);
}

// Statements that can repeat each other have the same one.
static conch_keyword namespace_of(conch_keyword keyword) {
  return keyword <= CONCH_KEY_PATH ? CONCH_KEY_PRODUCER : keyword;
}

static bool may_repeat(conch_keyword keyword) {
  return keyword == CONCH_KEY_KEEP || keyword == CONCH_KEY_SERVER;
}

conch_statement **conch_script_find_rival(conch_statement **first, const conch_statement *like) {
  for (; *first; first = &(*first)->next) {
    if (namespace_of((*first)->keyword) == namespace_of(like->keyword) &&
        conch_text_equal((*first)->name, like->name) &&
        (!may_repeat(like->keyword) || conch_phrase_equal((*first)->words, like->words))) {
      break;
    }
  }
  return first;
}

const conch_statement *conch_script_find(const conch_statement *first, conch_keyword keyword) {
  while (first && first->keyword != keyword) first = first->next;
  return first;
}

typedef struct reader {
  conch_phrase text;
  conch_arena *arena;
  size_t statements;
} reader;

static bool ends_statement(const conch_phrase *text, place where) {
  return conch_phrase_ended(text) || conch_phrase_has(text, ";") || conch_phrase_has(text, "{") ||
         conch_phrase_has(text, "}") ||
         (text->at->starts_line && keyword_of(text->at, where) != CONCH_KEYWORDS);
}

static conch_status read_list(reader *self, place where, conch_statement **out_first);

static conch_status read_block(reader *self, conch_statement *statement) {
  CONCH_TRY(conch_phrase_expect_end(&statement->body));
  CONCH_TRY(conch_phrase_expect(&self->text, "{"));
  place inside = statement->keyword == CONCH_KEY_PRODUCER ? IN_PRODUCER : IN_MODIFIER;
  CONCH_TRY(read_list(self, inside, &statement->first_inside));
  if (conch_phrase_take(&self->text, "}")) return CONCH_OK;
  return conch_fail_at(statement->line, "the '{' of '%s' is not closed", statement->name.data);
}

static conch_status read_statement(reader *self, place where, conch_statement *statement) {
  static const char *const expected[] = {
      "producer, collection, field, value, filter, path, prescale, keep, input or modifier",
      "offload, set, remove, a definition or '}'",
      "model, version, set, offload, server, fallback, timeout, prefix, for, input, output or '}'"};
  conch_phrase *text = &self->text;
  statement->keyword = keyword_of(text->at, where);
  statement->line = text->at->line;
  if (statement->keyword == CONCH_KEYWORDS) return conch_phrase_refuse(text, expected[where]);
  if (++self->statements > MOST_STATEMENTS)
    return conch_fail_at(statement->line, "a menu has at most %d statements", MOST_STATEMENTS);
  statement->words.at = ++text->at;
  while (!ends_statement(text, where)) text->at++;
  statement->words.end = text->at;
  CONCH_TRY(conch_statement_name(statement, self->arena));
  return has_block(statement->keyword) ? read_block(self, statement) : CONCH_OK;
}

static conch_status read_list(reader *self, place where, conch_statement **out_first) {
  for (conch_statement **last = out_first;; last = &(*last)->next) {
    while (conch_phrase_take(&self->text, ";")) continue;
    if (conch_phrase_ended(&self->text) || (where != IN_MENU && conch_phrase_has(&self->text, "}")))
      return CONCH_OK;
    conch_statement *statement = CONCH_ARENA_NEW(self->arena, conch_statement, 1);
    if (!statement) return conch_out_of_memory();
    CONCH_TRY(read_statement(self, where, statement));
    const conch_statement *rival = *conch_script_find_rival(out_first, statement);
    if (rival && !(where == IN_MODIFIER && !statement->name.size)) {
      return conch_fail_at(
          statement->line, "'%s' stands in line %d already",
          rival->name.size ? rival->name.data : conch_keyword_names[rival->keyword], rival->line);
    }
    *last = statement;
  }
}

conch_status conch_script_read(conch_text text, conch_arena *arena, conch_statement **out_first) {
  reader self = {.arena = arena};
  *out_first = NULL;
  CONCH_TRY(conch_tokenise(text, arena, &self.text));
  int line = conch_phrase_line(&self.text);
  if (!conch_phrase_take(&self.text, "menu") || !conch_phrase_take(&self.text, "format"))
    return conch_fail_at(line, "a menu starts with 'menu format %d'", CONCH_MENU_FORMAT_VERSION);
  uint64_t version;
  CONCH_TRY(conch_phrase_count(&self.text, &version));
  if (version != CONCH_MENU_FORMAT_VERSION) {
    return conch_fail_at(line, "the menu has format %" PRIu64 ", and this conch reads format %d",
                         version, CONCH_MENU_FORMAT_VERSION);
  }
  return read_list(&self, IN_MENU, out_first);
}

bool conch_statement_equal(const conch_statement *a, const conch_statement *b) {
  if (a->keyword != b->keyword || !conch_phrase_equal(a->words, b->words)) return false;
  for (a = a->first_inside, b = b->first_inside; a && b; a = a->next, b = b->next) {
    if (!conch_statement_equal(a, b)) return false;
  }
  return !a && !b;
}

static void print_words(const conch_statement *statement, const char *indent, conch_bytes *out) {
  conch_bytes_printf(out, "%s%s", indent, conch_keyword_names[statement->keyword]);
  for (const conch_token *token = statement->words.at; token < statement->words.end; token++) {
    if (token->starts_line) {
      conch_bytes_printf(out, "\n%s    ", indent);
    } else if (token->spaced || token == statement->words.at) {
      conch_bytes_append_char(out, ' ');
    }
    conch_bytes_append_text(out, token->text);
  }
}

static void end_line(const conch_statement *statement, const char *remark, conch_bytes *out) {
  if (remark || statement->changed_by) conch_bytes_append_string(out, "  #");
  if (remark) conch_bytes_printf(out, " %s%s", remark, statement->changed_by ? ";" : "");
  if (statement->changed_by)
    conch_bytes_printf(out, " by modifier %s", statement->changed_by->name.data);
  conch_bytes_append_char(out, '\n');
}

void conch_statement_print(const conch_statement *statement, const char *remark, conch_bytes *out) {
  print_words(statement, "", out);
  if (has_block(statement->keyword)) conch_bytes_append_string(out, " {");
  end_line(statement, remark, out);
  for (const conch_statement *each = statement->first_inside; each; each = each->next) {
    print_words(each, "    ", out);
    end_line(each, NULL, out);
  }
  if (has_block(statement->keyword)) conch_bytes_append_string(out, "}\n");
}
