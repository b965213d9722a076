// A loaded language model: its tokenizer, template, pipeline and slots. One thread at a time.
#pragma once

#include "backends/llm/files/files.h"
#include "backends/llm/generation_config.h"
#include "backends/llm/metrics.h"
#include "backends/llm/pipeline.h"
#include "backends/llm/reply_text.h"
#include "backends/llm/sampler.h"
#include "text/template.h"
#include "text/tokenizer.h"

typedef enum conch_llm_state {
  CONCH_LLM_IDLE,
  CONCH_LLM_RUNNING,
  CONCH_LLM_STOPPED,    // by a stop id or string, or by its reader
  CONCH_LLM_AT_LENGTH,  // a limit, or a full cache
  CONCH_LLM_CANCELLED,
  CONCH_LLM_FAILED,
} conch_llm_state;

// One slot of the cache, and the reply that it holds or last held. slots.h runs it.
typedef struct conch_llm_slot {
  conch_llm_state state;
  conch_status failure;  // for the slot's user to take
  conch_llm_config config;

  int32_t *tokens;  // the prompt, then the reply
  size_t prompt_count, count;
  size_t cached;     // how many of the tokens the pipeline holds
  float *log_probs;  // one for each token of the reply
  conch_llm_reply_text text;
  bool starts_text;  // the next token is the first of a whole text
  int64_t began, last_token_at;
} conch_llm_slot;

typedef struct conch_llm_model {
  conch_arena arena;
  conch_llm_options options;
  conch_llm_files *files;
  conch_llm_pipeline *pipeline;
  const conch_tokenizer *tokenizer;  // NULL if the model takes and gives only ids
  conch_template *template;
  conch_status template_failure;  // why there is none, if the files had one
  conch_llm_config defaults;

  conch_llm_sampler *sampler;
  conch_llm_slot *slots;  // as many as the pipeline has
  conch_llm_feed *feeds;
  size_t next_to_prefill;

  double load_ms;
  conch_llm_metrics metrics;
} conch_llm_model;

// A path, or else buffers, which are needed only until the model is open.
typedef struct conch_llm_source {
  const char *path;
  const conch_llm_buffer *buffers;
  size_t buffer_count;
} conch_llm_source;

// `host`, and what `options` points to, must outlive the model.
conch_status conch_llm_model_open(const conch_llm_source *source, const conch_llm_options *options,
                                  const conch_host *host, conch_llm_model **out_model);
void conch_llm_model_close(conch_llm_model *model);
