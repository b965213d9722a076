#include "backends/llm/slots.h"

static size_t common_prefix(const conch_llm_slot *slot, conch_llm_ids prompt) {
  size_t most = CONCH_MIN(slot->cached, prompt.count - 1), count = 0;  // the last gives the logits
  while (count < most && slot->tokens[count] == prompt.items[count]) count++;
  return count;
}

// A slot that shares only a little, such as a system message, probably holds another conversation,
// so then the one that has been unused for longest is taken.
static conch_llm_slot *choose_slot(conch_llm_model *model, conch_llm_ids prompt) {
  conch_llm_slot *best = NULL;
  size_t most_shared = 0;
  for (conch_llm_slot *slot = model->slots; slot < model->slots + model->pipeline->slots; slot++) {
    if (slot->state != CONCH_LLM_IDLE) continue;
    size_t shared = common_prefix(slot, prompt);
    if (4 * (shared + 1) < 3 * slot->prompt_count) shared = 0;
    if (best && (shared < most_shared || (shared == most_shared && slot->began >= best->began)))
      continue;
    best = slot;
    most_shared = shared;
  }
  return best;
}

conch_status conch_llm_begin(conch_llm_model *model, const conch_llm_prompt *prompt,
                             const conch_llm_config *config, int64_t began,
                             conch_llm_slot **out_slot) {
  conch_llm_ids ids = prompt->ids;
  CONCH_TRY(conch_llm_config_check(config, ids.count));
  if (config->stop_strings.count && !model->tokenizer)
    return conch_invalid("stop strings need a tokenizer, and the model has none");
  conch_llm_slot *slot = choose_slot(model, ids);
  if (!slot) return conch_fail(CONCH_UNAVAILABLE, "every slot of the model is in use");
  slot->cached = common_prefix(slot, ids);
  memmove(slot->tokens, ids.items, ids.count * sizeof(*ids.items));  // it may be the last reply
  slot->count = slot->prompt_count = ids.count;
  slot->config = *config;
  slot->text = conch_llm_reply_text_start(slot->text.data, config);
  slot->starts_text = prompt->templated;
  slot->began = began;
  slot->state = CONCH_LLM_RUNNING;
  model->metrics.prompt_tokens += ids.count;
  model->metrics.reused_tokens += slot->cached;
  *out_slot = slot;
  return CONCH_OK;
}

void conch_llm_end(conch_llm_model *model, conch_llm_slot *slot, conch_llm_state state) {
  conch_llm_reply_text_end(&slot->text);
  slot->state = state;
  conch_llm_timing_add(&model->metrics.generate, slot->began);
}

static void fail(conch_llm_model *model, conch_llm_slot *slot, conch_status status) {
  slot->failure = status;
  conch_llm_end(model, slot, CONCH_LLM_FAILED);
}

static bool holds(conch_llm_ids ids, int32_t token) {
  for (size_t i = 0; i < ids.count; i++) {
    if (ids.items[i] == token) return true;
  }
  return false;
}

static bool is_stop_token(const conch_llm_config *config, int32_t token) {
  return !config->ignore_eos && (holds(config->eos_ids, token) || holds(config->stop_ids, token));
}

static bool is_at_length(const conch_llm_model *model, const conch_llm_slot *slot) {
  const conch_llm_config *config = &slot->config;
  if (slot->count > model->pipeline->sizes.positions) return true;
  if (config->max_new_tokens) return conch_llm_reply_tokens(slot) >= (size_t)config->max_new_tokens;
  return config->max_length && slot->count >= (size_t)config->max_length;
}

static void add_text(const conch_tokenizer *tokenizer, conch_llm_slot *slot, int32_t token) {
  if (!tokenizer || conch_tokenizer_is_special(tokenizer, token)) return;
  conch_llm_reply_text_add(&slot->text,
                           conch_tokenizer_decode(tokenizer, token, slot->starts_text));
  slot->starts_text = false;
}

static void add_token(conch_llm_model *model, conch_llm_slot *slot, float *logits) {
  conch_llm_metrics *metrics = &model->metrics;
  int64_t time = conch_now();
  conch_llm_history history = {slot->tokens, slot->prompt_count, slot->count};
  conch_llm_choice choice;
  conch_status status = conch_llm_sample(model->sampler, &slot->config, history, logits, &choice);
  if (status) {
    slot->cached = 0;  // whatever spoiled the logits may lie in the cache
    fail(model, slot, status);
    return;
  }
  size_t index = conch_llm_reply_tokens(slot);
  slot->log_probs[index] = choice.log_prob;
  slot->tokens[slot->count++] = choice.token;
  time = conch_llm_timing_add(&metrics->sample, time);

  bool stops = is_stop_token(&slot->config, choice.token);
  if (!stops) add_text(model->tokenizer, slot, choice.token);
  conch_llm_timing_add(&metrics->detokenize, time);
  slot->last_token_at = index ? conch_llm_timing_add(&metrics->later_token, slot->last_token_at)
                              : conch_llm_timing_add(&metrics->first_token, slot->began);
  metrics->reply_tokens++;
  if (stops || slot->text.stopped) {
    conch_llm_end(model, slot, CONCH_LLM_STOPPED);
  } else if (is_at_length(model, slot)) {
    conch_llm_end(model, slot, CONCH_LLM_AT_LENGTH);
  }
}

// Fills the model's feeds, and returns their count.
static size_t plan_round(conch_llm_model *model, size_t prompt_tokens) {
  const conch_llm_pipeline *pipeline = model->pipeline;
  size_t least = CONCH_MIN(pipeline->least_piece, pipeline->step_tokens);
  size_t budget = CONCH_MIN(CONCH_MAX(prompt_tokens, least), pipeline->step_tokens);
  if (model->options.static_prefill) budget = pipeline->step_tokens;
  size_t count = 0, first = model->next_to_prefill;
  bool prefills = false;
  for (size_t i = 0; i < pipeline->slots; i++) {
    size_t index = (first + i) % pipeline->slots;
    const conch_llm_slot *slot = &model->slots[index];
    if (slot->state != CONCH_LLM_RUNNING) continue;
    size_t left = slot->count - slot->cached, piece = left;
    if (left > 1) {
      // Only the slot whose turn it is gets a piece that does not finish its prompt.
      if (prefills && CONCH_MAX(left, least) > budget) continue;
      piece = CONCH_MIN(left, budget);
      budget -= CONCH_MAX(piece, least);
      if (!prefills) model->next_to_prefill = index + 1;
      prefills = true;
    }
    model->feeds[count++] = (conch_llm_feed){.slot = index,
                                             .position = slot->cached,
                                             .tokens = slot->tokens + slot->cached,
                                             .count = piece,
                                             .wants_logits = piece == left};
  }
  return count;
}

void conch_llm_run_round(conch_llm_model *model, size_t prompt_tokens) {
  size_t count = plan_round(model, prompt_tokens);
  if (!count) return;
  conch_status status = model->pipeline->step(model->pipeline, model->feeds, count);
  for (const conch_llm_feed *feed = model->feeds; feed < model->feeds + count; feed++) {
    conch_llm_slot *slot = &model->slots[feed->slot];
    if (status) {
      fail(model, slot, conch_status_copy(status));
      continue;
    }
    slot->cached += feed->count;
    if (feed->wants_logits) add_token(model, slot, feed->logits);
  }
  conch_status_free(status);
}
