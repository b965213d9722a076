// The state of one render. The first error sticks: from then on nothing is computed and functions
// give undefined or empty values, so callers check only where they loop or use memory.
#pragma once

#include "base/bytes.h"
#include "text/jinja/syntax.h"
#include "text/unicode.h"

typedef struct jinja_scope {
  struct jinja_scope *outer;
  conch_value variables;  // a dict
} jinja_scope;

typedef struct jinja_run {
  conch_text source;
  conch_arena *arena;
  int64_t unix_seconds;
  conch_status status;
  const char *at;  // what is being computed, for errors
  size_t steps, memory, depth;
  jinja_scope *scope;
  // The output. Strings are built at its end too, and then moved to the arena.
  conch_bytes out;
} jinja_run;

typedef struct jinja_arguments {
  conch_text name;       // of what is called
  conch_value subject;   // what a filter, test or method applies to
  conch_value values;    // a tuple
  conch_value keywords;  // a dict
} jinja_arguments;

typedef conch_value jinja_function(jinja_run *run, const jinja_arguments *call);

typedef struct jinja_builtin {
  const char *name;
  jinja_function *function;
} jinja_builtin;

typedef struct jinja_callable {
  conch_text name;
  conch_value subject;       // of a method
  jinja_function *function;  // NULL for a macro, and for what Python has and conch lacks
  const jinja_node *macro;
  jinja_scope *scope;  // where the macro was defined
} jinja_callable;

typedef struct jinja_loop {
  conch_value items;
  size_t index;
} jinja_loop;

#define JINJA_UNDEFINED ((conch_value){0})
#define JINJA_NONE ((conch_value){.kind = CONCH_VALUE_NONE})

// Errors and limits (runtime.c).

// These give the place in the source, and return undefined.
conch_value conch_jinja_fail(jinja_run *run, conch_status status);
conch_value conch_jinja_refuse(jinja_run *run, const char *what, conch_text name);
// "WHAT does not work on TYPE"; for undefined, what is missing.
conch_value conch_jinja_misuse(jinja_run *run, conch_text what, conch_value value);

// These return whether the run goes on. After a successful `enter`, take 1 from `depth`.
bool conch_jinja_spend(jinja_run *run, size_t steps);
bool conch_jinja_spend_on_bytes(jinja_run *run, size_t size);
bool conch_jinja_enter(jinja_run *run);
// Zeroed, or NULL.
void *conch_jinja_allocate(jinja_run *run, size_t count, size_t size);

void conch_jinja_write(jinja_run *run, conch_text text);
void conch_jinja_write_character(jinja_run *run, uint32_t character);
// Takes what was written from `start` on as a string.
conch_value conch_jinja_take_string(jinja_run *run, size_t start);

// For collections that began empty, and only these functions have grown.
void conch_jinja_append(jinja_run *run, conch_value *list, conch_value item);
void conch_jinja_put(jinja_run *run, conch_value *dict, conch_value key, conch_value value);
// NULL if the dict lacks the key.
conch_value *conch_jinja_find(jinja_run *run, conch_value dict, conch_value key);

// Sorts a call's arguments into `out`, in the order of `names`, which has spaces between them.
// What is not given keeps its value. The first `required` must be.
bool conch_jinja_bind(jinja_run *run, const jinja_arguments *call, const char *names,
                      size_t required, conch_value *out);
// NULL if `table`, which ends with an empty entry, lacks the name.
jinja_function *conch_jinja_look_up(const jinja_builtin *table, conch_text name);
bool conch_jinja_is_among(conch_text word, const char *words);
conch_value conch_jinja_callable(jinja_run *run, jinja_callable callable);

// Operators (operators.c).

bool conch_jinja_equal(jinja_run *run, conch_value left, conch_value right);
// -1, 0 or 1; or 2 if a NaN leaves them without an order.
int conch_jinja_order(jinja_run *run, conch_value left, conch_value right);
bool conch_jinja_compare(jinja_run *run, conch_text symbol, conch_value left, conch_value right);
conch_value conch_jinja_compute(jinja_run *run, conch_text symbol, conch_value left,
                                conch_value right);

// Parts of values (access.c).

conch_value conch_jinja_attribute(jinja_run *run, conch_value object, conch_text name);
conch_value conch_jinja_item(jinja_run *run, conch_value object, conch_value key);
conch_value conch_jinja_slice(jinja_run *run, conch_value object, const conch_value bounds[3]);
// What a loop over the value sees, as a list.
conch_value conch_jinja_iterate(jinja_run *run, conch_value value);
// A dict's keys and values, as a list of tuples.
conch_value conch_jinja_pairs(jinja_run *run, conch_value dict);
// A stable sort of a list's items by `keys`, which has one for each and is sorted with them.
void conch_jinja_sort(jinja_run *run, conch_value list, conch_value *keys, bool reversed);

// Values as text (print.c).

void conch_jinja_print(jinja_run *run, conch_value value);  // as Python's str()
conch_value conch_jinja_to_string(jinja_run *run, conch_value value);
jinja_function conch_jinja_to_json;

// What templates call (filters.c, tests.c, methods.c, functions.c).

conch_value conch_jinja_filter(jinja_run *run, const jinja_arguments *call);
bool conch_jinja_test(jinja_run *run, const jinja_arguments *call);
// These give undefined if Python has no such thing.
conch_value conch_jinja_method(jinja_run *run, conch_value object, conch_text name);
conch_value conch_jinja_global(jinja_run *run, conch_text name);

// Methods of strings that are filters too.
jinja_function conch_jinja_strip, conch_jinja_replace, conch_jinja_change_case;

// The tree (evaluate.c, execute.c).

conch_value conch_jinja_evaluate(jinja_run *run, const jinja_node *node);
conch_value conch_jinja_call_macro(jinja_run *run, const jinja_callable *macro,
                                   const jinja_arguments *call);
void conch_jinja_execute(jinja_run *run, const jinja_node *body);
