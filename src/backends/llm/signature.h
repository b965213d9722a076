// The served model's tensors: declaring them, and reading a request from them.
#pragma once

#include "backends/llm/prompt.h"

// The outputs' numbers in the config.
enum {
  CONCH_LLM_OUT_TEXT,
  CONCH_LLM_OUT_FINISH_REASON,
  CONCH_LLM_OUT_INPUT_TOKENS,
  CONCH_LLM_OUT_OUTPUT_TOKENS,
  CONCH_LLM_OUT_IDS,
  CONCH_LLM_OUT_LOG_PROBS,
};

// A config may list some of the tensors, and is given all.
conch_status conch_llm_complete_config(conch_model_config *config, conch_arena *arena);

typedef struct conch_llm_request {
  conch_llm_prompt prompt;
  conch_llm_config config;
  bool streams;
  conch_text echo;  // what the reply's text starts with
} conch_llm_request;

// What it gives lasts as long as the work.
conch_status conch_llm_read_request(conch_llm_model *model, conch_work *work,
                                    conch_llm_request *out_request);
