// From a row of logits to the next token. The choice is the same on every machine.
#pragma once

#include <stdint.h>

#include "backends/llm/generation_config.h"
#include "base/status.h"

// Scratch memory for one vocabulary, which all slots share.
typedef struct conch_llm_sampler conch_llm_sampler;

conch_status conch_llm_sampler_create(size_t vocabulary, conch_llm_sampler **out_sampler);
void conch_llm_sampler_destroy(conch_llm_sampler *self);

// A prompt and its reply so far. Every token is in the vocabulary.
typedef struct conch_llm_history {
  const int32_t *tokens;
  size_t prompt_count, count;
} conch_llm_history;

typedef struct conch_llm_choice {
  int32_t token;
  float log_prob;  // the model's own, before penalties and temperature; if the config asks for it
} conch_llm_choice;

// Overwrites the logits, and fails if one is NaN or plus infinity. A draw depends only on the
// config's seed and on the length of the reply.
conch_status conch_llm_sample(conch_llm_sampler *self, const conch_llm_config *config,
                              conch_llm_history history, float *logits,
                              conch_llm_choice *out_choice);
