// What a chat template sees of a request, as JSON.
#pragma once

#include "backends/llm/generation_config.h"

// Gives one object of the config's variables and tools and of `messages`, or no text if there is
// none of them. `messages` is empty, or an array as OpenAI's clients send it: each needs a role,
// and content that comes as a list of text parts is joined.
conch_status conch_llm_template_variables(const conch_llm_config *config, conch_text messages,
                                          conch_arena *arena, conch_text *out_variables);
