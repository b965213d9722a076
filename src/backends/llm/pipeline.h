// The one interface of both pipelines: tokens go into the fixed slots of a cache, and logits come
// out. All memory is planned when a pipeline opens, so a step allocates nothing.
//
// A pipeline is entered by one thread at a time, in the default floating-point mode.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/llm/options.h"
#include "base/status.h"
#include "model/backend.h"

// New tokens for one slot. They follow the slot's first `position` tokens, which it must hold, and
// whatever it held beyond those is forgotten: that is how a slot is cut to a prefix, or emptied.
typedef struct conch_llm_feed {
  size_t slot, position;
  const int32_t *tokens;  // each is below `vocabulary`
  size_t count;           // at least 1; `position + count` is at most `sizes.positions`
  bool wants_logits;      // of its last token
  // Set by the step if wanted: `vocabulary` values in the pipeline's memory, which the caller may
  // read and overwrite until the next step.
  float *logits;
} conch_llm_feed;

// The first member of each pipeline's own struct.
typedef struct conch_llm_pipeline {
  conch_llm_sizes sizes;
  size_t slots;
  size_t vocabulary;  // logits in a row; the tokenizer may know fewer tokens
  // The most tokens that the feeds of one step may have together, not counting feeds of one token.
  size_t step_tokens;
  // A piece of a prompt that is shorter than this takes as long: 1, unless prefill is padded.
  size_t least_piece;

  // Runs at least one feed, each for a different slot. A feed of several tokens ends within
  // `sizes.prompt`. After an error, each feed's slot holds just its first `position` tokens.
  conch_status (*step)(struct conch_llm_pipeline *pipeline, conch_llm_feed *feeds, size_t count);
  void (*close)(struct conch_llm_pipeline *pipeline);
} conch_llm_pipeline;

struct conch_llm_files;

// What a pipeline opens with. All that it points to outlives the pipeline.
typedef struct conch_llm_setup {
  struct conch_llm_files *files;
  const conch_llm_options *options;
  const conch_host *host;  // its pool's size is the number of threads to compute with
  int32_t pad_token;       // the option's, or else the tokenizer's, or else 0
} conch_llm_setup;

// Each refuses the options that it cannot honour.
conch_status conch_llm_open_stateful(const conch_llm_setup *setup,
                                     conch_llm_pipeline **out_pipeline);
conch_status conch_llm_open_stateless(const conch_llm_setup *setup,
                                      conch_llm_pipeline **out_pipeline);
