// OpenAI's routes as bytes, for the language models of model/generation_terms.h.
//
// A call asks for `n` choices for each of its prompts. Every choice is a request of its own, so the
// model decodes them together, and their responses are written in whatever order they come.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/status.h"
#include "engine/engine.h"
#include "model/request.h"

enum { CONCH_MOST_CHOICES = 128 };

typedef struct conch_openai_choice {
  bool begun;
  size_t start, size;  // of its JSON, among those that are finished
} conch_openai_choice;

// What a call asks, and what has been said so far. It points into the body and the arena.
typedef struct conch_openai_call {
  bool chat, stream, wants_usage, echo;
  conch_text model;
  conch_text culprit;  // after an error in reading: the member at fault, if one is
  conch_column *prompts, sampling;
  bool has_temperature, has_limit;
  size_t prompt_count, n;
  uint64_t seed;

  char id[48];
  int64_t created;
  conch_openai_choice *choices;
  size_t finished_count;
  conch_bytes finished;  // without `stream`, the choices wait here for the last
  uint64_t prompt_tokens, completion_tokens;
} conch_openai_call;

// Whatever it returns, clear the call afterwards.
conch_status conch_openai_read(conch_text body, bool chat, conch_arena *arena,
                               conch_openai_call *out_call);
void conch_openai_clear(conch_openai_call *call);

static inline size_t conch_openai_choice_count(const conch_openai_call *call) {
  return call->prompt_count * call->n;
}

static inline bool conch_openai_is_complete(const conch_openai_call *call) {
  return call->finished_count == conch_openai_choice_count(call);
}

// Fills a fresh request for one choice. It points into the call.
conch_status conch_openai_ask(const conch_openai_call *call, size_t choice,
                              const conch_model_config *config, conch_request *request);

// Takes a response that succeeded. With `stream` it appends server-sent events; without, the whole
// reply once that is complete, and nothing before.
conch_status conch_openai_write(conch_openai_call *call, size_t choice,
                                const conch_response *response, conch_bytes *out);

// The language models that are ready, or with a name that one.
conch_status conch_openai_write_models(conch_engine *engine, conch_text name, conch_bytes *out);
conch_status conch_openai_check_model(const conch_model_config *config);

// Borrows the error, and returns the HTTP status. `culprit` may be empty.
int conch_openai_write_error(conch_status error, conch_text culprit, conch_bytes *out);

// What a server-sent event's JSON goes between.
#define CONCH_EVENT_OPENING "data: "
#define CONCH_EVENT_ENDING "\n\n"
