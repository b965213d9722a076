// What a decoder is made of, read from config.json or from GGUF's keys. An architecture or option
// that the STATEFUL pipeline does not implement is refused here, by name.
#pragma once

#include "backends/llm/files/files.h"

enum { CONCH_LLM_MOST_LAYERS = 512, CONCH_LLM_LARGEST_HEAD = 256 };

typedef enum conch_llm_family {
  CONCH_LLM_GPT2,
  CONCH_LLM_LLAMA,
  CONCH_LLM_QWEN2,
  CONCH_LLM_QWEN3,
} conch_llm_family;

typedef enum conch_llm_need {
  CONCH_LLM_ABSENT,
  CONCH_LLM_OPTIONAL,
  CONCH_LLM_NEEDED
} conch_llm_need;

typedef enum conch_rope_scaling {
  CONCH_ROPE_UNSCALED,
  CONCH_ROPE_LINEAR,
  CONCH_ROPE_LLAMA3,
  CONCH_ROPE_YARN,
} conch_rope_scaling;

typedef struct conch_llm_rope {
  conch_rope_scaling scaling;
  uint32_t whole_pairs;  // yarn's ramp starts and ends at a whole pair
  double theta, factor, original_positions;
  // Pairs that turn more than `many_turns` times over the original positions keep their frequency,
  // and those that turn less than `few_turns` times have it divided by `factor`.
  double few_turns, many_turns;
  double magnitude;  // of cos and sin
} conch_llm_rope;

// It has no padding and no pointers, so a blob holds it as it is.
typedef struct conch_llm_shape {
  conch_llm_family family;
  uint32_t layers, hidden, inner, heads, kv_heads, head_size, vocabulary, positions;
  conch_llm_need output_matrix, qkv_bias, mix_bias, mlp_bias;  // `mix` joins the heads
  float epsilon;
  conch_llm_rope rope;
  uint32_t windows[CONCH_LLM_MOST_LAYERS];  // how many positions a layer sees; 0 for all
} conch_llm_shape;

conch_status conch_llm_read_shape(conch_llm_files *files, conch_llm_shape *out_shape);
