// A language model's load options, parsed here for both pipelines, and the sizes that follow from
// them. They come from `--set`, a config's parameters or the public API.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/status.h"
#include "model/backend.h"

typedef enum conch_llm_kind {
  CONCH_LLM_BY_FILES,
  CONCH_LLM_STATEFUL,
  CONCH_LLM_STATELESS,
} conch_llm_kind;

typedef enum conch_llm_weights {
  CONCH_LLM_WEIGHTS_KEPT,
  CONCH_LLM_WEIGHTS_Q8_0,
  CONCH_LLM_WEIGHTS_Q4_0,
} conch_llm_weights;

enum { CONCH_LLM_NOT_GIVEN = -1, CONCH_LLM_MOST_SLOTS = 256 };

// What one stage's runtime is told: PREFILL_CONFIG or GENERATE_CONFIG, overlaid with the top-level
// options that are not conch's own, then with ++PREFILL_CONFIG or ++GENERATE_CONFIG. Keys are
// unique, and keys and values end in NUL. A pipeline refuses the keys that it does not know.
typedef struct conch_llm_stage {
  bool replaces_defaults;  // the stage's plain CONFIG was given
  conch_setting *settings;
  size_t setting_count;
  const char *blob_path;  // a BLOB_PATH inside the stage's CONFIG, or NULL
} conch_llm_stage;

typedef struct conch_llm_options {
  conch_llm_kind kind;
  conch_llm_weights weights;
  size_t slots;

  // As given, or CONCH_LLM_NOT_GIVEN. Pipelines use conch_llm_plan_sizes instead.
  int64_t max_prompt_len, min_response_len, chunk_size;
  size_t usual_prompt_len, usual_response_len;

  bool static_prefill;  // PREFILL_HINT=STATIC
  bool best_perf;       // GENERATE_HINT=BEST_PERF
  conch_llm_stage prefill, generate;

  // As given, or CONCH_LLM_NOT_GIVEN. The last is 0 or 1.
  int64_t pad_token_id, batch_dim, seq_len_dim, optimize_v_tensors;

  // With `export_blob` the blobs are written; otherwise a path, or `use_blobs`, imports them.
  bool use_blobs, export_blob;
  const char *blob_path;  // or NULL

  // Fields of the generation config, such as `temperature`, which replace the model's defaults.
  conch_setting *generation;
  size_t generation_count;
  bool usually_greedy;  // even if the model's defaults sample
  bool usually_scored;  // return_log_probs is on unless it is turned off
} conch_llm_options;

// One slot, and the usual lengths of 1024 and 128.
conch_llm_options conch_llm_options_default(void);

// Lays `settings` over `options`; of two with one meaning, the later wins. What is kept is copied
// into `arena`. Besides each value, it checks the combinations that are wrong for every model.
conch_status conch_llm_options_parse(const conch_setting *settings, size_t count,
                                     conch_arena *arena, conch_llm_options *options);

static inline bool conch_llm_names_blobs(const conch_llm_options *options) {
  return options->use_blobs || options->blob_path || options->prefill.blob_path ||
         options->generate.blob_path;
}

// The error for a key that nobody knows. It suggests the option that was probably meant.
CONCH_FAILURE conch_status conch_llm_unknown_option(conch_text key);

// They are multiples of 64, unless the model's own positions are not.
typedef struct conch_llm_sizes {
  size_t prompt;     // P, the longest prompt
  size_t positions;  // T = P + R, of each slot's cache
  size_t chunk;      // C, which divides P; P itself if prefill is one pass
} conch_llm_sizes;

// `model_positions` is 0 if the model has no known limit. Defaults shrink to fit it, and explicit
// values that do not fit are refused.
conch_status conch_llm_plan_sizes(const conch_llm_options *options, size_t model_positions,
                                  conch_llm_sizes *out_sizes);
