// From the body of a completion or a chat to the requests for its choices. The model checks the
// messages and the ranges of the settings, as it does for every other way in.
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "codec/json_writer.h"
#include "model/generation_terms.h"
#include "protocol/json_values.h"
#include "protocol/openai.h"

enum { USUAL_COMPLETION_TOKENS = 16 };  // OpenAI's; a chat has no such default

// OpenAI's settings, and those that vLLM adds.
static const char *const passed_on[] = {"top_p",
                                        "top_k",
                                        "min_p",
                                        "stop",
                                        "stop_token_ids",
                                        "presence_penalty",
                                        "frequency_penalty",
                                        "repetition_penalty",
                                        "min_tokens",
                                        "ignore_eos",
                                        "include_stop_str_in_output",
                                        "chat_template_kwargs"};

// These do not change the text that a client gets.
static const char *const ignored[] = {
    "user",         "metadata",          "store",           "parallel_tool_calls",
    "service_tier", "safety_identifier", "prompt_cache_key"};

// Features that conch lacks, and the values, without white space, that do not ask for them.
static const struct {
  const char *name, *harmless[2];
} lacking[] = {
    {"logprobs", {"false"}},
    {"top_logprobs", {"0"}},
    {"logit_bias", {"{}"}},
    {"best_of", {"1"}},
    {"suffix", {"\"\""}},
    {"response_format", {"{\"type\":\"text\"}"}},
    {"modalities", {"[\"text\"]"}},
    {"tools", {"[]"}},
    {"functions", {"[]"}},
    {"tool_choice", {"\"none\"", "\"auto\""}},
    {"function_call", {"\"none\"", "\"auto\""}},
    {"audio"},
    {"prediction"},
    {"reasoning_effort"},
    {"verbosity"},
    {"web_search_options"},
};

typedef struct reading {
  conch_json_reader json;
  conch_openai_call *call;
  conch_json_writer sampling;
  int64_t max_tokens, max_completion_tokens;
} reading;

static bool is_among(conch_text key, const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (conch_text_is(key, names[i])) return true;
  }
  return false;
}

static bool is_spelled(conch_text value, const char *compact) {
  for (size_t i = 0; compact && i < value.size; i++) {
    bool within_string = value.data[0] == '"';
    if ((value.data[i] > ' ' || within_string) && value.data[i] != *compact++) return false;
  }
  return compact && !*compact;
}

// Prompts.

static conch_status add_prompt(reading *from, const char *name, conch_dtype type,
                               conch_column **out_prompt) {
  conch_openai_call *call = from->call;
  if (call->prompt_count == CONCH_MOST_CHOICES) {
    return conch_invalid("a request may have at most %d prompts", CONCH_MOST_CHOICES);
  }
  conch_column *all =
      conch_arena_extend(from->json.arena, call->prompts, call->prompt_count, sizeof(*all));
  if (!all) return conch_out_of_memory();
  static const int64_t one = 1;
  call->prompts = all;
  *out_prompt = &all[call->prompt_count++];
  **out_prompt = (conch_column){conch_text_of(name), type, 1, &one};
  return CONCH_OK;
}

// A string, or a list of token ids.
static conch_status read_prompt(reading *from) {
  bool ids = conch_json_peek(&from->json) == CONCH_JSON_ARRAY;
  conch_column *prompt = NULL;
  CONCH_TRY(ids ? add_prompt(from, CONCH_LLM_INPUT_IDS, CONCH_TYPE_INT32, &prompt)
                : add_prompt(from, CONCH_LLM_TEXT_INPUT, CONCH_TYPE_BYTES, &prompt));
  size_t count;
  CONCH_TRY(conch_json_read_flat_values(&from->json, prompt, &count));
  prompt->shape = conch_arena_copy(from->json.arena, &(int64_t){(int64_t)count}, sizeof(int64_t));
  return prompt->shape ? CONCH_OK : conch_out_of_memory();
}

static conch_status read_prompts(reading *from) {
  conch_json_reader ahead = from->json;
  bool several = conch_json_peek(&ahead) == CONCH_JSON_ARRAY && conch_json_enter_array(&ahead) &&
                 conch_json_next_item(&ahead) && conch_json_peek(&ahead) != CONCH_JSON_NUMBER;
  if (!several) return read_prompt(from);
  conch_json_enter_array(&from->json);
  while (conch_json_next_item(&from->json)) CONCH_TRY(read_prompt(from));
  return CONCH_OK;
}

static conch_status read_messages(reading *from) {
  if (conch_json_peek(&from->json) != CONCH_JSON_ARRAY) return conch_invalid("expected a list");
  conch_text messages;
  conch_json_read_raw(&from->json, &messages);
  conch_column *prompt = NULL;
  CONCH_TRY(add_prompt(from, CONCH_LLM_MESSAGES, CONCH_TYPE_BYTES, &prompt));
  return conch_column_hold_string(prompt, messages, from->json.arena);
}

