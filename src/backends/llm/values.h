// The values of options and of generation settings, as users write them. Errors show the value,
// and leave the key to the caller.
#pragma once

#include <stdbool.h>

#include "base/status.h"
#include "base/text.h"

// YES, NO, true, false, on, off, 1 or 0, in any case.
conch_status conch_llm_parse_boolean(conch_text value, bool *out_value);
// Whether `value` is the `second` word rather than the `first`, in any case.
conch_status conch_llm_parse_either(conch_text value, const char *first, const char *second,
                                    bool *out_is_second);

// Finds the name that an unknown key most likely misspells. Zeroed but for `key`, it is ready.
typedef struct conch_llm_guess {
  conch_text key;
  const char *best;
  size_t distance;
} conch_llm_guess;

void conch_llm_guess_consider(conch_llm_guess *guess, const char *name);
// `kind` is what the key was meant to be, such as "option".
CONCH_FAILURE conch_status conch_llm_guess_refuse(const conch_llm_guess *guess, const char *kind);
