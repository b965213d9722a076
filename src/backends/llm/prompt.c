#include "backends/llm/prompt.h"

#include "backends/llm/messages.h"
#include "codec/utf8.h"
#include "model/generation_terms.h"

#define TOO_LONG "the prompt has "
// Text of more bytes than this is counted only if it might fit.
enum { ALWAYS_COUNTED = 64 << 10 };
// Far more than any chat that fits. The other slots wait while messages are read.
enum { JSON_BYTES_PER_TOKEN = 2048 };

static conch_status refuse_length(const conch_llm_model *model, size_t count, bool exact) {
  return conch_invalid(TOO_LONG "%s%zu tokens, but " CONCH_LLM_PROMPT_LIMIT " is %zu",
                       exact ? "" : "at least ", count, model->pipeline->sizes.prompt);
}

bool conch_llm_prompt_is_too_long(conch_status status) {
  return conch_text_starts_with(conch_text_of(conch_status_message(status)), TOO_LONG);
}

conch_status conch_llm_prompt_check(const conch_llm_model *model, conch_llm_ids ids) {
  if (!ids.count) return conch_invalid("the prompt is empty");
  if (ids.count > model->pipeline->sizes.prompt) return refuse_length(model, ids.count, true);
  for (size_t i = 0; i < ids.count; i++) {
    if (ids.items[i] >= 0 && (size_t)ids.items[i] < model->pipeline->vocabulary) continue;
    return conch_invalid("token %zu of the prompt is %d, but the model's ids are from 0 to %zu", i,
                         ids.items[i], model->pipeline->vocabulary - 1);
  }
  return CONCH_OK;
}

static conch_status require_tokenizer(const conch_llm_model *model) {
  if (model->tokenizer) return CONCH_OK;
  return conch_invalid("the model has no tokenizer, so it takes only token ids");
}

conch_status conch_llm_require_template(const conch_llm_model *model) {
  CONCH_TRY(require_tokenizer(model));
  if (model->template) return CONCH_OK;
  if (!model->template_failure)
    return conch_invalid("the model has no chat template, so it can only continue a text");
  return conch_status_wrap(conch_status_copy(model->template_failure), "the chat template");
}

static conch_status encode(conch_llm_model *model, conch_text text, bool templated,
                           conch_arena *arena, conch_llm_prompt *out_prompt) {
  size_t longest = conch_tokenizer_describe(model->tokenizer)->longest_token;
  size_t least = text.size / CONCH_MAX(longest, 1), count;
  if (text.size > ALWAYS_COUNTED && least > model->pipeline->sizes.prompt)
    return refuse_length(model, least, false);
  int64_t start = conch_now();
  int32_t *ids;
  CONCH_TRY(conch_tokenizer_encode(model->tokenizer, text, !templated, arena, &ids, &count));
  conch_llm_timing_add(&model->metrics.tokenize, start);
  *out_prompt = (conch_llm_prompt){{ids, count}, templated};
  return conch_llm_prompt_check(model, out_prompt->ids);
}

static conch_status require_utf8(conch_text text, const char *what) {
  size_t valid = conch_utf8_valid_prefix(text);
  if (valid == text.size) return CONCH_OK;
  return conch_invalid("%s is not valid UTF-8 at byte %zu", what, valid);
}

// `json_messages`, if not empty, takes the place of those in `input`.
static conch_status render(conch_llm_model *model, const conch_llm_config *config,
                           conch_template_input input, conch_text json_messages, conch_arena *arena,
                           conch_llm_prompt *out_prompt) {
  CONCH_TRY(conch_llm_require_template(model));
  int64_t start = conch_now();
  const conch_tokenizer_facts *facts = conch_tokenizer_describe(model->tokenizer);
  input.add_generation_prompt = true;
  input.bos_token = facts->bos_token;
  input.eos_token = facts->eos_token;
  CONCH_TRY(conch_llm_template_variables(config, json_messages, arena, &input.variables));
  conch_text text;
  CONCH_TRY(conch_status_wrap(conch_template_render(model->template, &input, arena, &text),
                              "the chat template"));
  conch_llm_timing_add(&model->metrics.template, start);
  return encode(model, text, true, arena, out_prompt);
}

conch_status conch_llm_prompt_from_messages(conch_llm_model *model, const conch_llm_config *config,
                                            const conch_template_message *messages, size_t count,
                                            conch_arena *arena, conch_llm_prompt *out_prompt) {
  for (size_t i = 0; i < count; i++) CONCH_TRY(require_utf8(messages[i].content, "the message"));
  conch_template_input input = {.messages = messages, .message_count = count};
  return render(model, config, input, (conch_text){0}, arena, out_prompt);
}

conch_status conch_llm_prompt_from_json(conch_llm_model *model, const conch_llm_config *config,
                                        conch_text messages, conch_arena *arena,
                                        conch_llm_prompt *out_prompt) {
  if (!messages.size) return conch_invalid(CONCH_LLM_MESSAGES ": expected a JSON array");
  size_t most = JSON_BYTES_PER_TOKEN * CONCH_MAX(model->pipeline->sizes.prompt, (size_t)1024);
  if (messages.size > most) {
    return conch_invalid(TOO_LONG "%zu bytes of messages, but " CONCH_LLM_PROMPT_LIMIT
                                  " allows %zu",
                         messages.size, most);
  }
  return render(model, config, (conch_template_input){0}, messages, arena, out_prompt);
}

conch_status conch_llm_prompt_from_text(conch_llm_model *model, const conch_llm_config *config,
                                        conch_text text, conch_arena *arena,
                                        conch_llm_prompt *out_prompt) {
  CONCH_TRY(require_tokenizer(model));
  if (!text.size) return conch_llm_prompt_check(model, (conch_llm_ids){0});
  CONCH_TRY(require_utf8(text, "the prompt"));
  if (!config->apply_chat_template || !(model->template || model->template_failure))
    return encode(model, text, false, arena, out_prompt);
  conch_template_message message = {CONCH_TEXT("user"), text};
  return conch_llm_prompt_from_messages(model, config, &message, 1, arena, out_prompt);
}