// Other members.

static conch_status read_count(conch_json_reader *json, int64_t most, int64_t *out_count) {
  if (!conch_json_read_int64(json, out_count)) return conch_json_status(json);
  if (*out_count >= 1 && *out_count <= most) return CONCH_OK;
  return conch_invalid("%" PRId64 " is not from 1 to %" PRId64, *out_count, most);
}

static void read_stream_options(reading *from) {
  conch_json_enter_object(&from->json);
  for (conch_text key; conch_json_next_member(&from->json, &key);) {
    if (conch_text_is(key, "include_usage") && conch_json_peek(&from->json) != CONCH_JSON_NULL) {
      conch_json_read_bool(&from->json, &from->call->wants_usage);
    } else {
      conch_json_skip(&from->json);
    }
  }
}

static conch_status read_setting(reading *from, conch_text key) {
  conch_text value;
  if (!conch_json_read_raw(&from->json, &value)) return CONCH_OK;
  if (is_among(key, ignored, CONCH_COUNT_OF(ignored))) return CONCH_OK;
  bool is_temperature = conch_text_is(key, "temperature");
  if (is_temperature || is_among(key, passed_on, CONCH_COUNT_OF(passed_on))) {
    from->call->has_temperature |= is_temperature;
    conch_json_key_text(&from->sampling, key);
    conch_json_write_raw(&from->sampling, value);
    return CONCH_OK;
  }
  for (size_t i = 0; i < CONCH_COUNT_OF(lacking); i++) {
    if (!conch_text_is(key, lacking[i].name)) continue;
    if (is_spelled(value, lacking[i].harmless[0]) || is_spelled(value, lacking[i].harmless[1])) {
      return CONCH_OK;
    }
    return conch_fail(CONCH_UNSUPPORTED, "conch does not support this; leave it out");
  }
  return conch_invalid("this route takes no such argument");
}

static conch_status read_member(reading *from, conch_text key) {
  conch_json_reader *json = &from->json;
  conch_openai_call *call = from->call;
  int64_t number = 0;
  if (conch_json_peek(json) == CONCH_JSON_NULL) {
    conch_json_skip(json);
  } else if (conch_text_is(key, call->chat ? "messages" : "prompt")) {
    if (call->prompt_count) return conch_invalid("it is given twice");
    CONCH_TRY(call->chat ? read_messages(from) : read_prompts(from));
  } else if (conch_text_is(key, "model")) {
    conch_json_read_string(json, &call->model);
  } else if (conch_text_is(key, "stream")) {
    conch_json_read_bool(json, &call->stream);
  } else if (conch_text_is(key, "stream_options")) {
    read_stream_options(from);
  } else if (conch_text_is(key, "echo") && !call->chat) {
    conch_json_read_bool(json, &call->echo);
  } else if (conch_text_is(key, "max_tokens")) {
    CONCH_TRY(read_count(json, INT32_MAX, &from->max_tokens));
  } else if (conch_text_is(key, "max_completion_tokens")) {
    CONCH_TRY(read_count(json, INT32_MAX, &from->max_completion_tokens));
  } else if (conch_text_is(key, "n")) {
    CONCH_TRY(read_count(json, CONCH_MOST_CHOICES, &number));
    call->n = (size_t)number;
  } else if (conch_text_is(key, "seed")) {
    conch_json_read_int64(json, &number);
    call->seed = (uint64_t)number;
  } else {
    CONCH_TRY(read_setting(from, key));
  }
  return conch_json_status(json);
}

// The whole.

static conch_status blame(conch_openai_call *call, conch_text member, conch_status status) {
  if (conch_status_code(status) == CONCH_RESOURCE_EXHAUSTED) return status;
  call->culprit = member;
  return conch_status_wrap(status, "'%.*s'", CONCH_SHOW(member));
}

static conch_status check_call(conch_openai_call *call) {
  if (!call->model.size) return blame(call, CONCH_TEXT("model"), conch_invalid("it is missing"));
  if (!call->prompt_count) {
    return blame(call, conch_text_of(call->chat ? "messages" : "prompt"),
                 conch_invalid("it is missing"));
  }
  if (conch_openai_choice_count(call) > CONCH_MOST_CHOICES) {
    return blame(call, CONCH_TEXT("n"),
                 conch_invalid("%zu choices for each of %zu prompts are more than %d in all",
                               call->n, call->prompt_count, CONCH_MOST_CHOICES));
  }
  for (size_t i = 0; call->echo && i < call->prompt_count; i++) {
    if (call->prompts[i].type == CONCH_TYPE_BYTES) continue;
    return blame(call, CONCH_TEXT("echo"),
                 conch_fail(CONCH_UNSUPPORTED, "conch echoes only text, not token ids"));
  }
  return CONCH_OK;
}

