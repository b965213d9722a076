// How one reply is generated. It is built in layers: the model's generation_config.json, the
// options at load, and the settings of one call. Each layer starts from a copy of the one before.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/llm/values.h"
#include "base/arena.h"
#include "base/log.h"
#include "model/backend.h"

enum { CONCH_LLM_MOST_STOPS = 256, CONCH_LLM_LONGEST_STOP = 1024 };

typedef struct conch_llm_ids {
  const int32_t *items;
  size_t count;
} conch_llm_ids;

typedef struct conch_llm_stop_strings {
  const conch_text *items;  // UTF-8, and none is empty
  size_t count;
} conch_llm_stop_strings;

typedef struct conch_llm_config {
  int64_t max_new_tokens, max_length, min_new_tokens;  // 0: no limit
  conch_llm_ids eos_ids, stop_ids;                     // either kind ends a reply
  conch_llm_stop_strings stop_strings;
  bool ignore_eos, include_stop_string;

  float repetition_penalty, presence_penalty, frequency_penalty;
  bool do_sample;
  float temperature, top_p, min_p;
  int64_t top_k;  // off below 1
  uint64_t seed;

  bool apply_chat_template, return_log_probs;
  conch_text tools, template_variables;  // a JSON array and a JSON object, or empty

  // What the layer that is being read has said about sampling.
  bool sampling_stated, sampling_tuned, temperature_stated;
} conch_llm_config;

conch_llm_config conch_llm_config_default(void);

bool conch_llm_config_knows(conch_text key);
void conch_llm_config_offer_keys(conch_llm_guess *guess);

// The value is plain text; a list is written as JSON. What is kept is copied into `arena`.
conch_status conch_llm_config_set(conch_llm_config *config, conch_setting setting,
                                  conch_arena *arena);
// The value is JSON. A null changes nothing.
conch_status conch_llm_config_set_json(conch_llm_config *config, conch_setting setting,
                                       conch_arena *arena);
// Ends a layer. Tuning how to sample asks for sampling, unless the temperature is 0.
conch_status conch_llm_config_settle(conch_llm_config *config);

// A whole layer of plain settings.
conch_status conch_llm_config_apply(conch_llm_config *config, const conch_setting *settings,
                                    size_t count, conch_arena *arena);
// The whole layer of a generation_config.json, but for `eos_ids`, which come with the model's
// files. Its fields that conch cannot honour are warned of.
conch_status conch_llm_config_read_file(conch_llm_config *config, conch_text file,
                                        const conch_logger *logger, conch_arena *arena);

// What only the last layer has to satisfy.
conch_status conch_llm_config_check(const conch_llm_config *config, size_t prompt_tokens);
