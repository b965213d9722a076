// A tool's options, from its command line.
#pragma once

#include "backends/llm/options.h"

// Each word is KEY=VALUE, and the list ends with NULL.
static inline conch_status parse_option_words(char **words, conch_arena *arena,
                                              conch_llm_options *out_options) {
  *out_options = conch_llm_options_default();
  for (; *words; words++) {
    conch_setting setting = {.value = conch_text_of(*words)};
    setting.key = conch_text_cut(&setting.value, '=');
    CONCH_TRY(conch_llm_options_parse(&setting, 1, arena, out_options));
  }
  return CONCH_OK;
}