static conch_status finish_sampling(reading *from) {
  conch_openai_call *call = from->call;
  int64_t limit = from->max_completion_tokens ? from->max_completion_tokens : from->max_tokens;
  call->has_limit = limit > 0;
  if (limit) conch_json_put_int64(&from->sampling, "max_tokens", limit);
  conch_json_end_object(&from->sampling);
  CONCH_TRY(conch_bytes_status(from->sampling.out));
  static const int64_t one = 1;
  call->sampling = (conch_column){CONCH_TEXT(CONCH_LLM_SAMPLING), CONCH_TYPE_BYTES, 1, &one};
  return conch_column_hold_string(&call->sampling, conch_bytes_text(from->sampling.out),
                                  from->json.arena);
}

static conch_status read_call(reading *from) {
  conch_openai_call *call = from->call;
  conch_json_begin_object(&from->sampling);
  conch_json_enter_object(&from->json);
  for (conch_text key; conch_json_next_member(&from->json, &key);) {
    conch_status status = read_member(from, key);
    if (status) return blame(call, key, status);
  }
  CONCH_TRY(conch_json_finish_body(&from->json));
  CONCH_TRY(check_call(call));
  call->choices =
      CONCH_ARENA_NEW(from->json.arena, conch_openai_choice, conch_openai_choice_count(call));
  return call->choices ? finish_sampling(from) : conch_out_of_memory();
}

conch_status conch_openai_read(conch_text body, bool chat, conch_arena *arena,
                               conch_openai_call *out_call) {
  uint64_t drawn[3];
  int64_t now = conch_unix_time();
  if (getrandom(drawn, sizeof(drawn), GRND_NONBLOCK) != sizeof(drawn)) {
    drawn[0] = drawn[1] = drawn[2] = (uint64_t)now;  // none of them is a secret
  }
  *out_call =
      (conch_openai_call){.chat = chat, .n = 1, .seed = drawn[0], .created = now / CONCH_SECOND};
  snprintf(out_call->id, sizeof(out_call->id), "%scmpl-%016" PRIx64 "%016" PRIx64,
           chat ? "chat" : "", drawn[1], drawn[2]);
  conch_bytes sampling = {0};
  reading from = {conch_json_read_body(body, arena), out_call, {.out = &sampling}};
  conch_status status = read_call(&from);
  conch_bytes_clear(&sampling);
  return status;
}

void conch_openai_clear(conch_openai_call *call) {
  conch_bytes_clear(&call->finished);
}

static bool sets_any(const conch_model_config *config, const char *const *names) {
  for (; *names; names++) {
    for (size_t i = 0; i < config->parameters_count; i++) {
      if (conch_text_is_caseless(config->parameters[i].key, *names)) return true;
    }
  }
  return false;
}

// OpenAI's defaults hold where neither the call nor the model's config has a say.
static size_t put_defaults(const conch_openai_call *call, const conch_model_config *config,
                           conch_parameter *out) {
  static const char *const draws[] = {"temperature", "do_sample", NULL};
  static const char *const limits[] = {"max_tokens", "max_new_tokens", "max_length", NULL};
  size_t count = 0;
  if (!call->has_temperature && !sets_any(config, draws))
    out[count++] = (conch_parameter){CONCH_TEXT("temperature"), CONCH_PARAMETER_INT64, .int64 = 1};
  if (!call->has_limit && !call->chat && !sets_any(config, limits)) {
    out[count++] = (conch_parameter){CONCH_TEXT("max_tokens"), CONCH_PARAMETER_INT64,
                                     .int64 = USUAL_COMPLETION_TOKENS};
  }
  return count;
}

conch_status conch_openai_ask(const conch_openai_call *call, size_t choice,
                              const conch_model_config *config, conch_request *request) {
  conch_column inputs[] = {call->prompts[choice / call->n], call->sampling};
  enum { ALWAYS = 3, MOST_DEFAULTS = 2 };
  conch_parameter parameters[ALWAYS + MOST_DEFAULTS] = {
      {CONCH_TEXT(CONCH_LLM_STREAM), CONCH_PARAMETER_BOOL,
       .boolean = call->stream && conch_config_is_decoupled(config)},
      {CONCH_TEXT(CONCH_LLM_EXCLUDE_INPUT), CONCH_PARAMETER_BOOL, .boolean = true},
      {CONCH_TEXT("seed"), CONCH_PARAMETER_INT64,
       .int64 = (int64_t)((call->seed + choice % call->n) & INT64_MAX)},
  };
  size_t parameter_count = ALWAYS + put_defaults(call, config, parameters + ALWAYS);
  request->id = conch_text_of(call->id);
  request->inputs = conch_arena_copy(&request->arena, inputs, sizeof(inputs));
  request->parameters = conch_arena_copy(&request->arena, parameters, sizeof(parameters));
  if (!request->inputs || !request->parameters) return conch_out_of_memory();
  request->input_count = CONCH_COUNT_OF(inputs);
  request->parameter_count = parameter_count;
  return CONCH_OK;
}
