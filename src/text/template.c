#include "text/template.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "codec/utf8.h"
#include "text/jinja/runtime.h"

struct conch_template {
  conch_arena arena;
  conch_text source;
  jinja_node *body;
};

// Jinja reads every line end as LF, and drops the last.
static conch_text copy_lines(conch_arena *arena, conch_text text) {
  char *copy = conch_arena_alloc(arena, text.size);
  size_t size = 0;
  for (size_t i = 0; copy && i < text.size; i++) {
    char c = text.data[i];
    if (c != '\n' || i == 0 || text.data[i - 1] != '\r') copy[size++] = c == '\r' ? '\n' : c;
  }
  return (conch_text){copy, size - (size && copy[size - 1] == '\n')};
}

conch_status conch_template_compile(conch_text source, conch_template **out_template) {
  if (source.size > CONCH_TEMPLATE_MAX_SOURCE) {
    return conch_invalid("the template has %zu bytes, and the limit is %d", source.size,
                         CONCH_TEMPLATE_MAX_SOURCE);
  }
  size_t valid = conch_utf8_valid_prefix(source);
  if (valid < source.size) {
    return conch_status_locate(conch_invalid("expected UTF-8"), source.data, source.data + valid);
  }
  conch_template *self = conch_arena_create_owner(sizeof(*self));
  if (!self) return conch_out_of_memory();
  self->source = copy_lines(&self->arena, conch_without_byte_order_mark(source));
  conch_status status = self->source.data
                            ? conch_jinja_parse(self->source, &self->arena, &self->body)
                            : conch_out_of_memory();
  if (status) {
    conch_template_destroy(self);
    return status;
  }
  *out_template = self;
  return CONCH_OK;
}

void conch_template_destroy(conch_template *template) {
  conch_arena_destroy_owner(template);
}

static void put(jinja_run *run, conch_value *dict, const char *key, conch_value value) {
  conch_jinja_put(run, dict, conch_string_value(conch_text_of(key)), value);
}

static void put_text(jinja_run *run, conch_value *dict, const char *key, conch_text text) {
  size_t valid = conch_utf8_valid_prefix(text);
  if (valid < text.size && !run->status) {
    run->status = conch_invalid("the %s is not UTF-8: the byte at offset %zu is 0x%02x", key, valid,
                                (uint8_t)text.data[valid]);
  }
  put(run, dict, key, conch_string_value(text));
}

static void describe_input(jinja_run *run, const conch_template_input *input, conch_value *dict) {
  conch_value messages = conch_empty_value(CONCH_VALUE_LIST);
  for (size_t i = 0; i < input->message_count && !run->status; i++) {
    conch_value message = conch_empty_value(CONCH_VALUE_DICT);
    put_text(run, &message, "role", input->messages[i].role);
    put_text(run, &message, "content", input->messages[i].content);
    conch_jinja_append(run, &messages, message);
  }
  put(run, dict, "messages", messages);
  put(run, dict, "add_generation_prompt", conch_bool_value(input->add_generation_prompt));
  put(run, dict, "tools", JINJA_NONE);
  put(run, dict, "documents", JINJA_NONE);
  if (input->bos_token.size) put_text(run, dict, "bos_token", input->bos_token);
  if (input->eos_token.size) put_text(run, dict, "eos_token", input->eos_token);
}

conch_status conch_template_render(const conch_template *template,
                                   const conch_template_input *input, conch_arena *arena,
                                   conch_text *out_text) {
  conch_arena scratch = {0};
  jinja_scope fields = {.variables = conch_empty_value(CONCH_VALUE_DICT)};
  jinja_scope variables = {.outer = &fields, .variables = fields.variables};
  jinja_run run = {
      .source = template->source,
      .arena = &scratch,
      .unix_seconds = input->unix_seconds ? input->unix_seconds : conch_unix_time() / CONCH_SECOND,
      .at = template->source.data,
      .scope = &variables};
  if (input->variables.size) {
    run.status = conch_status_wrap(
        conch_value_read_object(input->variables, &scratch, &variables.variables), "variables");
  }
  conch_float_mode mode = conch_float_mode_enter();
  describe_input(&run, input, &fields.variables);
  conch_jinja_execute(&run, template->body);
  conch_float_mode_leave(mode);
  if (!run.status && !(*out_text = conch_arena_copy_text(arena, conch_bytes_text(&run.out))).data) {
    run.status = conch_out_of_memory();
  }
  conch_bytes_clear(&run.out);
  conch_arena_clear(&scratch);
  return run.status;
}
