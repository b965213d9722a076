// OpenAI's replies, chunks, lists of models and errors.
#include "codec/json_writer.h"
#include "model/generation_terms.h"
#include "protocol/http.h"
#include "protocol/openai.h"
#include "protocol/reports.h"

// What one response adds to its choice.
typedef struct piece {
  size_t choice;
  bool opens;  // it names the role
  conch_text text, finish_reason;
} piece;

static conch_text values_of(const conch_response *response, const char *name, conch_dtype type) {
  for (size_t i = 0; i < response->output_count; i++) {
    const conch_column *output = &response->outputs[i];
    if (output->type == type && conch_text_is(output->name, name)) {
      return (conch_text){output->data, output->size};
    }
  }
  return (conch_text){0};
}

static conch_text first_string(conch_text values) {
  conch_text string;
  return values.size && conch_bytes_element_next(&values, &string) ? string : CONCH_TEXT("");
}

static conch_text string_of(const conch_response *response, const char *name) {
  return first_string(values_of(response, name, CONCH_TYPE_BYTES));
}

static uint32_t count_of(const conch_response *response, const char *name) {
  conch_text values = values_of(response, name, CONCH_TYPE_UINT32);
  uint32_t count = 0;
  if (values.size >= sizeof(count)) memcpy(&count, values.data, sizeof(count));
  return count;
}

static void put_text_or_null(conch_json_writer *json, const char *key, conch_text text) {
  conch_json_key(json, key);
  if (text.size) {
    conch_json_write_text(json, text);
  } else {
    conch_json_write_null(json);
  }
}

static void write_choice(const conch_openai_call *call, const piece *said, conch_bytes *out) {
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_put_int64(&json, "index", (int64_t)said->choice);
  if (call->chat) {
    conch_json_key(&json, call->stream ? "delta" : "message");
    conch_json_begin_object(&json);
    if (said->opens) conch_json_put_string(&json, "role", "assistant");
    if (said->opens || said->text.size) conch_json_put_text(&json, "content", said->text);
    conch_json_end_object(&json);
  } else {
    conch_json_put_text(&json, "text", said->text);
  }
  put_text_or_null(&json, "logprobs", CONCH_TEXT(""));
  put_text_or_null(&json, "finish_reason", said->finish_reason);
  conch_json_end_object(&json);
}

// A reply or a chunk is this, then its choices, then its end.
static void begin_reply(const conch_openai_call *call, conch_bytes *out) {
  if (call->stream) conch_bytes_append_string(out, CONCH_EVENT_OPENING);
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_put_string(&json, "id", call->id);
  const char *of_chat = call->stream ? "chat.completion.chunk" : "chat.completion";
  conch_json_put_string(&json, "object", call->chat ? of_chat : "text_completion");
  conch_json_put_int64(&json, "created", call->created);
  conch_json_put_text(&json, "model", call->model);
  conch_bytes_append_string(out, ",\"choices\":[");
}

static void end_reply(const conch_openai_call *call, bool with_usage, conch_bytes *out) {
  conch_bytes_append_char(out, ']');
  if (with_usage) {
    unsigned long long prompt = call->prompt_tokens, completion = call->completion_tokens;
    conch_bytes_printf(
        out, ",\"usage\":{\"prompt_tokens\":%llu,\"completion_tokens\":%llu,\"total_tokens\":%llu}",
        prompt, completion, prompt + completion);
  } else if (call->wants_usage) {
    conch_bytes_append_string(out, ",\"usage\":null");
  }
  conch_bytes_append_string(out, call->stream ? "}" CONCH_EVENT_ENDING : "}");
}

static void write_chunk(const conch_openai_call *call, piece said, conch_bytes *out) {
  begin_reply(call, out);
  write_choice(call, &said, out);
  end_reply(call, false, out);
}

// The role, the text and the reason each have a chunk of their own, as clients expect.
static void write_events(const conch_openai_call *call, const piece *said, conch_bytes *out) {
  if (call->chat && said->opens) write_chunk(call, (piece){said->choice, .opens = true}, out);
  if (said->text.size) write_chunk(call, (piece){said->choice, .text = said->text}, out);
  if (!said->finish_reason.size) return;
  write_chunk(call, (piece){said->choice, .finish_reason = said->finish_reason}, out);
  if (!conch_openai_is_complete(call)) return;
  if (call->wants_usage) {
    begin_reply(call, out);
    end_reply(call, true, out);
  }
  conch_bytes_append_string(out, CONCH_EVENT_OPENING "[DONE]" CONCH_EVENT_ENDING);
}

static void write_when_complete(conch_openai_call *call, const piece *said, conch_bytes *out) {
  conch_openai_choice *choice = &call->choices[said->choice];
  choice->start = call->finished.size;
  write_choice(call, said, &call->finished);
  choice->size = call->finished.size - choice->start;
  if (!conch_openai_is_complete(call) || call->finished.failed) return;
  begin_reply(call, out);
  for (size_t i = 0; i < call->finished_count; i++) {
    if (i) conch_bytes_append_char(out, ',');
    conch_bytes_append(out, call->finished.data + call->choices[i].start, call->choices[i].size);
  }
  end_reply(call, true, out);
}

