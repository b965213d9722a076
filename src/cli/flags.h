// The command line. A command describes its flags as tables, which give both parsing and help.
//
// `--flag=value` and `--flag value` are the same, and `--` ends the flags. A switch is true when
// bare, and also takes Triton's true, on, 1, false, off and 0 in any case. If a flag that holds one
// value is repeated, the last counts.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"

typedef struct conch_words {
  const char **items;
  size_t count;
} conch_words;

// At most one of the targets is set, and says what kind of flag this is. With none, the flag takes
// a value and drops it. Targets hold their defaults beforehand.
typedef struct conch_flag {
  const char *name;   // without the dashes; NULL ends a table
  const char *value;  // what the help calls the value, such as "DIR"; NULL for a switch
  const char *help;   // NULL leaves the flag out of the help

  bool *boolean;
  int64_t *integer;  // from `least` to `most`
  const char **text;
  conch_words *words;  // repeatable
  int *choice;         // the index in `choices`, which ends with NULL
  // For anything else, once per use. Its error is shown after the flag's name.
  conch_status (*parse)(void *context, const char *value);

  int64_t least, most;
  const char *const *choices;
  void *context;

  const char *alias;  // a second long name
  char letter;        // as in `-o FILE`
  bool *given;        // optional: set when the flag is used
} conch_flag;

typedef struct conch_command_line {
  const char *usage;                // "conch run MODEL INPUT [-o OUTPUT]"
  const char *summary;              // the paragraph under it in the help
  const conch_flag *const *tables;  // ends with NULL
  const char *const *operands;      // the names of the required operands, ending with NULL; or NULL
  const bool *excuses_last;         // optional: once true, the last operand may be left out
  bool abbreviates;  // as with getopt_long, the start of only one flag's name stands for it

  // Filled by the parse. The strings are argv's.
  const char *operand_values[4];
  bool help_shown;  // `--help` or `-h` printed the help, and the command should exit with 0
} conch_command_line;

// Skips `argv[0]`. The arena holds the lists of repeatable flags.
conch_status conch_flags_parse(conch_command_line *line, int argc, char **argv, conch_arena *arena);

// The one of `count` names that `word` most likely misspells, or NULL.
const char *conch_flags_suggest(conch_text word, const char *const *names, size_t count);
