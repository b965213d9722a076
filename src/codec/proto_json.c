// From a struct to JSON.
#include "codec/number.h"
#include "codec/proto_access.h"

static void write_enum(const conch_proto_field *field, const void *item,
                       conch_json_writer *writer) {
  uint64_t number = conch_proto_load(field, item);
  if (number < field->enumeration->count) {
    conch_json_write_string(writer, field->enumeration->names[number]);
  } else {
    conch_json_write_int64(writer, (int64_t)number);
  }
}

static void write_item(const conch_proto_field *field, const void *item,
                       conch_json_writer *writer) {
  switch (field->type) {
  case CONCH_PROTO_TYPE_BOOL: conch_json_write_bool(writer, *(const bool *)item); break;
  case CONCH_PROTO_TYPE_INT32:
  case CONCH_PROTO_TYPE_UINT32:
  case CONCH_PROTO_TYPE_INT64:
    conch_json_write_int64(writer, (int64_t)conch_proto_load(field, item));
    break;
  case CONCH_PROTO_TYPE_UINT64: conch_json_write_uint64(writer, *(const uint64_t *)item); break;
  case CONCH_PROTO_TYPE_FLOAT: conch_json_write_float(writer, *(const float *)item); break;
  case CONCH_PROTO_TYPE_DOUBLE: conch_json_write_double(writer, *(const double *)item); break;
  case CONCH_PROTO_TYPE_ENUM: write_enum(field, item, writer); break;
  case CONCH_PROTO_TYPE_STRING: conch_json_write_text(writer, *(const conch_text *)item); break;
  case CONCH_PROTO_TYPE_BYTES: conch_json_write_base64(writer, *(const conch_text *)item); break;
  case CONCH_PROTO_TYPE_MESSAGE:
    // A map built by hand may lack a value.
    conch_proto_write_json(item ? field->message : &conch_proto_empty_message, item, writer);
    break;
  }
}

static void write_map_key(const conch_proto_field *key, const void *item,
                          conch_json_writer *writer) {
  if (conch_proto_is_text(key)) {
    conch_json_key_text(writer, *(const conch_text *)item);
    return;
  }
  uint64_t bits = conch_proto_load(key, item);
  if (key->type == CONCH_PROTO_TYPE_BOOL) {
    conch_json_key(writer, bits ? "true" : "false");
    return;
  }
  char digits[CONCH_NUMBER_ROOM];
  char *end = key->type == CONCH_PROTO_TYPE_UINT64 ? conch_print_uint64(digits, bits)
                                                   : conch_print_int64(digits, (int64_t)bits);
  conch_json_key_text(writer, (conch_text){digits, (size_t)(end - digits)});
}

static void write_map(const conch_proto_field *field, conch_proto_items entries,
                      conch_json_writer *writer) {
  const conch_proto_field *key = &field->message->fields[0], *value = &field->message->fields[1];
  conch_json_begin_object(writer);
  for (size_t i = 0; i < entries.count; i++) {
    const char *entry = entries.first + i * entries.size;
    write_map_key(key, entry + key->offset, writer);
    write_item(value, conch_proto_get(value, entry).first, writer);
  }
  conch_json_end_object(writer);
}

static void write_array(const conch_proto_field *field, conch_proto_items items,
                        conch_json_writer *writer) {
  conch_json_begin_array(writer);
  for (size_t i = 0; i < items.count; i++) write_item(field, items.first + i * items.size, writer);
  conch_json_end_array(writer);
}

void conch_proto_write_json(const conch_proto_message *message, const void *value,
                            conch_json_writer *writer) {
  conch_json_begin_object(writer);
  for (size_t f = 0; f < message->field_count; f++) {
    const conch_proto_field *field = &message->fields[f];
    conch_proto_items items = conch_proto_get(field, value);
    bool always = field->layout == CONCH_PROTO_IN_PLACE || conch_proto_is_repeated(field);
    if (!always && items.count == 0) continue;
    conch_json_key(writer, field->name);
    switch (field->layout) {
    case CONCH_PROTO_ENTRIES: write_map(field, items, writer); break;
    case CONCH_PROTO_ARRAY: write_array(field, items, writer); break;
    default: write_item(field, items.first, writer);
    }
  }
  conch_json_end_object(writer);
}