conch_status conch_openai_write(conch_openai_call *call, size_t choice,
                                const conch_response *response, conch_bytes *out) {
  piece said = {choice, !call->choices[choice].begun, string_of(response, CONCH_LLM_TEXT_OUTPUT)};
  call->choices[choice].begun = true;
  if (response->final) {
    said.finish_reason = string_of(response, CONCH_LLM_FINISH_REASON);
    if (!said.finish_reason.size) {
      return conch_fail(CONCH_INTERNAL, "the model gave no '" CONCH_LLM_FINISH_REASON "'");
    }
    if (choice % call->n == 0) call->prompt_tokens += count_of(response, CONCH_LLM_INPUT_TOKENS);
    call->completion_tokens += count_of(response, CONCH_LLM_OUTPUT_TOKENS);
    call->finished_count++;
  }
  conch_bytes echoed = {0};
  if (call->echo && said.opens) {
    const conch_column *prompt = &call->prompts[choice / call->n];
    conch_bytes_append_text(&echoed, first_string((conch_text){prompt->data, prompt->size}));
    conch_bytes_append_text(&echoed, said.text);
    said.text = conch_bytes_text(&echoed);
  }
  if (call->stream) {
    write_events(call, &said, out);
  } else {
    write_when_complete(call, &said, out);
  }
  bool failed = echoed.failed || call->finished.failed || out->failed;
  conch_bytes_clear(&echoed);
  return failed ? conch_out_of_memory() : CONCH_OK;
}

// Models.

conch_status conch_openai_check_model(const conch_model_config *config) {
  if (conch_config_is_language_model(config)) return CONCH_OK;
  return conch_fail(CONCH_NOT_FOUND, "model '%.*s' is not a language model",
                    CONCH_SHOW(config->name));
}

static void write_model(const conch_version_report *report, conch_json_writer *json) {
  conch_json_begin_object(json);
  conch_json_put_text(json, "id", report->name);
  conch_json_put_string(json, "object", "model");
  conch_json_put_int64(json, "created", report->statistics.loaded_at);
  conch_json_put_string(json, "owned_by", "conch");
  conch_json_end_object(json);
}

static conch_status write_models(conch_engine *engine, conch_text name, conch_arena *arena,
                                 conch_json_writer *json) {
  conch_version_report *reports;
  size_t count;
  CONCH_TRY(conch_report_versions(engine, name, 0, arena, &reports, &count));
  if (name.size) {
    if (!count || !reports[count - 1].is_language_model) {
      return conch_fail(CONCH_NOT_FOUND, "there is no language model '%.*s'", CONCH_SHOW(name));
    }
    write_model(&reports[count - 1], json);
    return CONCH_OK;
  }
  conch_json_begin_object(json);
  conch_json_put_string(json, "object", "list");
  conch_json_key(json, "data");
  conch_json_begin_array(json);
  for (size_t i = 0; i < count; i++) {
    bool highest = i + 1 == count || !conch_text_equal(reports[i].name, reports[i + 1].name);
    if (highest && reports[i].is_language_model) write_model(&reports[i], json);
  }
  conch_json_end_array(json);
  conch_json_end_object(json);
  return CONCH_OK;
}

conch_status conch_openai_write_models(conch_engine *engine, conch_text name, conch_bytes *out) {
  conch_arena arena = {0};
  conch_status status = write_models(engine, name, &arena, &(conch_json_writer){.out = out});
  conch_arena_clear(&arena);
  return status ? status : conch_bytes_status(out);
}

// Errors.

int conch_openai_write_error(conch_status error, conch_text culprit, conch_bytes *out) {
  conch_code code = conch_status_code(error);
  const char *message = conch_status_message(error), *name = NULL;
  int http_status = conch_http_status_of(code);
  if (code == CONCH_UNSUPPORTED) {
    http_status = 400;  // OpenAI's clients try again after any from 500 on, which cannot help
    name = "unsupported_parameter";
  } else if (code == CONCH_PERMISSION_DENIED) {
    http_status = 401;
    name = "invalid_api_key";
  } else if (code == CONCH_NOT_FOUND && conch_text_is(culprit, "model")) {
    name = "model_not_found";
  } else if (code == CONCH_INVALID_ARGUMENT && strstr(message, CONCH_LLM_PROMPT_LIMIT)) {
    name = "context_length_exceeded";
  }
  conch_json_writer json = {.out = out};
  conch_json_begin_object(&json);
  conch_json_key(&json, "error");
  conch_json_begin_object(&json);
  conch_json_put_string(&json, "message", message);
  conch_json_put_string(&json, "type",
                        http_status < 500 ? "invalid_request_error" : "server_error");
  put_text_or_null(&json, "param", culprit);
  put_text_or_null(&json, "code", conch_text_of(name));
  conch_json_end_object(&json);
  conch_json_end_object(&json);
  return http_status;
}
