#include "protocol/client_json.h"

#include "codec/json_reader.h"
#include "codec/number.h"
#include "codec/proto_access.h"

static conch_status read_message(conch_json_reader *json, const conch_proto_message *message,
                                 void *value);

// A number may be quoted, and a map's key always is.
static bool store_text(const conch_proto_field *field, conch_text text, void *item) {
  switch (field->type) {
  case CONCH_PROTO_TYPE_STRING:
  case CONCH_PROTO_TYPE_BYTES: *(conch_text *)item = text; return true;
  case CONCH_PROTO_TYPE_FLOAT: return conch_parse_float(text, item);
  case CONCH_PROTO_TYPE_DOUBLE: return conch_parse_double(text, item);
  case CONCH_PROTO_TYPE_UINT64: return conch_parse_uint64(text, item);
  default: break;
  }
  int64_t number = 0;
  bool valid = conch_parse_int64(text, &number) || field->type == CONCH_PROTO_TYPE_ENUM;
  for (size_t i = 0; field->enumeration && i < field->enumeration->count; i++) {
    if (conch_text_is(text, field->enumeration->names[i])) number = (int64_t)i;
  }
  conch_proto_store(field, (uint64_t)number, item);
  return valid;
}

static conch_status read_item(conch_json_reader *json, const conch_proto_message *message,
                              const conch_proto_field *field, void *value) {
  void *item = conch_proto_place(message, field, value, json->arena);
  if (!item) return conch_out_of_memory();
  if (field->type == CONCH_PROTO_TYPE_MESSAGE) return read_message(json, field->message, item);
  conch_text text;
  if (field->type == CONCH_PROTO_TYPE_BOOL) {
    conch_json_read_bool(json, item);
  } else if (conch_json_peek(json) == CONCH_JSON_NUMBER ? conch_json_read_number(json, &text)
                                                        : conch_json_read_string(json, &text)) {
    if (!store_text(field, text, item)) return conch_invalid("'%s' is not a number", field->name);
  }
  return CONCH_OK;
}

static conch_status read_map(conch_json_reader *json, const conch_proto_message *message,
                             const conch_proto_field *field, void *value) {
  const conch_proto_field *parts = field->message->fields;
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    char *entry = conch_proto_place(message, field, value, json->arena);
    if (!entry) return conch_out_of_memory();
    if (!store_text(&parts[0], key, entry + parts[0].offset)) {
      return conch_invalid("a key of '%s' is not a number", field->name);
    }
    CONCH_TRY(read_item(json, field->message, &parts[1], entry));
  }
  return CONCH_OK;
}

static conch_status read_field(conch_json_reader *json, const conch_proto_message *message,
                               const conch_proto_field *field, void *value) {
  if (field->layout == CONCH_PROTO_ENTRIES) return read_map(json, message, field, value);
  if (field->layout != CONCH_PROTO_ARRAY) return read_item(json, message, field, value);
  conch_json_enter_array(json);
  while (conch_json_next_item(json)) CONCH_TRY(read_item(json, message, field, value));
  return CONCH_OK;
}

static conch_status read_message(conch_json_reader *json, const conch_proto_message *message,
                                 void *value) {
  conch_json_enter_object(json);
  for (conch_text key; conch_json_next_member(json, &key);) {
    size_t i = 0;
    while (i < message->field_count && !conch_text_is(key, message->fields[i].name)) i++;
    if (i == message->field_count || conch_json_peek(json) == CONCH_JSON_NULL) {
      conch_json_skip(json);
    } else {
      CONCH_TRY(read_field(json, message, &message->fields[i], value));
    }
  }
  return CONCH_OK;
}

conch_status conch_client_read_json(const conch_proto_message *message, bool bare, conch_text text,
                                    conch_arena *arena, void *value) {
  conch_json_reader json = conch_json_read(text, arena);
  CONCH_TRY(bare ? read_field(&json, message, &message->fields[0], value)
                 : read_message(&json, message, value));
  CONCH_TRY(conch_json_finish(&json));
  return conch_proto_settle_maps(message, value, arena);
}
