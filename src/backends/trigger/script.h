// A menu as a list of statements, before any name is looked up. Modifiers edit this form, and it
// prints as a menu again.
//
// A statement starts with its keyword, at the start of a line or after `{` or `;`, and lasts until
// the next. A producer's and a modifier's statements stand in braces.
#pragma once

#include "backends/trigger/tokens.h"
#include "base/bytes.h"

enum { CONCH_MENU_FORMAT_VERSION = 1 };

typedef enum conch_keyword {
  // In a menu, and in a modifier.
  CONCH_KEY_PRODUCER,
  CONCH_KEY_COLLECTION,
  CONCH_KEY_FIELD,
  CONCH_KEY_VALUE,
  CONCH_KEY_FILTER,
  CONCH_KEY_PATH,
  CONCH_KEY_PRESCALE,
  CONCH_KEY_KEEP,
  CONCH_KEY_INPUT,  // and in a producer
  // In a menu.
  CONCH_KEY_MODIFIER,
  // In a modifier.
  CONCH_KEY_REMOVE,
  // In a producer, and in a modifier.
  CONCH_KEY_SET,
  CONCH_KEY_OFFLOAD,
  // In a producer.
  CONCH_KEY_MODEL,
  CONCH_KEY_VERSION,
  CONCH_KEY_SERVER,
  CONCH_KEY_FALLBACK,
  CONCH_KEY_TIMEOUT,
  CONCH_KEY_PREFIX,
  CONCH_KEY_FOR,
  CONCH_KEY_OUTPUT,
  CONCH_KEYWORDS,
} conch_keyword;

extern const char *const conch_keyword_names[CONCH_KEYWORDS];

typedef struct conch_statement {
  conch_keyword keyword;
  int line;
  conch_phrase words;  // after the keyword
  // What it defines or sets: a field is COLLECTION_FIELD. It ends in NUL, and may be empty.
  conch_text name;
  conch_phrase body;  // after the name
  struct conch_statement *next, *first_inside;
  const struct conch_statement *changed_by;  // the modifier, if any
} conch_statement;

// Refuses a name that is defined twice. The statements point into `text`.
conch_status conch_script_read(conch_text text, conch_arena *arena, conch_statement **out_first);

// Gives `statement` its name and body, from its keyword and words.
conch_status conch_statement_name(conch_statement *statement, conch_arena *arena);
// The link that leads to the statement which `like` would repeat, or else the list's last link.
conch_statement **conch_script_find_rival(conch_statement **first, const conch_statement *like);
// The first with that keyword, from `first` on; NULL if there is none.
const conch_statement *conch_script_find(const conch_statement *first, conch_keyword keyword);

#define CONCH_EACH_STATEMENT(each, first, keyword)                            \
  for (const conch_statement *each = conch_script_find(first, keyword); each; \
       (each) = conch_script_find((each)->next, keyword))

bool conch_statement_equal(const conch_statement *a, const conch_statement *b);
// `remark` is a comment for its first line, or NULL.
void conch_statement_print(const conch_statement *statement, const char *remark, conch_bytes *out);
