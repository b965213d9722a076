#include "backends/llm/session.h"

#include "backends/llm/slots.h"
#include "base/blocks.h"
#include "base/cpu.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "codec/utf8.h"

// A listener waits no longer than this many tokens of a prompt take for its chance to cancel.
enum { PROMPT_TOKENS_PER_ROUND = 512 };

static conch_status load(conch_llm_session *session, const conch_llm_session_setup *setup) {
  conch_llm_options options = setup->options;
  CONCH_TRY(
      conch_llm_options_parse(setup->settings, setup->setting_count, &session->arena, &options));
  if (options.slots > 1)
    return conch_invalid("SLOTS is for served models; one caller uses one slot");
  session->logger = setup->logger;
  session->host = (conch_host){.logger = &session->logger,
                               .settings = setup->backend_settings,
                               .setting_count = setup->backend_setting_count};
  CONCH_TRY(
      conch_pool_create(setup->threads ? setup->threads : conch_cpu_count(), &session->host.pool));
  return conch_llm_model_open(&setup->source, &options, &session->host, &session->model);
}

conch_status conch_llm_session_open(const conch_llm_session_setup *setup,
                                    conch_llm_session **out_session) {
  conch_llm_session *session = conch_arena_create_owner(sizeof(*session));
  if (!session) return conch_out_of_memory();
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = load(session, setup);
  conch_float_mode_leave(mode);
  if (status) {
    conch_llm_session_close(session);
    return status;
  }
  *out_session = session;
  return CONCH_OK;
}

void conch_llm_session_close(conch_llm_session *session) {
  if (!session) return;
  conch_llm_session_finish_chat(session);
  conch_llm_model_close(session->model);
  conch_pool_destroy(session->host.pool);
  conch_arena_destroy_owner(session);
}

// Hands the listener what is new since `shown`, and ends the reply if it says so.
static void report(conch_llm_session *session, conch_llm_slot *slot, size_t *shown) {
  conch_text piece = {slot->text.data + *shown, slot->text.settled - *shown};
  *shown = slot->text.settled;
  conch_llm_verdict verdict = session->listen(session->listen_context, piece);
  if (verdict == CONCH_LLM_GO_ON) return;
  if (slot->state == CONCH_LLM_RUNNING) conch_llm_end(session->model, slot, CONCH_LLM_STOPPED);
  if (verdict == CONCH_LLM_CANCEL) slot->state = CONCH_LLM_CANCELLED;
  // The pieces add up to the text, and a listener that has had enough gets no more of them.
  slot->text.settled = slot->text.size = *shown;
  slot->text.data[*shown] = '\0';
}

static conch_status complete(conch_llm_session *session, const conch_llm_prompt *prompt,
                             const conch_llm_config *config, int64_t began,
                             conch_llm_slot *out_reply) {
  conch_llm_slot *slot;
  CONCH_TRY(conch_llm_begin(session->model, prompt, config, began, &slot));
  for (size_t shown = 0; slot->state == CONCH_LLM_RUNNING;) {
    conch_float_mode mode = conch_float_mode_enter();
    conch_llm_run_round(session->model, PROMPT_TOKENS_PER_ROUND);
    conch_float_mode_leave(mode);
    if (session->listen && !slot->failure) report(session, slot, &shown);
  }
  conch_status failure = slot->failure;
  slot->failure = CONCH_OK;
  *out_reply = *slot;
  slot->state = CONCH_LLM_IDLE;
  return failure;
}

conch_status conch_llm_session_continue(conch_llm_session *session, conch_llm_ids ids,
                                        const conch_llm_config *config, conch_llm_slot *out_reply) {
  if (session->chat.active) return conch_invalid("a chat takes text, and not token ids");
  CONCH_TRY(conch_llm_prompt_check(session->model, ids));
  return complete(session, &(conch_llm_prompt){ids}, config, conch_now(), out_reply);
}

static conch_status remember(conch_llm_chat *chat, const char *role, conch_text content) {
  if (!CONCH_GROW(chat->messages, chat->capacity, chat->count + 1)) return conch_out_of_memory();
  char *copy = conch_block_acquire(content.size, NULL);
  if (!copy) return conch_out_of_memory();
  if (content.size) memcpy(copy, content.data, content.size);
  chat->messages[chat->count++] =
      (conch_template_message){conch_text_of(role), {copy, content.size}};
  return CONCH_OK;
}

static void forget(conch_llm_chat *chat, size_t first, size_t count) {
  if (!count) return;
  conch_template_message *messages = chat->messages + first;
  for (size_t i = 0; i < count; i++)
    conch_block_release((void *)messages[i].content.data, messages[i].content.size);
  chat->count -= count;
  memmove(messages, messages + count, (chat->count - first) * sizeof(*messages));
}

