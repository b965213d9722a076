// From JSON to a struct. Errors name the fields that lead to them: "input: dims: line 1, ...".
#include "codec/json_reader.h"
#include "codec/number.h"
#include "codec/proto_access.h"

typedef struct parser {
  conch_json_reader json;
  conch_arena *arena;
  size_t items_left;  // three bytes of JSON can ask for a whole struct
} parser;

static conch_status read_message(parser *in, const conch_proto_message *message, void *value);

static bool parse_integer(const conch_proto_field *field, conch_text text, uint64_t *out_bits) {
  if (field->type == CONCH_PROTO_TYPE_UINT64 || field->type == CONCH_PROTO_TYPE_UINT32) {
    return conch_parse_uint64(text, out_bits) &&
           (field->type == CONCH_PROTO_TYPE_UINT64 || *out_bits <= UINT32_MAX);
  }
  int64_t number;
  bool valid = conch_parse_int64(text, &number);
  *out_bits = (uint64_t)number;
  return valid && (field->type == CONCH_PROTO_TYPE_INT64 || number == (int32_t)number);
}

static bool parse_enum(const conch_proto_enum *names, conch_text text, uint64_t *out_bits) {
  for (*out_bits = 0; *out_bits < names->count; ++*out_bits) {
    if (conch_text_is(text, names->names[*out_bits])) return true;
  }
  return conch_parse_uint64(text, out_bits) && *out_bits < names->count;
}

// `text` is a value without its quotes, or the key of a map.
static conch_status store_scalar(parser *in, const conch_proto_field *field, conch_text text,
                                 void *item) {
  uint64_t bits = 0;
  const char *expected = NULL;
  switch (field->type) {
  case CONCH_PROTO_TYPE_STRING:
  case CONCH_PROTO_TYPE_BYTES:
    *(conch_text *)item = text = conch_arena_copy_text(in->arena, text);
    return text.data ? CONCH_OK : conch_out_of_memory();
  case CONCH_PROTO_TYPE_FLOAT:
  case CONCH_PROTO_TYPE_DOUBLE:
    if (field->type == CONCH_PROTO_TYPE_FLOAT ? conch_parse_float(text, item)
                                              : conch_parse_double(text, item)) {
      return CONCH_OK;
    }
    expected = "a number";
    break;
  case CONCH_PROTO_TYPE_BOOL:
    bits = conch_text_is(text, "true");
    if (!bits && !conch_text_is(text, "false")) expected = "true or false";
    break;
  case CONCH_PROTO_TYPE_ENUM:
    if (parse_enum(field->enumeration, text, &bits)) break;
    return conch_invalid("'%.*s' is not one of its values, such as %s", CONCH_SHOW(text),
                         field->enumeration->names[field->enumeration->count - 1]);
  default:
    if (!parse_integer(field, text, &bits)) expected = "a whole number in its range";
  }
  if (expected) return conch_invalid("'%.*s' is not %s", CONCH_SHOW(text), expected);
  conch_proto_store(field, bits, item);
  return CONCH_OK;
}

static conch_status read_scalar(parser *in, const conch_proto_field *field, void *item) {
  conch_text text;
  if (field->type == CONCH_PROTO_TYPE_BYTES) {
    conch_json_read_base64(&in->json, &text);
  } else if (conch_proto_is_text(field) || conch_json_peek(&in->json) == CONCH_JSON_STRING) {
    conch_json_read_string(&in->json, &text);
  } else {
    conch_json_read_raw(&in->json, &text);
  }
  CONCH_TRY(conch_json_status(&in->json));
  return store_scalar(in, field, text, item);
}

static conch_status place(parser *in, const conch_proto_message *message,
                          const conch_proto_field *field, void *value, void **out_item) {
  if (!in->items_left--)
    return conch_invalid("more than %d values", CONCH_PROTO_MAX_MESSAGES_AND_STRINGS);
  *out_item = conch_proto_place(message, field, value, in->arena);
  return *out_item ? CONCH_OK : conch_out_of_memory();
}

