#include "backends/llm/messages.h"

#include "codec/json_reader.h"
#include "codec/json_writer.h"
#include "model/generation_terms.h"

static void copy_member(conch_json_reader *json, conch_text key, conch_json_writer *out) {
  conch_text value;
  if (!conch_json_read_raw(json, &value)) return;
  conch_json_key_text(out, key);
  conch_json_write_raw(out, value);
}

static conch_status read_part(conch_json_reader *json, conch_bytes *joined) {
  conch_text type = CONCH_TEXT("text"), text = {0};
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    if (conch_text_is(key, "type")) {
      conch_json_read_string(json, &type);
    } else if (conch_text_is(key, "text")) {
      conch_json_read_string(json, &text);
    } else {
      conch_json_skip(json);
    }
  }
  CONCH_TRY(conch_json_status(json));
  if (!conch_text_is(type, "text"))
    return conch_invalid("content of type '%.*s' is not supported", CONCH_SHOW(type));
  if (!text.data) return conch_invalid("a part of the content has no text");
  conch_bytes_append_text(joined, text);
  return conch_bytes_status(joined);
}

// Between parts comes a line end, as in vLLM.
static conch_status join_parts(conch_json_reader *json, conch_json_writer *out) {
  conch_bytes joined = {0};
  conch_status status = CONCH_OK;
  conch_json_enter_array(json);
  for (size_t i = 0; !status && conch_json_next_item(json); i++) {
    if (i) conch_bytes_append_char(&joined, '\n');
    status = read_part(json, &joined);
  }
  conch_json_key(out, "content");
  conch_json_write_text(out, conch_bytes_text(&joined));
  conch_bytes_clear(&joined);
  return status;
}

static conch_status copy_message(conch_json_reader *json, conch_json_writer *out) {
  bool has_role = false, has_content = false, calls_tools = false;
  conch_json_enter_object(json);
  conch_json_begin_object(out);
  for (conch_text key; conch_json_next_member(json, &key);) {
    conch_json_kind kind = conch_json_peek(json);
    bool is_role = conch_text_is(key, "role"), is_content = conch_text_is(key, "content");
    has_role |= is_role;
    has_content |= is_content && kind != CONCH_JSON_NULL;
    calls_tools |= conch_text_is(key, "tool_calls") && kind != CONCH_JSON_NULL;
    if (kind == CONCH_JSON_NULL && !is_role) {
      conch_json_skip(json);  // clients write a null where templates expect no member
    } else if (is_content && kind == CONCH_JSON_ARRAY) {
      CONCH_TRY(join_parts(json, out));
    } else if ((is_role || is_content) && kind != CONCH_JSON_STRING) {
      conch_json_reject(json, is_role ? "expected a role" : "expected text or a list of parts");
    } else {
      copy_member(json, key, out);
    }
  }
  CONCH_TRY(conch_json_status(json));
  if (!has_role) return conch_invalid("it has no role");
  if (!has_content && !calls_tools) return conch_invalid("it has no content");
  if (!has_content) {
    conch_json_key(out, "content");
    conch_json_write_string(out, "");
  }
  conch_json_end_object(out);
  return CONCH_OK;
}

static conch_status copy_messages(conch_text messages, conch_arena *arena, conch_json_writer *out) {
  conch_json_reader json = conch_json_read(messages, arena);
  size_t count = 0;
  conch_json_key(out, CONCH_LLM_MESSAGES);
  conch_json_begin_array(out);
  conch_json_enter_array(&json);
  for (; conch_json_next_item(&json); count++)
    CONCH_TRY(conch_status_wrap(copy_message(&json, out), CONCH_LLM_MESSAGES "[%zu]", count));
  conch_json_end_array(out);
  CONCH_TRY(conch_status_wrap(conch_json_finish(&json), CONCH_LLM_MESSAGES));
  return count ? CONCH_OK : conch_invalid(CONCH_LLM_MESSAGES ": the list is empty");
}

static conch_status write_variables(const conch_llm_config *config, conch_text messages,
                                    conch_arena *arena, conch_json_writer *out) {
  conch_json_begin_object(out);
  if (config->template_variables.size) {
    conch_json_reader json = conch_json_read(config->template_variables, arena);
    conch_json_enter_object(&json);
    for (conch_text key; conch_json_next_member(&json, &key);) {
      if (conch_text_is(key, CONCH_LLM_MESSAGES))
        return conch_invalid("chat_template_kwargs cannot replace the messages");
      copy_member(&json, key, out);
    }
    CONCH_TRY(conch_json_finish(&json));
  }
  if (config->tools.size) {
    conch_json_key(out, "tools");
    conch_json_write_raw(out, config->tools);
  }
  if (messages.size) CONCH_TRY(copy_messages(messages, arena, out));
  conch_json_end_object(out);
  return conch_bytes_status(out->out);
}

conch_status conch_llm_template_variables(const conch_llm_config *config, conch_text messages,
                                          conch_arena *arena, conch_text *out_variables) {
  *out_variables = (conch_text){0};
  if (!config->template_variables.size && !config->tools.size && !messages.size) return CONCH_OK;
  conch_bytes bytes = {0};
  conch_status status = write_variables(config, messages, arena, &(conch_json_writer){&bytes});
  if (!status) *out_variables = conch_arena_copy_text(arena, conch_bytes_text(&bytes));
  conch_bytes_clear(&bytes);
  return status || out_variables->data ? status : conch_out_of_memory();
}
