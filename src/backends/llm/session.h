// A model for one caller, who waits for each reply: what the public API and the commands are made
// of. It sets the floating-point mode itself. One thread at a time.
#pragma once

#include "backends/llm/model.h"

typedef enum conch_llm_verdict {
  CONCH_LLM_GO_ON,
  CONCH_LLM_STOP,    // keeps the reply so far
  CONCH_LLM_CANCEL,  // drops the turn from a chat
} conch_llm_verdict;

// Hears of the text that is new after each round, which may be none, and of the rest at the end.
typedef conch_llm_verdict conch_llm_listener(void *context, conch_text piece);

typedef struct conch_llm_chat {
  bool active, has_system;
  conch_template_message *messages;  // their contents are recycled blocks
  size_t count, capacity;
} conch_llm_chat;

typedef struct conch_llm_session {
  conch_arena arena;
  conch_logger logger;
  conch_host host;
  conch_llm_model *model;
  conch_llm_chat chat;

  // The caller's to set.
  conch_llm_listener *listen;
  void *listen_context;
  bool drops_turns;  // a chat that has outgrown the prompt loses its oldest turns, with a warning
} conch_llm_session;

typedef struct conch_llm_session_setup {
  conch_llm_source source;
  conch_llm_options options;  // what the settings are laid over
  const conch_setting *settings;
  size_t setting_count;
  size_t threads;  // 0: one per core
  conch_logger logger;
  const conch_setting *backend_settings;  // must outlive the session
  size_t backend_setting_count;
} conch_llm_session_setup;

conch_status conch_llm_session_open(const conch_llm_session_setup *setup,
                                    conch_llm_session **out_session);
void conch_llm_session_close(conch_llm_session *session);

// Forgets any chat before. An empty `system` is no message.
conch_status conch_llm_session_start_chat(conch_llm_session *session, conch_text system);
void conch_llm_session_finish_chat(conch_llm_session *session);

// These give a copy of the slot, which has ended, and whose reply lasts until the next call. In a
// chat, `text` is the user's turn, and an error or a cancel leaves the history as it was.
conch_status conch_llm_session_answer(conch_llm_session *session, conch_text text,
                                      const conch_llm_config *config, conch_llm_slot *out_reply);
conch_status conch_llm_session_continue(conch_llm_session *session, conch_llm_ids ids,
                                        const conch_llm_config *config, conch_llm_slot *out_reply);
