// Typed reading of a model's settings, from a JSON object or from GGUF's keys. A key that is absent
// or null gives the fallback. The first error sticks in `status`, so one check at the end is
// enough.
#pragma once

#include "backends/llm/files/gguf.h"

typedef struct conch_llm_keys {
  conch_text json;         // one that conch_llm_keys_check has passed, or none;
  const conch_gguf *gguf;  // or else this,
  const char *prefix;      // whose keys start so, such as "llama."
  conch_arena *arena;
  conch_status *status;
} conch_llm_keys;

// As the fallback of a size: its absence is an error.
#define CONCH_LLM_REQUIRED SIZE_MAX

// That `json` is one well-formed object.
conch_status conch_llm_keys_check(conch_text json, conch_arena *arena);
// Takes `status`, and keeps it if it is the first.
void conch_llm_keys_fail(const conch_llm_keys *keys, conch_status status);

bool conch_llm_keys_has(const conch_llm_keys *keys, const char *key);
// A whole number from 0 to INT32_MAX.
size_t conch_llm_keys_size(const conch_llm_keys *keys, const char *key, size_t fallback);
// A finite one.
double conch_llm_keys_number(const conch_llm_keys *keys, const char *key, double fallback);
bool conch_llm_keys_flag(const conch_llm_keys *keys, const char *key, bool fallback);
// It need not end in NUL. `fallback` may be NULL.
conch_text conch_llm_keys_text(const conch_llm_keys *keys, const char *key, const char *fallback);

// The two after this are for JSON. A value as it is written; no text if it is absent or null.
conch_text conch_llm_keys_raw(const conch_llm_keys *keys, const char *key);
// An inner object's keys, of which there are none if it is absent or null.
conch_llm_keys conch_llm_keys_object(const conch_llm_keys *keys, const char *key);
