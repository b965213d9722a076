// Finds a column's name among a model's. Failing an exact match, case is ignored and a space counts
// as an underscore, which is what LightGBM makes of it.
#pragma once

#include "base/arena.h"
#include "base/status.h"

typedef struct conch_names {
  const conch_text *names;
  size_t count;
  const conch_text **sorted;
} conch_names;

// Rising, so that a better match can replace a worse.
typedef enum conch_name_match {
  CONCH_NAME_UNKNOWN,
  CONCH_NAME_SIMILAR,
  CONCH_NAME_EXACT,
} conch_name_match;

conch_status conch_names_index(const conch_text *names, size_t count, conch_arena *arena,
                               conch_names *out_names);
// `*index` is a guess, tried first, and then the result. A name similar to several is unknown.
conch_name_match conch_names_find(const conch_names *names, conch_text name, size_t *index);
