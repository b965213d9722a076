// Chat templates: the part of Jinja that they use, set up as in transformers. A statement, filter,
// test or method outside it is refused by name, with CONCH_UNSUPPORTED. A compiled template never
// changes, so any number of threads may render it.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "base/text.h"

// A render that needs more fails with CONCH_INVALID_ARGUMENT, since trying again cannot help.
enum {
  CONCH_TEMPLATE_MAX_SOURCE = 1 << 20,
  CONCH_TEMPLATE_MAX_STEPS = 8 << 20,
  CONCH_TEMPLATE_MAX_DEPTH = 256,  // of statements, expressions and macro calls together
  CONCH_TEMPLATE_MAX_OUTPUT = 16 << 20,
  CONCH_TEMPLATE_MAX_MEMORY = 256 << 20,
};

typedef struct conch_template conch_template;

// Copies `source`. Errors give the line and column.
conch_status conch_template_compile(conch_text source, conch_template **out_template);
void conch_template_destroy(conch_template *template);

typedef struct conch_template_message {
  conch_text role, content;
} conch_template_message;

// What the template sees. All text is UTF-8.
typedef struct conch_template_input {
  const conch_template_message *messages;
  size_t message_count;
  bool add_generation_prompt;
  conch_text bos_token, eos_token;  // undefined if empty
  // Empty, or a JSON object whose members become variables and win over the fields above: `tools`,
  // `enable_thinking`, or `messages` that have more than a role and content.
  conch_text variables;
  int64_t unix_seconds;  // the time that strftime_now prints, as UTC; 0 reads the clock
} conch_template_input;

// The text lies in `arena`; all other memory is recycled. A template that calls raise_exception
// fails with CONCH_INVALID_ARGUMENT and exactly its message.
conch_status conch_template_render(const conch_template *template,
                                   const conch_template_input *input, conch_arena *arena,
                                   conch_text *out_text);