static void clear(conch_llm_chat *chat) {
  forget(chat, 0, chat->count);
  conch_free(chat->messages);
  *chat = (conch_llm_chat){0};
}

void conch_llm_session_finish_chat(conch_llm_session *session) {
  clear(&session->chat);
}

conch_status conch_llm_session_start_chat(conch_llm_session *session, conch_text system) {
  CONCH_TRY(conch_llm_require_template(session->model));
  if (!conch_utf8_is_valid(system)) return conch_invalid("the system message is not valid UTF-8");
  conch_llm_chat chat = {.active = true, .has_system = system.size > 0};
  conch_status status = chat.has_system ? remember(&chat, "system", system) : CONCH_OK;
  clear(status ? &chat : &session->chat);
  if (!status) session->chat = chat;
  return status;
}

// The history, which ends with the user's turn, without its `dropped` oldest turns.
static conch_status prompt_without(conch_llm_session *session, const conch_llm_config *config,
                                   size_t dropped, conch_arena *arena,
                                   conch_llm_prompt *out_prompt) {
  const conch_llm_chat *chat = &session->chat;
  size_t count = chat->count - 2 * dropped;
  conch_template_message *messages =
      conch_arena_copy(arena, chat->messages + 2 * dropped, count * sizeof(*messages));
  if (!messages) return conch_out_of_memory();
  if (chat->has_system) messages[0] = chat->messages[0];
  return conch_llm_prompt_from_messages(session->model, config, messages, count, arena, out_prompt);
}

// Dropping turns costs the cache, so it makes room for several more.
static conch_status fit_history(conch_llm_session *session, const conch_llm_config *config,
                                conch_arena *arena, conch_llm_prompt *out_prompt,
                                size_t *out_dropped) {
  size_t turns = session->drops_turns ? (session->chat.count - 1) / 2 : 0;
  size_t limit = session->model->pipeline->sizes.prompt;
  *out_prompt = (conch_llm_prompt){0};
  for (*out_dropped = 0;; ++*out_dropped) {
    conch_status status = prompt_without(session, config, *out_dropped, arena, out_prompt);
    if (*out_dropped == turns || (status && !conch_llm_prompt_is_too_long(status))) return status;
    if (!status && (!*out_dropped || out_prompt->ids.count <= limit - limit / 4)) return CONCH_OK;
    conch_status_free(status);
    conch_arena_clear(arena);
  }
}

static conch_status take_turn(conch_llm_session *session, const conch_llm_config *config,
                              conch_arena *arena, conch_llm_slot *out_reply) {
  int64_t began = conch_now();
  conch_llm_chat *chat = &session->chat;
  conch_llm_prompt prompt;
  size_t dropped;
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = fit_history(session, config, arena, &prompt, &dropped);
  conch_float_mode_leave(mode);
  CONCH_TRY(status);
  if (dropped) {
    CONCH_LOG(&session->logger, WARNING, "the chat is full; dropping its %zu oldest turn%s",
              dropped, dropped == 1 ? "" : "s");
  }
  CONCH_TRY(complete(session, &prompt, config, began, out_reply));
  if (out_reply->state == CONCH_LLM_CANCELLED) return CONCH_OK;
  CONCH_TRY(remember(chat, "assistant", (conch_text){out_reply->text.data, out_reply->text.size}));
  forget(chat, chat->has_system, 2 * dropped);
  return CONCH_OK;
}

static conch_status answer_in_chat(conch_llm_session *session, conch_text text,
                                   const conch_llm_config *config, conch_arena *arena,
                                   conch_llm_slot *out_reply) {
  if (!text.size) return conch_invalid("the message is empty");
  CONCH_TRY(remember(&session->chat, "user", text));
  conch_status status = take_turn(session, config, arena, out_reply);
  if (status || out_reply->state == CONCH_LLM_CANCELLED)
    forget(&session->chat, session->chat.count - 1, 1);
  return status;
}

static conch_status answer_alone(conch_llm_session *session, conch_text text,
                                 const conch_llm_config *config, conch_arena *arena,
                                 conch_llm_slot *out_reply) {
  int64_t began = conch_now();
  conch_llm_prompt prompt;
  conch_float_mode mode = conch_float_mode_enter();
  conch_status status = conch_llm_prompt_from_text(session->model, config, text, arena, &prompt);
  conch_float_mode_leave(mode);
  return status ? status : complete(session, &prompt, config, began, out_reply);
}

conch_status conch_llm_session_answer(conch_llm_session *session, conch_text text,
                                      const conch_llm_config *config, conch_llm_slot *out_reply) {
  conch_arena arena = {0};
  conch_status status = session->chat.active
                            ? answer_in_chat(session, text, config, &arena, out_reply)
                            : answer_alone(session, text, config, &arena, out_reply);
  conch_arena_clear(&arena);
  return status;
}
