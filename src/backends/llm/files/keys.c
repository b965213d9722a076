#include "backends/llm/files/keys.h"

#include <math.h>
#include <stdio.h>

#include "codec/json_reader.h"
#include "codec/number.h"

conch_status conch_llm_keys_check(conch_text json, conch_arena *arena) {
  conch_json_reader reader = conch_json_read(json, arena);
  conch_json_enter_object(&reader);
  for (conch_text key; conch_json_next_member(&reader, &key);) conch_json_skip(&reader);
  return conch_json_finish(&reader);
}

void conch_llm_keys_fail(const conch_llm_keys *keys, conch_status status) {
  if (*keys->status) {
    conch_status_free(status);
  } else {
    *keys->status = status;
  }
}

static void reject(const conch_llm_keys *keys, const char *key, const char *problem) {
  conch_llm_keys_fail(keys, conch_invalid("%s%s %s", keys->gguf ? keys->prefix : "", key, problem));
}

// Of two members with one name the last counts, as in Python.
conch_text conch_llm_keys_raw(const conch_llm_keys *keys, const char *key) {
  conch_text found = {0};
  if (!keys->json.data) return found;
  conch_json_reader json = conch_json_read(keys->json, keys->arena);
  conch_json_enter_object(&json);
  for (conch_text name, value; conch_json_next_member(&json, &name);) {
    if (conch_json_read_raw(&json, &value) && conch_text_is(name, key)) found = value;
  }
  conch_llm_keys_fail(keys, conch_json_status(&json));
  return conch_text_is(found, "null") ? (conch_text){0} : found;
}

static const conch_gguf_value *find_in_gguf(const conch_llm_keys *keys, const char *key) {
  if (!keys->gguf) return NULL;
  char name[256];
  snprintf(name, sizeof(name), "%s%s", keys->prefix, key);
  return conch_gguf_find(keys->gguf, name);
}

bool conch_llm_keys_has(const conch_llm_keys *keys, const char *key) {
  return find_in_gguf(keys, key) || conch_llm_keys_raw(keys, key).data;
}

double conch_llm_keys_number(const conch_llm_keys *keys, const char *key, double fallback) {
  const conch_gguf_value *value = find_in_gguf(keys, key);
  conch_text raw = conch_llm_keys_raw(keys, key);
  if (!value && !raw.data) return fallback;
  double number = 0;
  bool read = value ? !value->is_list && conch_gguf_number(value, 0, &number)
                    : conch_parse_double(raw, &number);
  if (read && isfinite(number)) return number;
  reject(keys, key, "must be a number");
  return fallback;
}

size_t conch_llm_keys_size(const conch_llm_keys *keys, const char *key, size_t fallback) {
  double number = conch_llm_keys_number(keys, key, NAN);
  if (number >= 0 && number <= INT32_MAX && number == floor(number)) return (size_t)number;
  if (!isnan(number)) reject(keys, key, "must be a whole number from 0 to 2147483647");
  if (fallback != CONCH_LLM_REQUIRED) return fallback;
  reject(keys, key, "is missing");
  return 0;
}

bool conch_llm_keys_flag(const conch_llm_keys *keys, const char *key, bool fallback) {
  conch_text raw = conch_llm_keys_raw(keys, key);
  if (conch_text_is(raw, "true") || conch_text_is(raw, "false")) return raw.data[0] == 't';
  if (raw.data) reject(keys, key, "must be true or false");
  return raw.data ? fallback : conch_llm_keys_number(keys, key, fallback) != 0;
}

conch_text conch_llm_keys_text(const conch_llm_keys *keys, const char *key, const char *fallback) {
  const conch_gguf_value *value = find_in_gguf(keys, key);
  conch_text raw = conch_llm_keys_raw(keys, key), text = conch_text_of(fallback);
  if (raw.data && raw.data[0] == '"') {
    conch_json_reader json = conch_json_read(raw, keys->arena);
    conch_json_read_string(&json, &text);
    conch_llm_keys_fail(keys, conch_json_status(&json));
  } else if (raw.data || (value && (value->is_list || !conch_gguf_strings(value, &text)))) {
    reject(keys, key, "must be a string");
  }
  return text;
}

conch_llm_keys conch_llm_keys_object(const conch_llm_keys *keys, const char *key) {
  conch_llm_keys inner = *keys;
  inner.json = conch_llm_keys_raw(keys, key);
  if (inner.json.data && inner.json.data[0] != '{') {
    reject(keys, key, "must be an object");
    inner.json = (conch_text){0};
  }
  return inner;
}