static conch_status read_item(parser *in, const conch_proto_message *message,
                              const conch_proto_field *field, void *value) {
  void *item = NULL;
  CONCH_TRY(place(in, message, field, value, &item));
  return field->message ? read_message(in, field->message, item) : read_scalar(in, field, item);
}

static conch_status read_map(parser *in, const conch_proto_message *message,
                             const conch_proto_field *field, void *value) {
  const conch_proto_field *parts = field->message->fields;
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);) {
    void *entry = NULL;
    CONCH_TRY(place(in, message, field, value, &entry));
    CONCH_TRY(store_scalar(in, &parts[0], key, (char *)entry + parts[0].offset));
    CONCH_TRY(conch_status_wrap(read_item(in, field->message, &parts[1], entry), "'%.*s'",
                                CONCH_SHOW(key)));
  }
  return conch_json_status(&in->json);
}

static conch_status read_field(parser *in, const conch_proto_message *message,
                               const conch_proto_field *field, void *value) {
  if (conch_json_peek(&in->json) == CONCH_JSON_NULL) {
    conch_json_skip(&in->json);
    return conch_json_status(&in->json);
  }
  bool embedded = field->message && field->layout == CONCH_PROTO_IN_PLACE;
  if (!embedded && conch_proto_get(field, value).count) return conch_invalid("is given twice");
  const conch_proto_field *rival = conch_proto_rival(message, field, value);
  if (rival) return conch_invalid("cannot be given together with '%s'", rival->name);
  if (field->message && field->layout == CONCH_PROTO_ENTRIES)
    return read_map(in, message, field, value);
  // As in protobuf's own reader, one value stands for a list of one.
  if (field->layout != CONCH_PROTO_ARRAY || conch_json_peek(&in->json) != CONCH_JSON_ARRAY)
    return read_item(in, message, field, value);
  conch_json_enter_array(&in->json);
  while (conch_json_next_item(&in->json)) CONCH_TRY(read_item(in, message, field, value));
  return conch_json_status(&in->json);
}

static bool is_camel_case_of(conch_text key, const char *name) {
  size_t at = 0;
  for (; *name && at < key.size; name++, at++) {
    bool starts_word = *name == '_' && name[1];
    name += starts_word;
    if (key.data[at] != (starts_word && *name >= 'a' ? *name - 'a' + 'A' : *name)) return false;
  }
  return !*name && at == key.size;
}

static conch_status read_member(parser *in, const conch_proto_message *message, conch_text key,
                                void *value) {
  for (size_t i = 0; i < message->field_count; i++) {
    const conch_proto_field *field = &message->fields[i];
    if (conch_text_is(key, field->name) || is_camel_case_of(key, field->name))
      return conch_status_wrap(read_field(in, message, field, value), "%s", field->name);
  }
  const char *nearest = conch_proto_nearest_name(message, key);
  if (!nearest) return conch_invalid("unknown field '%.*s'", CONCH_SHOW(key));
  return conch_invalid("unknown field '%.*s'; did you mean '%s'?", CONCH_SHOW(key), nearest);
}

static conch_status read_message(parser *in, const conch_proto_message *message, void *value) {
  conch_json_enter_object(&in->json);
  for (conch_text key; conch_json_next_member(&in->json, &key);)
    CONCH_TRY(read_member(in, message, key, value));
  return conch_json_status(&in->json);
}

conch_status conch_proto_parse_json(const conch_proto_message *message, conch_text text,
                                    conch_arena *arena, void *out_value) {
  memset(out_value, 0, message->size);
  // A config that a client read from a file may still have that file's byte order mark.
  if (conch_text_starts_with(text, "\xef\xbb\xbf"))
    text = (conch_text){text.data + 3, text.size - 3};
  parser in = {conch_json_read(text, arena), arena, CONCH_PROTO_MAX_MESSAGES_AND_STRINGS};
  CONCH_TRY(read_message(&in, message, out_value));
  CONCH_TRY(conch_json_finish(&in.json));
  return conch_proto_settle_maps(message, out_value, arena);
}
