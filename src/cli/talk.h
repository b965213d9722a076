// What `conch generate` and `conch chat` share: their flags, opening the model, printing a reply.
#pragma once

#include <signal.h>

#include "backends/llm/session.h"
#include "cli/options.h"
#include "cli/typed_input.h"

// It stays where it is from the init on.
typedef struct conch_talk {
  conch_arena arena;
  conch_common_options common;
  // Two tables for conch_command_line.
  conch_flag flags[10], model_flags[4];
  const char *settings[6];  // the values of the flags that are generation settings
  conch_words stops;
  bool shows_metrics;

  conch_typed_input input;
  conch_llm_session *session;
  conch_llm_config config;
  bool line_is_open;
  int write_error;
} conch_talk;

// Raised by a signal handler to end the reply that is being printed.
extern volatile sig_atomic_t conch_talk_interrupted;

void conch_talk_init(conch_talk *talk);
// `model` is a model's files, or its folder in a repository. `options` are those before --set.
conch_status conch_talk_open(conch_talk *talk, const char *model, conch_llm_options options);
// Streams the reply to standard output, and ends its last line.
conch_status conch_talk_answer(conch_talk *talk, conch_text text);
// Takes `status`, and returns the exit status.
int conch_talk_close(conch_talk *talk, conch_status status);
