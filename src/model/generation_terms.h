// What a served language model and its callers agree on. The names are those of Triton's vLLM and
// TensorRT-LLM back ends, where they have one.
//
// The model has no batch dimension, and is decoupled unless its config says otherwise. Without
// `stream`, a request gets exactly one response. With it, it gets one for each piece of text, which
// is whole characters, and then a final one, whose text may be empty. A request that is refused
// gets nothing before its error.
#pragma once

#include <stdbool.h>

#include "model/config.h"

#define CONCH_LLM_BACKEND "llm"

// Inputs, all optional and of shape [1] unless noted. Exactly one of the first three is the prompt.
#define CONCH_LLM_TEXT_INPUT "text_input"  // BYTES; gets no template unless `apply_chat_template`
// BYTES: a JSON array of {"role", "content"}, whose content is text or OpenAI's list of text parts.
#define CONCH_LLM_MESSAGES "messages"
#define CONCH_LLM_INPUT_IDS "input_ids"  // INT32 [-1]
// BYTES: a JSON object of generation settings, which may also come as the request's parameters:
// the fields of generation_config.json, and `max_tokens`, `min_tokens`, `stop` (a string or a list)
// and `seed`. A `temperature` of 0 is greedy, and a higher one samples. A null is left out, and an
// unknown key is an error. `tools` and the members of `chat_template_kwargs` go to the template.
#define CONCH_LLM_SAMPLING "sampling_parameters"
// These three are BOOL, and may be parameters too.
#define CONCH_LLM_STREAM "stream"
// Unless this is true, the unstreamed reply to a `text_input` starts with that text.
#define CONCH_LLM_EXCLUDE_INPUT "exclude_input_in_output"
#define CONCH_LLM_RETURN_LOG_PROBS "return_log_probs"

// Outputs. Every response has the text.
#define CONCH_LLM_TEXT_OUTPUT "text_output"  // BYTES [1]
// Only the final response has these.
#define CONCH_LLM_FINISH_REASON "finish_reason"      // BYTES [1]: "stop" or "length"
#define CONCH_LLM_INPUT_TOKENS "num_input_tokens"    // UINT32 [1]
#define CONCH_LLM_OUTPUT_TOKENS "num_output_tokens"  // UINT32 [1]; a stop token counts
// With `return_log_probs`, every response has these, for the tokens since the one before.
#define CONCH_LLM_OUTPUT_IDS "output_ids"              // INT32 [-1]
#define CONCH_LLM_OUTPUT_LOG_PROBS "output_log_probs"  // FP32 [-1]

// The error for a prompt that is too long is CONCH_INVALID_ARGUMENT, and names this option.
#define CONCH_LLM_PROMPT_LIMIT "MAX_PROMPT_LEN"

static inline bool conch_config_is_language_model(const conch_model_config *config) {
  return conch_text_is(config->backend, CONCH_LLM_BACKEND);
}
