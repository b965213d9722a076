// Generates the replies in a model's slots, all together and a round at a time. Nothing here
// allocates, unless it is an error's message.
#pragma once

#include "backends/llm/model.h"
#include "backends/llm/prompt.h"

// Starts a reply in an idle slot, of which there must be one. It prefers the slot that holds most
// of the prompt, and computes only the rest. The prompt must have passed conch_llm_prompt_check,
// and what `config` points to must last until the reply ends. `began` is when the caller asked.
conch_status conch_llm_begin(conch_llm_model *model, const conch_llm_prompt *prompt,
                             const conch_llm_config *config, int64_t began,
                             conch_llm_slot **out_slot);

// Gives each running slot that is past its prompt one more token, and reads on in the prompts of
// the others: about `prompt_tokens` in all, taking turns.
void conch_llm_run_round(conch_llm_model *model, size_t prompt_tokens);

// Ends a running reply in that state. A slot that has ended keeps its reply until its user makes
// it idle.
void conch_llm_end(conch_llm_model *model, conch_llm_slot *slot, conch_llm_state state);

static inline size_t conch_llm_reply_tokens(const conch_llm_slot *slot) {
  return slot->count - slot->prompt_count;
}
