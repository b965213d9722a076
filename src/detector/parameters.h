// A config's `parameters`, read into a struct by a table. A value is the table's default, then the
// preset's, then the user's.
#pragma once

#include "base/bytes.h"
#include "base/log.h"
#include "model/config.h"

typedef enum conch_option_kind {
  CONCH_OPTION_BOOL,    // int32_t, so that a kernel can take the struct: "true" or "false"
  CONCH_OPTION_INT,     // int32_t
  CONCH_OPTION_FLOAT,   // float; never NaN
  CONCH_OPTION_CHOICE,  // int32_t: the place of the word in `choices`
  CONCH_OPTION_SET,     // uint32_t: a bit for each number from 0 to 31, as in "1,3,8-14" or "none"
  CONCH_OPTION_TEXT,    // conch_text, which points into the config
} conch_option_kind;

typedef struct conch_option {
  const char *name;
  conch_option_kind kind;
  size_t offset;         // of the member
  const char *fallback;  // the default, as a user would write it
  // For a member that is an array of BOOL, INT or FLOAT: its length. The value is then that many,
  // between commas or spaces, or one for all.
  size_t count;
  double least, most;          // of INT and FLOAT; no limit if both are 0
  const char *const *choices;  // ends with NULL
} conch_option;

// What the parameter `preset` picks.
typedef struct conch_preset {
  const char *name;
  const char *const *values;  // a name, a value, a name, a value, ..., NULL; or NULL for none
} conch_preset;

typedef struct conch_option_table {
  const conch_option *options;
  size_t option_count;
  const conch_preset *presets;  // the first is the default; there may be none
  size_t preset_count;
} conch_option_table;

// A bad value is an error, and an unknown name a warning, since `--set` reaches every model of a
// repository. `out_preset` may be NULL.
conch_status conch_options_parse(const conch_option_table *table, const conch_model_config *config,
                                 const conch_logger *logger, void *out_values, size_t *out_preset);

// For a back end's `describe`: the value that each has, once they have been parsed.
void conch_options_describe(const conch_option_table *table, const conch_model_config *config,
                            conch_bytes *out_facts);
