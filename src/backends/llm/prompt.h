// From what a caller gives to the tokens of a prompt that the model can take.
#pragma once

#include "backends/llm/model.h"

typedef struct conch_llm_prompt {
  conch_llm_ids ids;
  bool templated;  // so the reply is a text of its own, and no continuation
} conch_llm_prompt;

// What these give lies in `arena`. They check it with conch_llm_prompt_check.

// One user's message, if the config asks for the template and the model has one.
conch_status conch_llm_prompt_from_text(conch_llm_model *model, const conch_llm_config *config,
                                        conch_text text, conch_arena *arena,
                                        conch_llm_prompt *out_prompt);
conch_status conch_llm_prompt_from_messages(conch_llm_model *model, const conch_llm_config *config,
                                            const conch_template_message *messages, size_t count,
                                            conch_arena *arena, conch_llm_prompt *out_prompt);
// The messages are a JSON array, as OpenAI's clients send it.
conch_status conch_llm_prompt_from_json(conch_llm_model *model, const conch_llm_config *config,
                                        conch_text messages, conch_arena *arena,
                                        conch_llm_prompt *out_prompt);

// Refuses a prompt that is empty or too long, or has an id that the model lacks.
conch_status conch_llm_prompt_check(const conch_llm_model *model, conch_llm_ids ids);
// Whether that is why one of these functions failed.
bool conch_llm_prompt_is_too_long(conch_status status);
// Fails, saying why, unless the model has a usable chat template.
conch_status conch_llm_require_template(const conch_llm_model *model);
